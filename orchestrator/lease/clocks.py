"""A clock for time limits, which leaves out the time for which someone was kept waiting."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class PausableClock:
    """Any thread may read it, and one at a time may pause it."""

    def __init__(self) -> None:
        # The seconds lost to pauses, and when the present pause began. They are one value, so a reader sees both.
        self._state: tuple[float, float | None] = 0.0, None

    def now(self) -> float:
        lost, paused_at = self._state
        if paused_at is None:
            return time.monotonic() - lost
        return paused_at - lost

    @contextmanager
    def paused(self) -> Iterator[None]:
        lost, paused_at = self._state
        if paused_at is not None:
            yield
            return
        paused_at = time.monotonic()
        self._state = lost, paused_at
        try:
            yield
        finally:
            self._state = lost + time.monotonic() - paused_at, None
