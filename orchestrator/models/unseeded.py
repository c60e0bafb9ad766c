"""Tells the ids that a seed does not repeat from values that merely look like ids."""

import re
from collections.abc import Callable, Sequence

from orchestrator.records.data import Call

# UUIDs of versions 3 and 5 are computed from a name, so another one means another name.
_DRAWN = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[^35][0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}|0x[0-9a-f]+", re.IGNORECASE)
_LONG_ID = 16


class UnseededIds:
    def __init__(
        self, calls: Callable[[], Sequence[Call]], solutions_calls: Sequence[Call], saved: Callable[[], object] = dict
    ) -> None:
        """`calls` returns the trial's calls so far, and `saved` the values that its set-up has saved."""
        self._saved = saved
        self._calls = calls
        self._solutions_calls = solutions_calls

    def __call__(self, value: str) -> bool:
        """Return True for a random UUID, an address in memory, or an id that a world may have drawn."""
        if _DRAWN.fullmatch(value) or value in str(self._saved()):
            return True
        if not _has(self._calls(), value):
            return False
        # The solution got this one too, so it is computed, unless it is a key that was drawn as the baseline was built.
        return len(value) >= _LONG_ID or not _has(self._solutions_calls, value)


def _has(calls: Sequence[Call], value: str) -> bool:
    return any(value in f"{call.result} {call.detail}" for call in calls)
