"""A bounded queue for queries, so that overload is refused at once and other routes stay free."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread

from spred_reid.common.errors import BusyError


class Queue:
    """Runs work in threads of its own. Only the event loop calls it, so it needs no lock."""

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
