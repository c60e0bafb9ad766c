"""One look at the rows that an outcome names, with how old that view is."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from orchestrator.contract.outcomes import Outcome
from orchestrator.errors import WorldError, WorldUsageError
from orchestrator.lease.changes import names_cover
from orchestrator.lease.lease import Lease, Shape
from orchestrator.records.data import Change, Row, find_name
from orchestrator.values import matches, moment
from orchestrator.wording import show

_EPOCH = 1e9  # a number this large is a time, and no age
# An interval as Postgres writes it, such as `1 day -00:00:02.5`.
_INTERVAL = re.compile(
    r"(?=.)(?:([+-]?\d+) years? ?)?(?:([+-]?\d+) mons? ?)?(?:([+-]?\d+) days? ?)?"
    r"(?:([+-]?)(\d+):(\d\d):(\d\d(?:\.\d+)?))?"
)


@dataclass(frozen=True)
class Sight:
    count: int | None
    """None if the readback failed or is stale."""
    as_of: float
    """The moment that it shows, on the monotonic clock."""
    trouble: str = ""


def age_of(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str) and (interval := _INTERVAL.fullmatch(value)):
        years, months, days, sign, hours, minutes, seconds = interval.groups("0")
        clock = int(hours) * 3600 + int(minutes) * 60 + float(seconds)
        return (int(years) * 365 + int(months) * 30 + int(days)) * 86400 + (-clock if sign == "-" else clock)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        if float(value) < _EPOCH:
            return float(value)
        with suppress(ValueError, OverflowError, OSError):  # past the calendar, as milliseconds are
            value = datetime.fromtimestamp(float(value), UTC)
    if instant := moment(value):
        # A clock that gives whole seconds may be up to one second fresher than it says.
        return (datetime.now(UTC) - instant).total_seconds() - (not instant.microsecond)
    raise WorldUsageError(f"as_of gave {show(value)}. It should give seconds, an interval or a time.")


class Readback:
    def __init__(self, lease: Lease, outcome: Outcome, world: str | None, shape: Shape, in_proof: bool) -> None:
        """Raises `WorldError` if the check is broken. A proof reads the primary, as it must not depend on a lag."""
        self._lease, self.outcome = lease, outcome
        self._shown = lease.world[world or lease.world.name]
        name = self._shown.name
        # From before the agent ran, so that a world which no longer answers is a failed readback.
        tables = [table for one, table in shape if one == name]
        self.table = shape[name, find_name(outcome.outcome, tables, f"{name} has no table")]
        self.where = {self.table.column(column).name: value for column, value in outcome.where.items()}
        self.primary = lease.world[
            next((one for one in lease.contract.uses[name] if (one, self.table.name) in shape), name)
        ]
        self._require_graded()
        self._aged = bool(outcome.as_of) and not in_proof
        self._world = self.primary if in_proof else self._shown
        self._counted: tuple[int, int] | None = None
        if outcome.as_of and in_proof:
            self._age()

    def _require_graded(self) -> None:
        """Changes to what is ignored are not followed, so another actor's work there would pass for the agent's."""
        ignore, table = self._lease.contract.file.worlds[self.primary.name].keys.ignore, self.table.name
        for name in (table, *(f"{table}.{column}" for column in self.where)):
            if names_cover(ignore, name):
                raise WorldUsageError(f"{name} is never graded, so it can have no outcome. Take it out of `ignore`.")

    @property
    def lags(self) -> bool:
        return self._aged or self._world.name != self.primary.name

    def fits(self, row: Row | None) -> bool:
        return row is not None and all(matches(value, row.get(name)) for name, value in self.where.items())

    def concerns(self, change: Change) -> bool:
        return (change.world, change.table) == (self.primary.name, self.table.name)

    def _age(self) -> float | None:
        rows = self._shown.query(self.outcome.as_of or "")
        return age_of(rows[0][0]) if rows and rows[0] else None

    def read(self, events: int) -> Sight:
        """The rows are counted again only if there have been more `events`, or the world lags."""
        now = time.monotonic()
        try:
            age = self._age() if self._aged else 0.0
            if age is None:
                return Sight(None, now, "as_of gave nothing, so the age of the readback is not known")
            if age > self.outcome.window:
                return Sight(None, now, f"the readback is {age:.1f}s old, and {self.outcome.window:g}s is the most")
            if self.lags or not self._counted or self._counted[0] != events:
                rows = self._lease.stores[self._world.name].rows(self.table.name)
                self._counted = events, sum(map(self.fits, rows))
            return Sight(self._counted[1], now - max(age, 0.0))
        except WorldError as error:
            return Sight(None, now, f"the readback failed: {str(error).partition(chr(10))[0]}")
