"""Work on a server that no lease waits for. It all ends before the server is stopped or cleared."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_AT_ONCE = 32


class Chores:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE, "postgres-chore")
        self._lock = threading.Lock()
        self._started: list[Future[Any]] = []
        self._last: list[Callable[[], None]] = []

    def start(self, work: Callable[[], T]) -> Future[T] | None:
        """None if orch is stopping."""
        with self._lock:
            try:
                future = self._pool.submit(work)
            except RuntimeError:
                return None
            self._started = [*(one for one in self._started if not one.done()), future]
            return future

    def wait(self) -> None:
        """For those that have been started so far."""
        wait(self._started)

    def finally_(self, work: Callable[[], None]) -> None:
        self._last.append(work)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        while self._last:
            self._last.pop()()
