"""A quantity that threads borrow shares of, such as the pixels being decoded."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """A semaphore whose borrowers each take a share of their own size."""

    def __init__(self, total: int) -> None:
        self._free = total
        self._returned = threading.Condition()
        # The next borrower holds this while it waits, so small shares cannot starve a large one.
        self._turn = threading.Lock()

    @contextmanager
    def share(self, amount: int) -> Iterator[None]:
        """Wait until `amount` is free, and hold it for the block. It must not exceed the total."""
        with self._turn, self._returned:
            self._returned.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._returned:
                self._free += amount
                self._returned.notify()
