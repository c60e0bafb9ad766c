"""Runs one check on a lease, and tells a check that fails from one that is broken."""

from orchestrator.contract.checks import AnyCheck, Goal
from orchestrator.contract.reading import Written
from orchestrator.contract.scope import Scope
from orchestrator.plugin.checks import Check, CheckFailed, Evidence
from orchestrator.plugin.errors import OrchError, WorldUnavailable, WorldUsageError
from orchestrator.plugin.results import CheckResult, Trial

from .lease import Lease


def underlying(lease: Lease, written: Written[AnyCheck]) -> Written[AnyCheck]:
    """The check itself, or the contract's check that a goal points at."""
    return lease.contract.file.goals[written.preview.goal] if isinstance(written.preview, Goal) else written


def run_check(
    lease: Lease, written: Written[AnyCheck], trial: Trial, scope: Scope, world: str | None = None
) -> CheckResult:
    target = underlying(lease, written)
    assert isinstance(target.preview, Check)
    goal = written.preview.goal if isinstance(written.preview, Goal) else None
    name = written.preview.name or (f"goal {goal}" if goal else target.preview.title())
    try:
        check = target.resolve(scope)
        assert isinstance(check, Check)
        if complaint := next(filter(None, map(lease.tools.unknown, check.tools())), None):
            raise WorldUsageError(complaint)
        world = written.preview.world or check.world or world
        check.verify(Evidence((lease.world[world] if world else lease.world).read_only(), trial))
    except CheckFailed as failure:
        return CheckResult(name=name, status="failed", detail=str(failure), goal=goal)
    except WorldUnavailable:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, OrchError) else f"{type(error).__name__}: {error}"
        located = cause if cause.startswith(str(target.place).rpartition(":")[0]) else f"{target.place}: {cause}"
        return CheckResult(name=name, status="broken", detail=located, goal=goal)
    return CheckResult(name=name, status="passed", goal=goal)
