"""What proved scenarios cover, by what their solutions were seen to do."""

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


@dataclass(frozen=True)
class Witness:
    """A proved scenario."""

    name: str
    calls: Sequence[Call]
    rules: Sequence[str]
    """Those that it says it tests."""
    checked: Sequence[str]
    """The tools that its checks name."""
    words: str
    effect: object
    """Equal for two scenarios that test the same thing."""

    @classmethod
    def of(cls, proved: Proved) -> "Witness":
        file = proved.scenario.file
        calls = [call for reference in proved.references for call in reference.run.trial.calls]
        checks = [one.preview for one in file.checks]
        # Reading on the way to a write is no difference. Where nothing is written, it is all that there is.
        telling = [call for call in calls if call.changes or call.status != "ok"] or calls
        deeds = [(call.tool, sorted(jsonable(call.args).items()), call.status) for call in telling]
        expected = [] if any(call.changes for call in calls) else [one.model_dump(exclude={"name"}) for one in checks]
        around: list[Written[Any]] = [*file.setup, *file.faults, *file.others]
        setting = [one.preview.model_dump(exclude_unset=True) for one in around]
        rules = file.rules.preview if file.rules else []
        said = [*(file.instruction.preview if file.instruction else ()), file.user.preview if file.user else ""]
        return cls(
            proved.scenario.name,
            calls,
            rules,
            [tool for check in checks if isinstance(check, Check) for tool in check.tools()],
            show([" ".join(" ".join(said).casefold().split()), setting], 1 << 20),
            frozen(jsonable([setting, deeds, expected, [] if calls else sorted(rules)])),
        )

    def repeats(self, other: "Witness") -> bool:
        return self.words == other.words or self.effect == other.effect

    def is_refused(self, tool: str | None, words: str = "") -> bool:
        return any(
            (call.tool, call.status) == (tool, "refused")
            and words.casefold() in f"{call.detail} {show(call.result, 1 << 20)}".casefold()
            for call in self.calls
        )

    def bears_on(self, rule: Rule) -> bool:
        return rule.tool is None or rule.tool in self.checked or any(call.tool == rule.tool for call in self.calls)


def coverage(testbed: SandboxTestbed, probes: Sequence[Probe], witnesses: Sequence[Witness]) -> Iterator[Covered]:
    rules = testbed.contract.file.rules
    for tool in testbed.toolbox.found:
        names = [one.name for one in witnesses if any((call.tool, call.status) == (tool, "ok") for call in one.calls)]
        yield Covered("tool", tool, names)
    for name, rule in rules.items():
        yield Covered("rule", name, [one.name for one in witnesses if name in one.rules and one.bears_on(rule)])
    refusals = dict.fromkeys((rule.tool, rule.refusal) for rule in rules.values() if rule.refusal)
    stated = {tool for tool, _ in refusals}
    # With no rule to go by, a tool that the gate saw refuse has one refusal to cover: any.
    seen = [one.tool for one in probes if one.id.endswith(":clean-refusal") or one.code == "refused"]
    for refuser, words in refusals | {(tool, ""): None for tool in seen if tool not in stated}:
        label = f"{refuser}: {words}" if words else str(refuser)
        yield Covered("refusal", label, [one.name for one in witnesses if one.is_refused(refuser, words)])
