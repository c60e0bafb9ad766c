"""Holds the calls that an agent reported against a solution's, in place of comparing their changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from orchestrator.agents.deployed.reported_calls import has_args, has_result
from orchestrator.contract.checks import SameAsSolution
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult
from orchestrator.values import matches

from .visit import Visit

SAME_CALLS = "the solution's calls"


def writes(visit: Visit, tool: str) -> bool | None:
    tools = visit.contract.file.tools
    return tools[tool].writes if tool in tools else None


def _fitting(step: Step, calls: Sequence[Call]) -> int | None:
    """The first with the step's arguments, or else the first that may have had them."""
    alike = {index: call for index, call in enumerate(calls) if (call.tool, call.status) == (step.call, step.expect)}
    for index, call in alike.items():
        if all(name in call.args and matches(value, call.args[name]) for name, value in step.args.items()):
            return index
    return next((index for index, call in alike.items() if not has_args(call)), None)


@dataclass
class Match:
    missing: list[Call] = field(default_factory=list)
    unresolved: list[Call] = field(default_factory=list)
    """The solution's calls whose arguments come from a result that the agent did not report."""
    doubtful: list[Call] = field(default_factory=list)
    """The agent's calls that fit, as far as it reported them."""
    extra: list[Call] = field(default_factory=list)
    saved: dict[str, Any] = field(default_factory=dict)
    """What the solution saves, from the results of the agent's own calls."""


def match(steps: Sequence[Written[Step]], calls: Sequence[Call], scope: Scope) -> Match:
    found, left = Match(), list(calls)
    # Of an agent that reports results, a call without one may never have run.
    reports_results = any(map(has_result, calls))
    for written in (one for one in steps if one.preview.call):
        try:
            step, lacking = written.resolve(scope.plus(found.saved)), found.missing
        except InputError:
            step, lacking = written.preview, found.unresolved
        if (index := _fitting(step, left)) is None:
            if step.expect == "ok":
                lacking.append(Call(step.call or "", step.args, "ok"))
            continue
        call = left.pop(index)
        if call.status == "ok" and ((step.args and not has_args(call)) or (reports_results and not has_result(call))):
            found.doubtful.append(call)
        if has_result(call) and step.save:
            found.saved[step.save] = call.result
    return replace(found, extra=[call for call in left if call.status == "ok"])


class SameCalls:
    def __init__(self, visit: Visit, scenario: Scenario) -> None:
        self._visit, self._lenient = visit, bool(scenario.file.may_change)
        file, checks = visit.contract.file, [one.preview for one in scenario.file.checks]
        # With worlds, a sandboxed agent's every write would be compared, whatever else the scenario checks.
        self._all = bool(file.worlds or not checks)
        switched_off = any(isinstance(check, SameAsSolution) for check in checks)
        self.applies = not switched_off and (self._all or any(tool.writes for tool in file.tools.values()))

    def _counted(self, calls: Sequence[Call]) -> list[Call]:
        return [call for call in calls if (said := writes(self._visit, call.tool)) or (said is None and self._all)]

    def result(self, found: Match) -> CheckResult:
        missing, unresolved, extra = map(self._counted, (found.missing, found.unresolved, found.extra))
        missing += [call for call in unresolved if call.tool not in {one.tool for one in found.extra}]
        wrong = [call for call in extra if writes(self._visit, call.tool) and not (self._lenient or unresolved)]
        lines = [*(f"missing     {call}" for call in missing), *(f"unexpected  {call}" for call in extra)][:20]
        lines += [f"unsure      {call}: {call.detail}" for call in self._counted(found.doubtful)]
        if unresolved and not missing:
            lines.insert(0, f"{unresolved[0]} needs a result that the agent did not report")
        if unsaid := list(dict.fromkeys(one.tool for one in missing + extra if not writes(self._visit, one.tool))):
            lines.append(
                f"Say in orch.yaml whether these write, as a call that only reads is free: {', '.join(unsaid)}"
            )
            lines.append(f"  tools: {{{unsaid[0]}: {{schema: {{}}, writes: false}}}}")
            if not self._visit.contract.file.tools:
                lines.append("Once it has `tools`, list there every tool that a scenario names.")
        elif extra and self._lenient:
            lines.append("Only a world could show whether may_change allows that.")
        status: Literal["passed", "failed", "unknown"] = "failed" if missing or wrong else "unknown"
        return CheckResult(name=SAME_CALLS, status=status if lines else "passed", detail="\n".join(lines))
