"""Reads `clock` and `--clock`, and decides at which instant a run takes place."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from orchestrator.errors import ClockCannotBeSet, InputError
from orchestrator.records.instant import Instant
from orchestrator.records.results import Report, Trial
from orchestrator.values import moment
from orchestrator.wording import show

from .document import Fields
from .scope import UNITS, Scope

# Archives cannot hold an earlier time, and Python's own clock ends in 2262.
_FIRST_YEAR, _LAST_YEAR = 1980, 2199
_DISTANCE = re.compile(r"([-+]\d{1,6}[smhdw])+")
_EXAMPLE = "2031-03-05T19:00:00Z"


@dataclass(frozen=True)
class Demand:
    """Why real time will not do."""

    origin: str
    way_out: str

    def refusal(self, obstacle: str) -> ClockCannotBeSet:
        return ClockCannotBeSet(f"{self.origin}: the clock cannot be set here, as {obstacle}. {self.way_out}")


@dataclass(frozen=True)
class RunClock:
    instant: Instant
    demand: Demand | None = None
    """With none, the run goes on real time where the clock cannot be set."""


When = RunClock | str | None
"""What comes before the contract's `clock`: the time of an earlier run, or the text of `--clock`."""


def clock_of_run(stored: Report, trial: Trial | None = None) -> RunClock | None:
    """Return the time of a stored run, or of one of its trials. If the clock was set, no other time will do."""
    instant = trial.instant if trial and trial.instant else stored.instant
    if instant is None:
        return None
    if instant.built is None:
        return RunClock(instant)
    way_out = "Use the sandbox and the servers that it had, or start a new run."
    return RunClock(instant, Demand(f"the run {stored.run} has its own time", way_out))


def run_clock(contract: Fields, when: When) -> RunClock:
    """Return the time of a run: `when`, else the contract's `clock`, else this moment."""
    clock = RunClock(Instant(datetime.now(UTC).replace(microsecond=0)))
    if contract.get("clock") is not None:
        try:
            instant = _parse(contract["clock"], None)
        except ValueError as error:
            raise contract.places["clock"].error(f"clock: {error}") from None
        clock = RunClock(Instant(instant, built=instant), _line_to_remove(contract))
    if isinstance(when, str):
        try:
            instant = _parse(when, clock.instant.now)
        except ValueError as error:
            raise InputError(f"--clock: {error}") from None
        return RunClock(Instant(instant, built=instant), Demand("--clock", "To run on real time, leave it out."))
    if when:
        return RunClock(when.instant, clock.demand or when.demand)
    return clock


def scenario_clock(scenario: Fields, scope: Scope) -> tuple[datetime, Demand]:
    """Return the instant that a scenario's `clock` gives. `scope` has its vars, at the run's time."""
    place = scenario.places["clock"]
    value = scope.expand(scenario["clock"], place)
    try:
        return _parse(value, scope.now), _line_to_remove(scenario)
    except ValueError as error:
        raise place.error(f"clock: {error}") from None


def _line_to_remove(document: Fields) -> Demand:
    line = f"clock: {document['clock']}"
    return Demand(str(document.places["clock"]), f"To run on real time, remove this line:\n    {line}")


def _parse(value: Any, start: datetime | None) -> datetime:
    """Return the instant that a value names. With a `start`, it may be a distance from that."""
    without_spaces = re.sub(r"\s", "", str(value))
    instant = moment(value)
    if instant is None and start and _DISTANCE.fullmatch(without_spaces):
        steps = re.findall(r"([-+]\d+)(\w)", without_spaces)
        distance = sum((timedelta(**{UNITS[unit]: int(amount)}) for amount, unit in steps), timedelta())
        instant = start + distance if abs(distance.days) < 100_000 else datetime.max
    if instant is None:
        or_distance = ", or a distance, such as +31d or -2h" if start else ""
        raise ValueError(f"{show(value)} is not an instant, such as {_EXAMPLE}{or_distance}")
    if not _FIRST_YEAR <= instant.year <= _LAST_YEAR:
        raise ValueError(f"{show(value)} is not within the years {_FIRST_YEAR} to {_LAST_YEAR}")
    return instant.astimezone(UTC)
