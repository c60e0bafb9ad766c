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
from orchestrator.records.json_paths import patterns_in, without
from orchestrator.values import jsonable, matches
from orchestrator.wording import show

from .collecting import WorldsLost
from .comparison.atoms import atoms, leaves, number_in
from .comparison.examining import Examination
from .comparison.sides import Side, table_of
from .comparison.times import are_a_second_apart
from .grade import grade
from .play import play
from .reference import Reference, saved_by
from .run import Run
from .solution_changes import equality_checks

_MOST_WRONG_VALUES = 4  # several, as the tool may refuse some
_MOST_WRONG_FIELDS = 3
_PLAYS_TO_SEE_CHANCE = 4
_SOME_VALUE = {"boolean": True, "integer": 1, "number": 1, "string": "x"}


@dataclass(frozen=True)
class Mutant:
    """A solution in which one step is made so many `times`, with other `args`."""

    step: int
    description: str
    times: int = 1
    args: Mapping[str, Any] = field(default_factory=dict)
    right_args: Mapping[str, Any] = field(default_factory=dict)
    """What the solution has for those."""

    def tamper(self, index: int, step: Step) -> Sequence[Step] | None:
        if index != self.step:
            return None
        return [step.model_copy(update={"args": {**step.args, **self.args}})] * self.times


def survivors(testbed: Testbed, scenario: Scenario, references: Sequence[Reference]) -> list[str]:
    """Describe the mutants that pass. Each kind of mistake in a call is reported once."""
    compares_all = any(check.world is None for check in equality_checks(testbed.contract, scenario))
    is_exact = compares_all and not scenario.file.may_change
    found = []
    for reference in references:
        for family in _families(testbed, reference, is_exact):
            for mutant in family:
                fate = _fate(testbed, scenario, references, reference, mutant)
                if fate == "passed":
                    found.append(mutant.description)
                # Where the changes must equal a solution's, one wrong value that is caught stands for the others.
                if fate == "passed" or (fate != "refused" and is_exact):
                    break
    return list(dict.fromkeys(found))


def _fate(
    testbed: Testbed, scenario: Scenario, references: Sequence[Reference], original: Reference, mutant: Mutant
) -> Literal["passed", "caught", "refused", "no mistake"]:
    circumstances = original.replays.own_circumstances()
    saved = saved_by(references)
    try:
        with play(testbed, scenario, original.steps, mutant.tamper, saved, circumstances) as (lease, run):
            passes = all(result.status == "passed" for result in grade(lease, scenario, references, run).checks)
    except WorldsLost:  # the mistake has broken a service, and an agent that made it would not pass either
        return "caught"
    if not passes:
        return "refused" if _refusals(run) > _refusals(original.run) else "caught"
    if not any(reference.ends_like(run) for reference in references):
        return "passed"
    is_a_wrong_fact = any(_is_a_fact(value) for value in mutant.right_args.values())
    return "passed" if is_a_wrong_fact and _is_hidden_by_ignore(original, run) else "no mistake"


def _is_a_fact(value: Any) -> bool:
    """Words are under `ignore` because an agent chooses its own. A number, a date or a key is there by oversight."""
    return isinstance(value, int | float) or (isinstance(value, str) and any(map(str.isdigit, value[:2] + value[-1:])))


def _refusals(run: Run) -> int:
    return sum(call.status != "ok" for call in run.trial.calls)


def _is_hidden_by_ignore(original: Reference, run: Run) -> bool:
    """Whether a mutant differs in an ignored value that is otherwise the same in every play."""

    def ignored_differences(other: Run) -> set[tuple[str, str, str]]:
        excuses = Examination(Side(original.run), Side(other), (), original.replays.arguments).excuses
        findings = [excuse.finding for excuse in excuses if excuse.code == "ignored"]
        return {(*table_of(one.change), one.column) for one in findings if not are_a_second_apart(one)}

    differing = ignored_differences(run)
    if not differing:
        return False
    alike = original.replays.with_own_luck()
    alike.extend_to(_PLAYS_TO_SEE_CHANCE)
    return bool(differing.difference(*map(ignored_differences, alike.further)))


def _families(testbed: Testbed, reference: Reference, is_exact: bool) -> Iterator[list[Mutant]]:
    """Yield the mutants of each call that wrote, grouped by the kind of mistake.

    If the comparison `is_exact`, a mistake that would stand in the compared rows is sure to be caught, and is left out.
    """
    for index, call in reference.run.calls_by_step.items():
        if call.status != "ok" or not call.changes:
            continue
        if not is_exact:
            if len(reference.steps) > 1:  # otherwise this is the agent that does nothing
                yield [Mutant(index, f"leaving out {call}", times=0)]
            yield [Mutant(index, f"calling {call} twice", times=2)]
        free_text = reference.replays.arguments.free_text[call.tool]
        for name in dict.fromkeys([*call.args, *properties_of(testbed.toolbox.schema_of(call.tool))]):
            if (name,) not in free_text and not (is_exact and _stands_in_the_rows(call, name, reference.run)):
                yield _with_wrong_argument(testbed, index, call, name)


def _stands_in_the_rows(call: Call, name: str, run: Run) -> bool:
    """Whether an argument is in the call's changes as it was given, and in no part of them that is ignored."""
    compared, ignored = set(), set()
    for change in call.changes or ():
        for column, value in change.row.items():
            patterns = patterns_in(run.ignore.get(change.world, ()), change.table, column)
            kept = {str(atom) for atom in atoms(without(value, patterns))} | {str(atom) for atom in atoms(change.key)}
            compared |= kept
            if patterns:
                ignored |= {str(atom) for atom in atoms(value)} - kept
    given = {str(leaf) for leaf in leaves(jsonable(call.args.get(name)))}
    return name in call.args and given <= compared and not given & ignored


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
    mutants = []
    for wrong in wrong_values[:_MOST_WRONG_VALUES]:
        description = f"{mistake} in {call.tool}: {name}={show(wrong)} for {right}"
        mutants.append(Mutant(index, description, args={name: wrong}, right_args={name: value}))
    return mutants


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
