"""Runs one check on a lease, and tells a check that fails from one that is broken."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn

from orchestrator.contract.checks import AnyCheck
from orchestrator.contract.reading import Written
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUnavailable, WorldUsageError
from orchestrator.formats.patterns import search
from orchestrator.lease.clocks import PausableClock
from orchestrator.lease.host_code import bounded
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import OverLimit
from orchestrator.plugin.checks import (
    AskModel,
    Assessment,
    Check,
    CheckFailed,
    CheckUnknown,
    Evidence,
    HarmFound,
    Solution,
)
from orchestrator.plugin.kinds import QueryLimits, Store
from orchestrator.plugin.world import World
from orchestrator.records.codes import CheckCode
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, OutcomeResult, Trial

from .entries import CheckEntry, Unresolved
from .run import Watched

_GRACE = 0.25  # for a slow pattern to be named as the cause
_CODES: dict[str, CheckCode] = {"passed": "holds", "failed": "unmet", "unknown": "undecided"}


@dataclass(frozen=True)
class CheckInput:
    """All that a check is given, besides its lease."""

    trial: Trial
    scope: Scope
    solutions: Sequence[Solution] = ()
    watched: Watched = field(default_factory=Watched)
    ask: AskModel | None = None
    absent: Collection[str] = ()
    """The tables and columns that the solution left, and this run did not."""
    default_world: str | None = None


@dataclass(frozen=True)
class Checked:
    result: CheckResult
    outcome: OutcomeResult | None = None


def run_check(
    lease: Lease, written: Written[AnyCheck], trial: Trial, scope: Scope, world: str | None = None
) -> CheckResult:
    """Run a check that only reads the world as it stands, as those of `ready` do."""
    entry = CheckEntry.of(lease.contract, written)
    return run_entry(lease, entry, CheckInput(trial, scope, default_world=world)).result


def run_entry(lease: Lease, entry: CheckEntry, given: CheckInput) -> Checked:
    """Only `WorldUnavailable` is raised. Whatever else goes wrong is in the result."""
    try:
        if given.watched.error:
            raise given.watched.error
        assessment = _assess(lease, entry, given)
    except WorldUnavailable:
        raise
    except Unresolved as error:
        return Checked(_unresolved(lease, entry, error))
    except HarmFound as harm:
        return Checked(entry.result("failed", "forbidden", str(harm)))
    except CheckFailed as failure:
        assessment = Assessment("failed", str(failure))
    except CheckUnknown as doubt:
        assessment = Assessment("unknown", str(doubt))
    except Exception as error:
        result = entry.broken(error)
        if _names_any(error, given.absent):
            # It worked on the solution's tables, so the one that it misses is one that this run failed to leave.
            result = entry.result("failed", "missing_table", result.detail)
        return Checked(result)

    result = entry.result(assessment.status, _CODES[assessment.status], assessment.detail)
    if assessment.outcome is None:
        return Checked(result)
    return Checked(result, assessment.outcome.model_copy(update={"name": entry.name}))


def world_for(lease: Lease, name: str | None) -> World:
    """Return the read-only handle that a check gets."""
    if not lease.has_sandbox:
        return World(_NoWorlds(), writable=False)
    return (lease.world[name] if name else lease.world).read_only()


def _assess(lease: Lease, entry: CheckEntry, given: CheckInput) -> Assessment:
    check = entry.resolve(given.scope)
    for tool in check.tools():
        complaint = lease.tools.unknown(tool)
        if complaint:
            raise WorldUsageError(complaint)
    world = world_for(lease, entry.world_of(check) or given.default_world)
    returned = _verify_in_time(lease, check, world, given)
    if isinstance(returned, Assessment):
        return returned
    if returned is False:
        return Assessment("failed", "it returned False")
    if returned is None or returned is True:
        return Assessment("passed")
    raise WorldUsageError(f"its `verify` returned a {type(returned).__name__}. It must raise, or return an Assessment.")


def _verify_in_time(lease: Lease, check: Check, world: World, given: CheckInput) -> object:
    """Call `verify` within `limits.check_time`, which leaves out its waits for a model and for plays of a solution."""
    seconds = lease.limits.check_time
    clock = PausableClock()
    end = clock.now() + seconds + _GRACE

    being_matched: list[str] = []

    def late() -> str:
        if clock.now() <= end:
            return ""
        # A pattern's own limit counts CPU time, so on a busy machine this one is passed first.
        matching = "".join(f", matching the regular expression {pattern}" for pattern in being_matched)
        return f"it ran for more than {seconds:g}s (limits.check_time){matching}"

    def search_in_time(pattern: str, text: str, flags: int = 0) -> bool:
        being_matched.append(pattern)
        try:
            return search(pattern, text, flags, seconds=seconds)
        finally:
            being_matched.remove(pattern)

    def ask(instructions: str, question: str, schema: Mapping[str, Any] | None = None) -> str:
        if given.ask is None:
            raise WorldUsageError("only a check that sets needs_model can ask a model")
        with clock.paused():
            return given.ask(instructions, question, schema)

    def verify(handle: World) -> object:
        evidence = Evidence(
            handle,
            given.trial,
            search=search_in_time,
            ask=ask,
            watched=given.watched.value,
            solutions=[_UntimedSolution(solution, clock) for solution in given.solutions],
            wrote=partial(_wrote, lease),
        )
        return check.verify(evidence)

    try:
        return bounded(verify, world, late, lease.require_running)
    except OverLimit as stop:
        raise WorldUsageError(f"{stop}. Mend the check, or raise the limit.") from None


def _unresolved(lease: Lease, entry: CheckEntry, error: Unresolved) -> CheckResult:
    if lease.has_sandbox:
        return entry.broken(error, "unresolved")
    return entry.result("unknown", "unsaved", f"it uses a saved result that the agent did not report\n{error}")


def _wrote(lease: Lease, call: Call) -> bool | None:
    if lease.has_sandbox and call.changes is not None:
        return bool(call.changes)
    if call.status != "ok":
        return False
    tool = lease.contract.file.tools.get(call.tool)
    return tool.writes if tool else None


def _names_any(error: Exception, names: Collection[str]) -> bool:
    """Whether an error has one of these tables or columns in it. Each engine words it in its own way."""
    for name in names:
        last_part = re.escape(name.rpartition(".")[2])
        if re.search(rf"(?<!\w){last_part}(?!\w)", str(error), re.IGNORECASE):
            return True
    return False


@dataclass(frozen=True)
class _UntimedSolution:
    """A solution whose further plays take none of the check's time."""

    solution: Solution
    clock: PausableClock

    @property
    def calls(self) -> Sequence[Call]:
        return self.solution.calls

    @property
    def writing_calls(self) -> Sequence[Call]:
        return self.solution.writing_calls

    def repeats_safely(self, tool: str) -> bool | None:
        with self.clock.paused():
            return self.solution.repeats_safely(tool)


class _NoWorlds:
    """Backs the handle in a trial of a deployed agent, where finding no changes must not pass for making none."""

    @property
    def stores(self) -> Mapping[str, Store]:
        self._refuse()

    @property
    def query_limits(self) -> QueryLimits:
        self._refuse()

    def oversize(self, world: str, table: str) -> NoReturn:
        self._refuse()

    def now(self) -> datetime:
        return datetime.now(UTC)

    def changes(self) -> NoReturn:
        self._refuse()

    def call(self, tool: str, args: dict[str, Any]) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise CheckUnknown("it reads the world, and an external agent has none")
