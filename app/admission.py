"""Limits on how many requests of one kind run at once, so that other routes stay free."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from anyio import CapacityLimiter, Semaphore, to_thread
from fastapi import Depends, Request

from spred_reid.common.errors import BusyError

_THREADS_OF_A_KIND = 16  # of the 40 that all routes share


def taking_turns(kind: str) -> Any:
    """Return a dependency that keeps a route from filling every shared thread.

    A route that decodes large pictures waits for its share of the pixels inside its thread.
    """

    async def turn(request: Request) -> AsyncIterator[None]:
        turns: dict[str, Semaphore] = request.app.state.turns
        async with turns.setdefault(kind, Semaphore(_THREADS_OF_A_KIND)):
            yield

    return Depends(turn, scope="function")


class Queue:
    """A bounded queue of queries with threads of its own. Only the event loop may call it."""

    def __init__(self, at_once: int, waiting: int) -> None:
        self._threads, self._room = CapacityLimiter(at_once), at_once + waiting
        self.length = 0

    async def run[T](self, work: Callable[[], T]) -> T:
        if self.length >= self._room:
            raise BusyError(f"{self.length} queries are ahead of this one. Try again in a second.")
        self.length += 1
        try:
            return await to_thread.run_sync(work, limiter=self._threads)
        finally:
            self.length -= 1
