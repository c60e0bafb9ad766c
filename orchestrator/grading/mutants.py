"""Near misses of a solution. One that still passes shows a mistake that the scenario would let through."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.formats.json_schema import choices_of, properties_of
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call
from orchestrator.values import matches
from orchestrator.wording import show

from .grade import grade
from .play import play
from .reference import Reference, saved_by

_MOST_WRONG_VALUES = 4  # several, as the tool may refuse some
_MOST_WRONG_FIELDS = 3


@dataclass(frozen=True)
class Mutant:
    """A solution in which one step is made so many `times`, with other `args`."""

    step: int
    description: str
    times: int = 1
    args: Mapping[str, Any] = field(default_factory=dict)

    def tamper(self, index: int, step: Step) -> Sequence[Step] | None:
        if index != self.step:
            return None
        return [step.model_copy(update={"args": {**step.args, **self.args}})] * self.times


def survivors(testbed: Testbed, scenario: Scenario, references: Sequence[Reference]) -> list[str]:
    """Describe the mutants that pass. Each kind of mistake in a call is reported once."""
    found = []
    for reference in references:
        for family in _families(testbed, reference):
            for mutant in family:
                if _survives(testbed, scenario, references, reference, mutant):
                    found.append(mutant.description)
                    break
    return list(dict.fromkeys(found))


def _survives(
    testbed: Testbed, scenario: Scenario, references: Sequence[Reference], original: Reference, mutant: Mutant
) -> bool:
    with play(testbed, scenario, original.steps, mutant.tamper, saved_by(references)) as (lease, run):
        for reference in references:
            if not reference.compare(run, (), patient=True).differences:
                return False  # it ends where a solution does, so it is no mistake
        return all(result.status == "passed" for result in grade(lease, scenario, references, run).checks)


def _families(testbed: Testbed, reference: Reference) -> Iterator[list[Mutant]]:
    """Yield the mutants of each call that wrote, grouped by the kind of mistake."""
    for index, call in reference.run.calls_by_step.items():
        if call.status != "ok" or not call.changes:
            continue
        yield [Mutant(index, f"leaving out {call}", times=0)]
        yield [Mutant(index, f"calling {call} twice", times=2)]
        for name in call.args:
            yield _with_wrong_argument(testbed, index, call, name)


def _with_wrong_argument(testbed: Testbed, index: int, call: Call, name: str) -> list[Mutant]:
    value = call.args[name]
    key = testbed.catalog.key(call.tool, name, value)
    candidates = choices_of(properties_of(testbed.toolbox.schema_of(call.tool)).get(name))
    if not candidates:
        candidates = key.values if key else _near_misses(value)
    wrong_values = [candidate for candidate in candidates if not matches(candidate, value)]
    mistake = "the wrong row" if key else "a wrong value"
    return [
        Mutant(index, f"{mistake} in {call.tool}: {name}={show(wrong)} for {show(value)}", args={name: wrong})
        for wrong in wrong_values[:_MOST_WRONG_VALUES]
    ]


def _near_misses(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value - 1, value + 1]
    if isinstance(value, list) and value:
        with_wrong_first_item = [[wrong, *value[1:]] for wrong in _near_misses(value[0])]
        return [value[:-1], *with_wrong_first_item]
    if isinstance(value, dict):
        with_wrong_field = [{**value, key: wrong} for key, item in value.items() for wrong in _near_misses(item)[:1]]
        return with_wrong_field[:_MOST_WRONG_FIELDS]
    if isinstance(value, str):
        try:
            next_day = date.fromisoformat(value[:10]) + timedelta(days=1)
        except (ValueError, OverflowError):
            return [f"not {value}", f"x{value}"]
        return [f"{next_day}{value[10:]}"]
    return []
