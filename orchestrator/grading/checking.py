"""Runs one check on a lease, and tells a check that fails from one that is broken."""

from functools import partial

from orchestrator.contract.checks import AnyCheck, Goal
from orchestrator.contract.document import shown
from orchestrator.contract.reading import Written
from orchestrator.contract.scope import Scope
from orchestrator.errors import OrchError, WorldUnavailable, WorldUsageError
from orchestrator.formats.patterns import search
from orchestrator.lease.host_code import bounded
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import Limit, OverLimit, deadline
from orchestrator.plugin.checks import Check, CheckFailed, CheckUnknown, Evidence
from orchestrator.plugin.world import World
from orchestrator.records.results import CheckResult, Trial
from orchestrator.sandbox.disk import fingerprint

_GRACE = 0.25  # for a slow pattern to be named as the cause


def underlying(lease: Lease, written: Written[AnyCheck]) -> Written[AnyCheck]:
    """The check itself, or the contract's check that a goal points at."""
    return lease.contract.file.goals[written.preview.goal] if isinstance(written.preview, Goal) else written


def name_and_goal(lease: Lease, written: Written[AnyCheck]) -> tuple[str, str | None]:
    check = written.preview
    if isinstance(check, Goal):
        return check.name or f"goal {check.goal}", check.goal
    return check.name or check.title(), None


def digest_of(lease: Lease, written: Written[AnyCheck]) -> str:
    """An edit to a var is an edit to the checks that use it."""
    check = underlying(lease, written)
    resolved = [check.preview.model_dump(exclude_unset=True, warnings=False)] if "${" in repr(check.raw) else []
    return fingerprint(written.raw, check.raw, *resolved)


def located(lease: Lease, written: Written[AnyCheck], result: CheckResult) -> CheckResult:
    place = written.place
    return result.model_copy(
        update={"file": shown(place.file), "line": place.line, "digest": digest_of(lease, written)}
    )


def broken(lease: Lease, written: Written[AnyCheck], error: Exception) -> CheckResult:
    (name, goal), place = name_and_goal(lease, written), underlying(lease, written).place
    cause = str(error) if isinstance(error, OrchError) else f"{type(error).__name__}: {error}"
    located = cause if cause.startswith(str(place).rpartition(":")[0]) else f"{place}: {cause}"
    return CheckResult(name=name, status="broken", detail=located, goal=goal)


def verify(check: Check, world: World, trial: Trial, seconds: float, halted: Limit = str) -> None:
    """`Check.verify`, within `limits.check_time`."""
    late = deadline(seconds, "limits.check_time", _GRACE)
    try:
        bounded(
            lambda handle: check.verify(Evidence(handle, trial, partial(search, seconds=seconds))),
            world.read_only(),
            lambda: halted() or late(),
        )
    except OverLimit as stop:
        raise WorldUsageError(f"{stop}. Mend the check, or raise the limit.") from None


def run_check(
    lease: Lease, written: Written[AnyCheck], trial: Trial, scope: Scope, world: str | None = None
) -> CheckResult:
    target = underlying(lease, written)
    assert isinstance(target.preview, Check)
    name, goal = name_and_goal(lease, written)
    try:
        check = target.resolve(scope)
        assert isinstance(check, Check)
        if complaint := next(filter(None, map(lease.tools.unknown, check.tools())), None):
            raise WorldUsageError(complaint)
        world = written.preview.world or check.world or world
        verify(check, lease.world[world] if world else lease.world, trial, lease.limits.check_time, lease.halted)
    except CheckFailed as failure:
        return CheckResult(name=name, status="failed", detail=str(failure), goal=goal)
    except CheckUnknown as doubt:
        return CheckResult(name=name, status="unknown", detail=str(doubt), goal=goal)
    except WorldUnavailable:
        raise
    except Exception as error:
        return broken(lease, written, error)
    return CheckResult(name=name, status="passed", goal=goal)
