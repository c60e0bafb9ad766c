"""Holds the calls that a deployed agent reported against the solutions', as it has no changes to compare."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError
from orchestrator.plugin.checks import Check
from orchestrator.records.codes import SOLUTION_CALLS, CheckCode
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, CheckStatus
from orchestrator.values import matches

from .entries import stated_comparisons
from .play import Steps
from .run import Run

_CALLS_NOT_SHOWN = """nothing shows that the agent reports its tool calls
If it does, say so in orch.yaml with `tool_events: true`, or say where they are with `tool_events: PATH`."""
_ECHO_OR_REPEAT = """it was reported again with no id, so it is either an echo or a second call
Have the agent give each call an id, or add to it in orch.yaml:  echoes: true  (false if it reports each call once)"""

_MOST_LISTED = 20
_BEST_FIRST = ("passed", "unknown", "failed")


@dataclass
class _Match:
    """How the agent's calls line up with one solution's."""

    missing: list[Call] = field(default_factory=list)
    unresolved: list[Call] = field(default_factory=list)
    """The solution's calls whose arguments come from a result that the agent did not report."""
    doubtful: list[Call] = field(default_factory=list)
    """The agent's calls that fit, as far as it reported them."""
    extra: list[Call] = field(default_factory=list)
    echoes_or_repeats: list[Call] = field(default_factory=list)
    saved: dict[str, Any] = field(default_factory=dict)
    """What the solution saves, from the results of the agent's own calls."""


def saved_from_calls(scenario: Scenario, calls: Sequence[Call], scope: Scope) -> dict[str, Any]:
    """Return what the solutions save, from the agent's results. Of several under one name, the first's counts."""
    saved: dict[str, Any] = {}
    for steps in reversed(scenario.solutions):
        saved.update(_match(steps, calls, scope).saved)
    return saved


def gap_in_reported_calls(check: Check, run: Run) -> str:
    """Return what a deployed agent left out that a check on its calls would need, if anything."""
    if not check.tools():
        return ""
    if not run.shows_calls:
        return _CALLS_NOT_SHOWN
    for call in run.trial.calls:
        if call.tool != check.tools()[0]:
            continue
        if call.code == "echo_or_repeat" and (getattr(check, "count", None) or getattr(check, "turn", None)):
            return f"{call}: {_ECHO_OR_REPEAT}"
        if getattr(check, "status", None) and not call.has_result:
            return f"the agent reported no result for {call}, so its status is not known"
        if getattr(check, "args", None) and not call.has_args:
            return f"the agent reported no arguments for its call of {call.tool}"
    return ""


def compare_calls(contract: Contract, scenario: Scenario, run: Run, scope: Scope) -> list[CheckResult]:
    """Return the result against the solution that fits best, or nothing if the scenario has no such comparison."""
    comparer = _Comparer(contract, scenario)
    if not comparer.applies:
        return []
    if not run.shows_calls:
        return [_result("unknown", "unreported", [_CALLS_NOT_SHOWN])]
    found = [comparer.result(_match(steps, run.trial.calls, scope)) for steps in scenario.solutions]
    return [min(found, key=lambda result: (_BEST_FIRST.index(result.status), len(result.detail)))]


def _match(steps: Steps, calls: Sequence[Call], scope: Scope) -> _Match:
    match = _Match(echoes_or_repeats=[call for call in calls if call.code == "echo_or_repeat" and call.status == "ok"])
    unmatched = [call for call in calls if call.code != "echo_or_repeat"]
    # Of an agent that reports results, a call without one may never have run.
    reports_results = any(call.has_result for call in calls)
    for written in steps:
        if not written.preview.call:
            continue
        try:
            step = written.resolve(scope.plus(match.saved))
            lacking = match.missing
        except InputError:
            step = written.preview
            lacking = match.unresolved
        index = _index_of_fitting_call(step, unmatched)
        if index is None:
            if step.expect == "ok":
                lacking.append(Call(step.call or "", step.args, "ok"))
            continue
        call = unmatched.pop(index)
        lacks_arguments = bool(step.args) and not call.has_args
        lacks_result = reports_results and not call.has_result
        if call.status == "ok" and (lacks_arguments or lacks_result):
            match.doubtful.append(call)
        if call.has_result and step.save:
            match.saved[step.save] = call.result
    match.extra = [call for call in unmatched if call.status == "ok"]
    return match


