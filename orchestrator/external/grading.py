"""Grades a conversation and the calls that were reported in it. What they cannot show is `unknown`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from orchestrator.agents.deployed.reported_calls import has_args, has_result
from orchestrator.contract.checks import AnyCheck
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError
from orchestrator.grading.checking import broken, located, name_and_goal, underlying, verify
from orchestrator.plugin.checks import Check, CheckFailed, CheckUnknown
from orchestrator.plugin.kinds import QueryLimits, Store
from orchestrator.plugin.world import World
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Trial

from .matching import SameCalls, match, writes
from .visit import Visit

SILENT = """nothing shows that the agent reports its tool calls
If it does, say so in orch.yaml with `tool_events: true`, or say where they are with `tool_events: PATH`."""
UNSAVED = "it uses a saved result that the agent did not report"


def _no_world() -> NoReturn:
    raise CheckUnknown("it reads the world, and an external agent has none")


class _NoWorld:
    """For a plugin's check that reads the world though it says that it does not."""

    @property
    def stores(self) -> Mapping[str, Store]:
        _no_world()

    @property
    def query_limits(self) -> QueryLimits:
        _no_world()

    def oversize(self, world: str, table: str) -> NoReturn:
        _no_world()

    def changes(self) -> NoReturn:
        _no_world()

    def call(self, tool: str, args: dict[str, Any]) -> NoReturn:
        _no_world()


def scope_of(scenario: Scenario, calls: Sequence[Call] = ()) -> Scope:
    """No world's placeholder will get a value. Where solutions save under one name, the first one's result counts."""
    scope = replace(scenario.scope, later={})
    found = [match(steps, calls, scope) for steps in reversed(scenario.solutions)]
    return scope.plus({name: value for one in found for name, value in one.saved.items()})


def _verify(visit: Visit, check: Check, trial: Trial, reports_calls: bool) -> None:
    if (tools := check.tools()) and not reports_calls:
        raise CheckUnknown(SILENT)
    own = [call for call in trial.calls if call.tool in tools[:1]]
    if getattr(check, "status", None) and (call := next((one for one in own if not has_result(one)), None)):
        raise CheckUnknown(f"the agent reported no result for {call}, so its status is not known")
    if getattr(check, "args", None) and (call := next((one for one in own if not has_args(one)), None)):
        raise CheckUnknown(f"the agent reported no arguments for its call of {call.tool}")
    verify(check, World(_NoWorld()), trial, visit.limits.check_time)
    if after := getattr(check, "after", None):  # the check looks for an early call's changes, and none are known
        first = next((index for index, call in enumerate(trial.calls) if call.tool == after), 0)
        for call in trial.calls[:first]:
            if call in own and call.status == "ok" and (said := writes(visit, call.tool)) is not False:
                doubt = "" if said else ", and orch.yaml does not say whether it `writes`"
                raise (CheckFailed if said else CheckUnknown)(f"{call} was called with no {after} before it{doubt}")


def _result(visit: Visit, written: Written[AnyCheck], trial: Trial, scope: Scope, reports_calls: bool) -> CheckResult:
    name, goal = name_and_goal(visit, written)
    try:
        check = underlying(visit, written).resolve(scope)
    except InputError as error:
        return CheckResult(name=name, status="unknown", detail=f"{UNSAVED}\n{error}", goal=goal)
    try:
        assert isinstance(check, Check)
        _verify(visit, check, trial, reports_calls)
    except CheckFailed as failure:
        return CheckResult(name=name, status="failed", detail=str(failure), goal=goal)
    except CheckUnknown as doubt:
        return CheckResult(name=name, status="unknown", detail=str(doubt), goal=goal)
    except Exception as error:
        return broken(visit, written, error)
    return CheckResult(name=name, status="passed", goal=goal)


def grade(visit: Visit, scenario: Scenario, trial: Trial, reports_calls: bool) -> list[CheckResult]:
    """All but the judge's checks. The solution that fits best is the one reported."""
    scope, same = scope_of(scenario, trial.calls), SameCalls(visit, scenario)
    results = [
        located(visit, written, _result(visit, written, trial, scope, reports_calls))
        for written in scenario.file.checks
        if isinstance(underlying(visit, written).preview, Check)
    ]
    if not same.applies:
        return results
    each = [same.result(match(steps, trial.calls, scope_of(scenario))) for steps in scenario.solutions]
    best = min(each, key=lambda one: (("passed", "unknown", "failed").index(one.status), len(one.detail)))
    return [*results, best if reports_calls else best.model_copy(update={"status": "unknown", "detail": SILENT})]
