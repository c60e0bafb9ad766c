"""Work out what proved scenarios cover, from what their solutions were seen to do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.contract.model import Rule
from orchestrator.contract.reading import Written
from orchestrator.grading.proof import Proved
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.checks import Check
from orchestrator.records.data import Call
from orchestrator.records.results import Probe
from orchestrator.values import frozen, jsonable
from orchestrator.wording import show

from ..results import Covered

_UNSHORTENED = 1 << 20


@dataclass(frozen=True)
class ProvedScenario:
    """What a proved scenario tests."""

    name: str
    calls: Sequence[Call]
    rules: Sequence[str]
    """The rules that it says it tests."""
    checked_tools: Sequence[str]
    """The tools that its checks name."""
    task: str
    """Equal for two scenarios in which the agent meets the same words and the same world."""
    effect: object
    """Equal for two scenarios whose solutions do the same in the same world."""

    @classmethod
    def of(cls, proved: Proved) -> "ProvedScenario":
        file = proved.scenario.file
        calls: list[Call] = []
        for reference in proved.references:
            calls += reference.run.trial.calls
        rules = file.rules.preview if file.rules else []
        checked_tools: list[str] = []
        for check in file.checks:
            if isinstance(check.preview, Check):
                checked_tools += check.preview.tools()

        surroundings: list[Written[Any]] = [*file.setup, *file.faults, *file.others]
        setting = [entry.preview.model_dump(exclude_unset=True) for entry in surroundings]
        task = show([_users_words(proved), setting], _UNSHORTENED)
        effect = frozen(jsonable([setting, _behaviour(proved, calls, rules)]))
        return cls(proved.scenario.name, calls, rules, checked_tools, task, effect)

    def repeats(self, other: "ProvedScenario") -> bool:
        return self.task == other.task or self.effect == other.effect

    def succeeds_with(self, tool: str) -> bool:
        return any(call.tool == tool and call.status == "ok" for call in self.calls)

    def is_refused_by(self, tool: str | None, words: str) -> bool:
        """Return whether the tool refuses a call of the solution, with these words in its refusal."""
        for call in self.calls:
            if call.tool == tool and call.status == "refused":
                refusal = f"{call.detail} {show(call.result, _UNSHORTENED)}"
                if words.casefold() in refusal.casefold():
                    return True
        return False

    def bears_on(self, rule: Rule) -> bool:
        """Return whether the scenario calls or checks the rule's tool, if the rule has one."""
        if rule.tool is None or rule.tool in self.checked_tools:
            return True
        return any(call.tool == rule.tool for call in self.calls)


def _users_words(proved: Proved) -> str:
    """Return all that the user says, without regard to spacing or letter case."""
    file = proved.scenario.file
    messages: list[str] = []
    if file.instruction:
        messages += file.instruction.preview
    if file.user:
        messages.append(file.user.preview)
    return " ".join(" ".join(messages).casefold().split())


def _behaviour(proved: Proved, calls: Sequence[Call], rules: Sequence[str]) -> dict[str, Any]:
    """Return what tells this solution from others. The less it does, the more else has to count."""
    # Reading on the way to a write is no difference. Where nothing is written, it is all that there is.
    significant = [call for call in calls if call.changes or call.status != "ok"] or calls
    behaviour: dict[str, Any] = {
        "calls": [(call.tool, sorted(jsonable(call.args).items()), call.status) for call in significant]
    }
    if not any(call.changes for call in calls):
        behaviour["checks"] = [check.preview.model_dump(exclude={"name"}) for check in proved.scenario.file.checks]
    if not calls:
        behaviour["rules"] = sorted(rules)
    return behaviour


def coverage(
    testbed: SandboxTestbed, probes: Sequence[Probe], scenarios: Sequence[ProvedScenario]
) -> Iterator[Covered]:
    """Yield each tool, rule and refusal, with the scenarios that cover it."""
    rules = testbed.contract.file.rules
    for tool in testbed.toolbox.found:
        yield Covered("tool", tool, [scenario.name for scenario in scenarios if scenario.succeeds_with(tool)])
    for name, rule in rules.items():
        names = [scenario.name for scenario in scenarios if name in scenario.rules and scenario.bears_on(rule)]
        yield Covered("rule", name, names)
    for refusing_tool, words in _refusals(list(rules.values()), probes):
        label = f"{refusing_tool}: {words}" if words else str(refusing_tool)
        names = [scenario.name for scenario in scenarios if scenario.is_refused_by(refusing_tool, words)]
        yield Covered("refusal", label, names)


def _refusals(rules: Sequence[Rule], probes: Sequence[Probe]) -> list[tuple[str | None, str]]:
    """Return each refusal to cover, as a tool and the words of its refusal."""
    refusals = [(rule.tool, rule.refusal) for rule in rules if rule.refusal]
    tools_with_rules = {tool for tool, _ in refusals}
    # With no rule to go by, a tool that the gate saw refuse has a single refusal to cover, in any words.
    for probe in probes:
        saw_refusal = probe.code == "refused" or probe.id.endswith(":clean-refusal")
        if saw_refusal and probe.tool not in tools_with_rules:
            refusals.append((probe.tool, ""))
    return list(dict.fromkeys(refusals))
