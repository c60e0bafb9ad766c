"""Runs the work on a server that no lease waits for, such as cloning and dropping databases."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_AT_ONCE = 32


class BackgroundTasks:
    """The background work of one server. It all ends before the server is stopped or cleared."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE, "postgres-background")
        self._lock = threading.Lock()
        self._started: list[Future[Any]] = []
        self._closers: list[Callable[[], None]] = []

    def start(self, work: Callable[[], T]) -> Future[T] | None:
        """Start some work and return its future, or None if orch is stopping."""
        with self._lock:
            try:
                future = self._pool.submit(work)
            except RuntimeError:
                return None
            unfinished = [started for started in self._started if not started.done()]
            self._started = [*unfinished, future]
            return future

    def wait(self) -> None:
        """Wait for the work that has been started so far."""
        wait(self._started)

    def on_close(self, work: Callable[[], None]) -> None:
        """Have `close` run some work once all the background work has ended."""
        self._closers.append(work)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        while self._closers:
            self._closers.pop()()
