"""Drop connections whose callers have stalled, for which uvicorn would wait for ever."""

import asyncio
import resource

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from spred_reid.app.problems import MEDIA_TYPE, problem

TICK = 1.0
"""Seconds between checks. The limits below count checks, so a busy server blames no caller."""
_FOR_HEADERS = 10
_FOR_BODY = 20
_BYTES_PER_TICK = 500  # the slowest that a body may arrive, on average
_FOR_READING = 60
_WHEN_STOPPING = 5


class ImpatientProtocol(HttpToolsProtocol):
    """One connection. Time counts against the caller only while the server is waiting for it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience: float = _FOR_HEADERS
        self._in_request = self._in_body = self._stopping = False
        self._unsent, self._ticks_unread = 0, 0
        self._opened, self._timer = self.loop.time(), self.loop.call_later(TICK, self._check)
        self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_request = True

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._in_body, self._patience = True, _FOR_BODY

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        if not self._stopping:
            self._patience = min(_FOR_BODY, self._patience + len(body) / _BYTES_PER_TICK)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._in_request, self._in_body, self._patience = False, False, _FOR_HEADERS

    def shutdown(self) -> None:
        super().shutdown()
        self._stopping, self._patience = True, min(self._patience, _WHEN_STOPPING)

    @property
    def _is_callers_turn(self) -> bool:
        if self.transport.is_closing():
            return False
        if self.cycle is None or self.cycle.response_complete:
            return True
        return self._in_body and not (self.flow.read_paused or self.cycle.waiting_for_100_continue)

    def _check(self) -> None:
        self._timer = self.loop.call_later(TICK, self._check)
        unsent = self.transport.get_write_buffer_size()
        self._ticks_unread = self._ticks_unread + 1 if 0 < unsent == self._unsent else 0
        self._unsent = unsent
        if self._ticks_unread >= (_WHEN_STOPPING if self._stopping else _FOR_READING):
            self.transport.abort()  # Closing would wait for the caller to read the rest.
        elif self._is_callers_turn:
            self._patience -= 1
            if self._patience <= 0:
                self._drop("The server is stopping" if self._stopping else "The sender stalled")

    def _make_room(self) -> None:
        """Keep half of the process's file descriptors free of callers who have shown no key."""
        if len(self.connections) <= resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2:
            return
        strangers = [
            other
            for other in self.connections
            if isinstance(other, ImpatientProtocol)
            and other is not self
            and other._is_callers_turn
            and "api_key" not in (other.scope or {})
        ]
        if strangers:
            min(strangers, key=lambda other: other._opened)._drop("The server is crowded")

    def _drop(self, cause: str) -> None:
        """Close the connection, and say why if a request has begun and has had no answer."""
        if self._in_request and not (self._in_body and self.cycle.response_started):
            body = problem(408, f"{cause}, and the request is incomplete. Send it again.").body
            head = (
                f"HTTP/1.1 408 Request Timeout\r\ncontent-type: {MEDIA_TYPE}\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        if self._in_body:
            self.cycle.disconnected = True  # so that the application sends no second answer
        self.transport.close()
