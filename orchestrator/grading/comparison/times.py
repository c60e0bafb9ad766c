"""Tells a time that differs only because the agent came later from one that is wrong.

A stamp is never masked, as that would pass a loan of 60 days for one of 30. What is compared is its distance from the
moment at which it was written.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from orchestrator.grading.run import Run
from orchestrator.values import moment

from .atoms import atoms, instant
from .calls import Cause
from .examining import Examination, Finding
from .sides import Window

_SLACK = 0.02  # for stamps in milliseconds, and for the moments between orch's note of a call and its body


def is_the_time_that_passed(examination: Examination, finding: Finding, cause: Cause, follows_clock: bool) -> bool:
    """`follows_clock` says that the solution was seen to write times there that move with its clock."""
    assert finding.piece and finding.expected and finding.actual
    wanted, got = instant(finding.piece.expected), instant(finding.piece.actual)
    if wanted is None or got is None:
        return False
    expected, actual = examination.expected, examination.actual
    is_in_another_zone = _zone(finding.piece.expected) != _zone(finding.piece.actual)
    if is_in_another_zone and wanted not in expected.run.from_now:
        return False
    if cause.is_same:
        return _are_as_far(wanted, [expected.window], got, [actual.window])

    if wanted in expected.run.from_now:
        return _is_from_the_agents_now(wanted, expected.run, got, actual.run)
    if cause.solution_gave(finding.piece.expected):
        return False
    own, theirs = expected.windows(finding.expected), actual.windows(finding.actual)
    if _is_within(wanted, own) and _is_within(got, theirs):
        return True
    # In whole seconds, a minute and 61 seconds can give the same stamp.
    if _is_whole(wanted) and any(_is_a_number(piece.expected) for piece in cause.pieces):
        return False
    return follows_clock and _are_as_far(wanted, own, got, theirs)


def is_now(value: Any, window: Window) -> bool:
    """Whether a value holds a time within the window."""
    return any(_is_within(time, [window]) for time in map(instant, atoms(value)) if time)


def are_a_second_apart(finding: Finding) -> bool:
    if finding.piece is None:
        return False
    wanted, got = instant(finding.piece.expected), instant(finding.piece.actual)
    return wanted is not None and got is not None and abs(wanted - got) <= 1


def _zone(atom: Any) -> timedelta | None:
    found = moment(atom)
    return found.utcoffset() if found else None


def _is_whole(time: float) -> bool:
    return float(time).is_integer()


def _is_a_number(atom: Any) -> bool:
    return isinstance(atom, int | float) or str(atom).isdigit()


def _distances(time: float, window: Window) -> Window:
    """Return the least and the most that a time can be from the moment at which it was written."""
    start, end = window
    if _is_whole(time):  # it was cut off, or rounded
        return time - end - 0.5, time - start + 1
    return time - end - _SLACK, time - start + _SLACK


def _is_within(time: float, windows: Sequence[Window]) -> bool:
    return any(least <= 0 <= most for least, most in (_distances(time, window) for window in windows))


def _are_as_far(wanted: float, own: Sequence[Window], got: float, theirs: Sequence[Window]) -> bool:
    for window in own:
        least, most = _distances(wanted, window)
        for other_window in theirs:
            other_least, other_most = _distances(got, other_window)
            if least <= other_most and other_least <= most:
                return True
    return False


def _is_from_the_agents_now(wanted: float, solution: Run, got: float, trial: Run) -> bool:
    """Where the solution says `${now+1h}`, the agent reads its own clock at some moment, and may drop the seconds."""
    distance = wanted - solution.now.timestamp()
    earliest = min(trial.now, trial.started).timestamp() + distance - (60 if got % 60 == 0 else 1)
    return earliest <= got <= trial.ended.timestamp() + distance + 1
