"""Near misses of a solution. One that still passes shows a mistake that the scenario would let through."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.data import Call
from orchestrator.values import matches
from orchestrator.wording import show

from .grade import grade
from .play import play
from .reference import Reference, saved_by

_OTHER_ROWS = 4  # several, as the tool may refuse some


@dataclass(frozen=True)
class Mutant:
    step: int
    description: str
    times: int = 1
    args: Mapping[str, Any] | None = None

    def tamper(self, index: int, step: Step) -> Sequence[Step] | None:
        mutated = step.model_copy(update={"args": {**step.args, **(self.args or {})}})
        return [mutated] * self.times if index == self.step else None


def _wrong_values(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value - 1, value + 1]
    if isinstance(value, list):
        return [value[:-1], *([wrong, *value[1:]] for wrong in _wrong_values(value[0]))] if value else []
    if isinstance(value, dict):
        return [{**value, key: wrong} for key, item in value.items() for wrong in _wrong_values(item)[:1]][:3]
    if not isinstance(value, str):
        return []
    try:
        return [f"{date.fromisoformat(value[:10]) + timedelta(days=1)}{value[10:]}"]
    except (ValueError, OverflowError):
        return [f"not {value}", f"x{value}"]


def _families(testbed: SandboxTestbed, index: int, call: Call) -> Iterator[list[Mutant]]:
    """Each family is one kind of mistake, and is reported once."""
    yield [Mutant(index, f"leaving out {call}", times=0)]
    yield [Mutant(index, f"calling {call} twice", times=2)]
    declared = testbed.toolbox.found.get(call.tool, {}).get("schema", {}).get("properties", {})
    for name, value in call.args.items():
        key = testbed.catalog.key(call.tool, name, value)
        options = declared.get(name, {}).get("enum") or (key.values if key else _wrong_values(value))
        wrong = [option for option in options if not matches(option, value)][:_OTHER_ROWS]
        kind = "the wrong row" if key else "a wrong value"
        yield [
            Mutant(index, f"{kind} in {call.tool}: {name}={show(other)} for {show(value)}", args={name: other})
            for other in wrong
        ]


def survivors(testbed: SandboxTestbed, scenario: Scenario, references: Sequence[Reference]) -> list[str]:
    def survives(reference: Reference, mutant: Mutant) -> bool:
        with play(testbed, scenario, reference.steps, mutant.tamper, saved_by(references)) as run:
            if any(not one.compare(run, (), patient=True).differences for one in references):
                return False  # it ends where a solution does, so it is no mistake
            return all(result.status == "passed" for result in grade(scenario, references, run))

    found = []
    for reference in references:
        for index, call in reference.run.calls_by_step.items():
            for family in _families(testbed, index, call) if call.status == "ok" and call.changes else ():
                if mutant := next((mutant for mutant in family if survives(reference, mutant)), None):
                    found.append(mutant.description)
    return list(dict.fromkeys(found))
