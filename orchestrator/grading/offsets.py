"""Times that are a fixed distance from now, such as a due date.

They differ between any two runs. But to mask them would pass a loan of 60 days for one of 30, so it is the distance
that is compared.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from orchestrator.values import moment

from .run import Run

_ROUNDING = 2.0
_LEEWAY = 60.0  # a tool may round to the minute
_UNIX_SCALES = (1, 1e3, 1e6, 1e9)


def seconds_of(value: Any) -> float | None:
    """The Unix time that a value is, if it could be a time."""
    if isinstance(value, int | float | Decimal):
        for scale in _UNIX_SCALES:
            if 1e9 <= float(value) / scale < 1e10:
                return float(value) / scale
        return None
    instant = moment(value)
    return instant.timestamp() if instant else None


def _duration(run: Run) -> float:
    return (run.ended - run.started).total_seconds()


def fixed_offsets(samples: Sequence[tuple[Run, Sequence[Any]]]) -> list[float]:
    """Given a column's times in each run: their distances from the start, if all move with the clock."""
    times = [sorted(when for when in map(seconds_of, values) if when) for _, values in samples]
    first, *others = (
        [when - run.started.timestamp() for when in found] for found, (run, _) in zip(times, samples, strict=True)
    )
    in_minutes = all(when % 60 == 0 for found in times for when in found)
    tolerance = _ROUNDING + max(_duration(run) for run, _ in samples)
    if in_minutes:
        tolerance += _LEEWAY
    steady = all(
        len(other) == len(first) and all(abs(a - b) <= tolerance for a, b in zip(first, other, strict=True))
        for other in others
    )
    return first if steady and set(times[0]).isdisjoint(times[-1]) else []


def nearest_offset(value: Any, run: Run, offsets: Sequence[float], runs: Sequence[Run]) -> float | None:
    """The offset that a value has, give or take how long the runs that are being compared took."""
    when = seconds_of(value)
    if not when:
        return None
    tolerance = _LEEWAY + sum(map(_duration, runs))
    for offset in offsets:
        if abs(when - run.started.timestamp() - offset) <= tolerance:
            return offset
    return None