def _index_of_fitting_call(step: Step, calls: Sequence[Call]) -> int | None:
    """Find the first call with the step's arguments, or else the first that may have had them."""
    alike = {index: call for index, call in enumerate(calls) if call.tool == step.call and call.status == step.expect}
    for index, call in alike.items():
        if all(name in call.args and matches(value, call.args[name]) for name, value in step.args.items()):
            return index
    for index, call in alike.items():
        if not call.has_args:
            return index
    return None


class _Comparer:
    def __init__(self, contract: Contract, scenario: Scenario) -> None:
        self._tools = contract.file.tools
        self._allows_more = bool(scenario.file.may_change)
        # With worlds, every write of a sandboxed agent's would be compared, whatever else the scenario checks.
        self._requires_undeclared = bool(contract.file.worlds) or not scenario.file.checks
        self.applies = not stated_comparisons(scenario)

    def result(self, match: _Match) -> CheckResult:
        unresolved = self._counted(match.unresolved)
        extra = self._counted(match.extra)
        extra_tools = {call.tool for call in match.extra}
        missing = self._counted(match.missing) + [call for call in unresolved if call.tool not in extra_tools]

        lines = [f"missing     {call}" for call in missing] + [f"unexpected  {call}" for call in extra]
        lines = lines[:_MOST_LISTED]
        lines += [f"unsure      {call}: {call.detail}" for call in self._counted(match.doubtful)]
        if unresolved and not missing:
            lines.insert(0, f"{unresolved[0]} needs a result that the agent did not report")
        repeats = self._counted(match.echoes_or_repeats)
        lines += [f"unsure      {call}: {_ECHO_OR_REPEAT}" for call in repeats[:1]]
        if repeats:  # they may be the calls that seem to be missing
            missing = [call for call in missing if call.tool not in {repeat.tool for repeat in repeats}]
        if not lines:
            return _result("passed", "holds", [])
        lines += self._advice(missing, extra)

        # A further write may be the one whose arguments are unresolved, or one that may_change allows.
        has_wrong_write = any(self._writes(call) for call in extra) and not (self._allows_more or unresolved)
        if has_wrong_write:
            return _result("failed", "forbidden", lines)
        if any(self._writes(call) or self._requires_undeclared for call in missing):
            return _result("failed", "differs", lines)
        return _result("unknown", "unreported", lines)

    def _advice(self, missing: Sequence[Call], extra: Sequence[Call]) -> list[str]:
        undeclared = list(dict.fromkeys(call.tool for call in [*missing, *extra] if not self._writes(call)))
        if undeclared:
            lines = [
                f"Say in orch.yaml whether these write, as a call that only reads is free: {', '.join(undeclared)}",
                f"  tools: {{{undeclared[0]}: {{schema: {{}}, writes: false}}}}",
            ]
            if not self._tools:
                lines.append("Once it has `tools`, list there every tool that a scenario names.")
            return lines
        if extra and self._allows_more:
            return ["Only a world could show whether may_change allows that."]
        return []

    def _writes(self, call: Call) -> bool | None:
        return self._tools[call.tool].writes if call.tool in self._tools else None

    def _counted(self, calls: Sequence[Call]) -> list[Call]:
        return [call for call in calls if self._writes(call) is not False]


def _result(status: CheckStatus, code: CheckCode, lines: Sequence[str]) -> CheckResult:
    detail = "\n".join(lines)
    return CheckResult(name="the solution's calls", key=SOLUTION_CALLS, status=status, code=code, detail=detail)
