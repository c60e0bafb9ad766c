"""One look at the rows that an outcome names, with how old that view is."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from orchestrator.plugin import Aftermath, Call, Change, Row, WorldError, WorldUsageError, matches, show
from orchestrator.values import moment

from .options import OutcomeOptions

_LEAST_EPOCH_TIME = 1e9  # a number this large is a time, and no age
# An interval as Postgres writes it, such as `1 day -00:00:02.5`.
_INTERVAL = re.compile(
    r"(?=.)(?:([+-]?\d+) years? ?)?(?:([+-]?\d+) mons? ?)?(?:([+-]?\d+) days? ?)?"
    r"(?:([+-]?)(\d+):(\d\d):(\d\d(?:\.\d+)?))?"
)


@dataclass(frozen=True)
class Reading:
    count: int | None
    """None if the readback failed or is stale."""
    as_of: float
    """The moment that it shows, on the monotonic clock."""
    trouble: str = ""


class Readback:
    def __init__(self, aftermath: Aftermath, outcome: OutcomeOptions) -> None:
        """Raises `WorldError` if the check is broken. A proof reads the primary, as it must not depend on a lag."""
        self.outcome = outcome
        primary, self.table = aftermath.source_of(outcome.outcome, outcome.where)
        self.where = {self.table.column(column).name: value for column, value in outcome.where.items()}
        self._aftermath = aftermath
        self._primary_name = primary.name
        self._world = primary if aftermath.in_proof else aftermath.world
        self._asks_age = bool(outcome.as_of) and not aftermath.in_proof
        self.lags = self._asks_age or self._world.name != primary.name
        self._count = 0
        self._events_when_counted: int | None = None
        if outcome.as_of and aftermath.in_proof:
            self._age()  # so that a broken query shows in the proof

    def fits(self, row: Row | None) -> bool:
        return row is not None and all(matches(value, row.get(name)) for name, value in self.where.items())

    def concerns(self, change: Change) -> bool:
        return (change.world, change.table) == (self._primary_name, self.table.name)

    def step_of(self, change: Change) -> int:
        """Return 1 if a change added such a row, -1 if it took one away, and otherwise 0."""
        if not self.concerns(change):
            return 0
        return int(self.fits(change.after)) - int(self.fits(change.before))

    def is_written_by(self, call: Call) -> bool:
        return any(self.concerns(change) for change in call.changes or ())

    def read(self) -> Reading:
        now = time.monotonic()
        window = self.outcome.window
        try:
            age = self._age() if self._asks_age else 0.0
            if age is None:
                return Reading(None, now, "as_of gave nothing, so the age of the readback is not known")
            if age > window:
                return Reading(None, now, f"the readback is {age:.1f}s old, and {window:g}s is the most")
            return Reading(self._current_count(), now - max(age, 0.0))
        except WorldError as error:
            first_line = str(error).partition("\n")[0]
            return Reading(None, now, f"the readback failed: {first_line}")

    def _current_count(self) -> int:
        """A table may be large, so its rows are counted again only if they may have changed."""
        events = None
        if self._aftermath.events_are_current:
            events = sum(self.concerns(event.change) for event in self._aftermath.events)
        if self.lags or events is None or events != self._events_when_counted:
            self._count = sum(self.fits(row) for row in self._aftermath.rows(self._world, self.table.name))
            self._events_when_counted = events
        return self._count

    def _age(self) -> float | None:
        rows = self._aftermath.world.query(self.outcome.as_of or "")
        return age_of(rows[0][0], self._aftermath.world.now()) if rows and rows[0] else None


def age_of(value: Any, now: datetime) -> float | None:
    """Return the seconds that the answer to `as_of` stands for."""
    if value is None:
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    interval = _INTERVAL.fullmatch(value) if isinstance(value, str) else None
    if interval:
        return _seconds_in(interval)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        if float(value) < _LEAST_EPOCH_TIME:
            return float(value)
        with suppress(ValueError, OverflowError, OSError):  # past the calendar, as milliseconds are
            value = datetime.fromtimestamp(float(value), UTC)
    instant = moment(value)
    if instant is None:
        raise WorldUsageError(f"as_of gave {show(value)}. It should give seconds, an interval or a time.")
    age = (now - instant).total_seconds()
    # A clock that gives whole seconds may be up to one second fresher than it says.
    return age if instant.microsecond else age - 1


def _seconds_in(interval: re.Match[str]) -> float:
    years, months, days, sign, hours, minutes, seconds = interval.groups("0")
    whole_days = int(years) * 365 + int(months) * 30 + int(days)
    time_of_day = int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    if sign == "-":
        time_of_day = -time_of_day
    return whole_days * 86400 + time_of_day
