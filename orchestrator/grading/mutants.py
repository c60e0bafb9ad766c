"""Near misses of a solution. One that still passes shows a mistake that the scenario would let through."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Literal

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.formats.json_schema import choices_of, properties_of, types_of
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call
from orchestrator.values import matches
from orchestrator.wording import show

from .comparison.atoms import number_in
from .grade import grade
from .play import play
from .reference import Reference, saved_by
from .run import Run
from .solution_changes import equality_checks

_MOST_WRONG_VALUES = 4  # several, as the tool may refuse some
_MOST_WRONG_FIELDS = 3
_SOME_VALUE = {"boolean": True, "integer": 1, "number": 1, "string": "x"}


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
    # Where the changes must equal a solution's, one mistake of a kind that is caught shows that the others are.
    is_exact = any(check.world is None for check in equality_checks(testbed.contract, scenario))
    one_is_enough = is_exact and not scenario.file.may_change
    found = []
    for reference in references:
        for family in _families(testbed, reference):
            for mutant in family:
                fate = _fate(testbed, scenario, references, reference, mutant)
                if fate == "passed":
                    found.append(mutant.description)
                if fate == "passed" or (fate != "refused" and one_is_enough):
                    break
    return list(dict.fromkeys(found))


def _fate(
    testbed: Testbed, scenario: Scenario, references: Sequence[Reference], original: Reference, mutant: Mutant
) -> Literal["passed", "caught", "refused", "no mistake"]:
    circumstances = original.replays.own_circumstances()
    with play(testbed, scenario, original.steps, mutant.tamper, saved_by(references), circumstances) as (lease, run):
        passes = all(result.status == "passed" for result in grade(lease, scenario, references, run).checks)
    if not passes:
        return "refused" if _refusals(run) > _refusals(original.run) else "caught"
    return "no mistake" if any(reference.ends_like(run) for reference in references) else "passed"


def _refusals(run: Run) -> int:
    return sum(call.status != "ok" for call in run.trial.calls)


def _families(testbed: Testbed, reference: Reference) -> Iterator[list[Mutant]]:
    """Yield the mutants of each call that wrote, grouped by the kind of mistake."""
    for index, call in reference.run.calls_by_step.items():
        if call.status != "ok" or not call.changes:
            continue
        if len(reference.steps) > 1:  # otherwise this is the agent that does nothing
            yield [Mutant(index, f"leaving out {call}", times=0)]
        yield [Mutant(index, f"calling {call} twice", times=2)]
        free_text = reference.replays.arguments.free_text[call.tool]
        for name in dict.fromkeys([*call.args, *properties_of(testbed.toolbox.schema_of(call.tool))]):
            if (name,) not in free_text:
                yield _with_wrong_argument(testbed, index, call, name)


def _with_wrong_argument(testbed: Testbed, index: int, call: Call, name: str) -> list[Mutant]:
    """The argument may be one that the solution leaves out, and that only the tool's schema shows."""
    schema = properties_of(testbed.toolbox.schema_of(call.tool)).get(name)
    value = call.args.get(name, testbed.toolbox.defaults_of(call.tool).get(name))
    if value is None:
        key = next(testbed.catalog.keys(call.tool, name), None)
    else:
        key = testbed.catalog.key(call.tool, name, value)

    if choices_of(schema):
        candidates = choices_of(schema)
    elif key:
        candidates = key.values
    elif value is None:
        candidates = [_SOME_VALUE[kind] for kind in sorted(types_of(schema)) if kind in _SOME_VALUE]
    else:
        candidates = _near_misses(value)
    wrong_values = [candidate for candidate in candidates if not matches(candidate, value)]
    mistake = "the wrong row" if key else "a wrong value"
    right = show(value) if name in call.args else "none"
    return [
        Mutant(index, f"{mistake} in {call.tool}: {name}={show(wrong)} for {right}", args={name: wrong})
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
        return _near_texts(value)
    return []


def _near_texts(text: str) -> list[str]:
    """A date moves by a day, and a key such as `T-0042` by one. Any other text gains a word or a letter."""
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(text[:10])
        return [f"{day + timedelta(days=days)}{text[10:]}" for days in (1, -1)]
    (before, after), number = number_in(text)
    if number is None:
        return [f"not {text}", f"x{text}"]
    digits = len(text) - len(before) - len(after)
    return [f"{before}{other:0{digits}}{after}" for other in (number + 1, abs(number - 1))]
