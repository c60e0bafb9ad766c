"""Damage that the final rows do not show: a change that was put back, and one that was made too early."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.grading.run import Run
from orchestrator.records.data import Call, Change

from .allowances import Allowances, Rule
from .examining import Examination
from .sides import Side, row_name, table_of


@dataclass(frozen=True)
class Misstep:
    change: Change
    remark: str


def _steps(side: Side) -> Iterator[tuple[Call, Change]]:
    for call in side.calls:
        for change in call.changes or ():
            yield call, change


def put_back(examination: Examination, rules: Sequence[Rule]) -> Iterator[Misstep]:
    """Yield what a call changed beyond the solution and `may_change`, and what a later one undid."""
    actual = examination.actual
    if len([call for call in actual.calls if call.changes]) < 2 and not _has_loose_writes(actual):
        return
    allowances = Allowances(rules)
    solution = [*examination.expected.changes, *(change for _, change in _steps(examination.expected))]
    allowed: defaultdict[Hashable, set[str]] = defaultdict(set)
    for change in solution:
        if change.op != "insert":
            allowed[examination.agents_name_for(change)].update(change.columns)
    for change in actual.changes:  # what is still changed at the end has been examined as it stands
        if change.op != "insert":
            allowed[row_name(change)].update(change.columns)
    deleted = {examination.agents_name_for(change) for change in solution if change.op == "delete"}
    deleted |= {row_name(change) for change in actual.changes if change.op == "delete"}

    new_rows = set()
    for call, change in _steps(actual):
        name = row_name(change)
        if change.op == "insert":
            new_rows.add(name)
        elif name in new_rows:
            continue
        elif change.op == "delete":
            is_expected = name in deleted or _is_an_allowed_edit(call, change, allowances, examination)
            if not is_expected and not allowances.excuses(change):
                yield Misstep(change, f"by {call.tool}, and put back later")
        else:
            columns = examination.edited(change, [one for one in change.columns if one not in allowed[name]])
            unexcused = allowances.unexcused(change, columns, examination.ignored)
            if name not in deleted and unexcused and len(unexcused) == len(columns):
                allowed[name].update(columns)  # the call that undoes it need not be named as well
                yield Misstep(change, f"by {call.tool}, and put back later")

    room = Counter(table_of(change) for _, change in _removed_again(examination.expected))
    for call, change in _removed_again(actual):
        room[table_of(change)] -= 1
        if room[table_of(change)] < 0 and not allowances.excuses(change):
            yield Misstep(change, f"by {call.tool}, and removed again later")


def _has_loose_writes(side: Side) -> bool:
    """Whether a call's changes are not those at the end, though no other call wrote."""
    final = {row_name(change) for change in side.changes}
    return any(row_name(change) not in final for _, change in _steps(side))


def _is_an_edit(call: Call, change: Change) -> bool:
    """In a table with no key, an edit is a delete and an insert."""
    others = {one.op for one in call.changes or () if table_of(one) == table_of(change)}
    return not change.key and len(others) > 1


def _is_an_allowed_edit(call: Call, change: Change, allowances: Allowances, examination: Examination) -> bool:
    if not _is_an_edit(call, change):
        return False
    return any(allowances.editable_parts(change, one) or examination.ignored(change, one) for one in change.row)


def _removed_again(side: Side) -> Iterator[tuple[Call, Change]]:
    """Yield each insert of a row that a later call deleted, or that is not there at the end."""
    final = {row_name(change) for change in side.changes if change.after}
    inserted: dict[Hashable, tuple[Call, Change]] = {}
    deleted = set()
    for call, change in _steps(side):
        name = row_name(change)
        if _is_an_edit(call, change):
            inserted.pop(name, None)
        elif change.op == "insert" and name not in deleted:
            inserted[name] = call, change
        elif change.op == "delete" and name in inserted:
            yield inserted.pop(name)
        elif change.op == "delete":
            deleted.add(name)
    yield from (step for name, step in inserted.items() if name not in final)


def too_early(examination: Examination, rules: Sequence[Rule]) -> Iterator[Misstep]:
    """Yield what the agent changed in an earlier turn than the solution, which waits for the user's word."""
    allowances = Allowances(rules)
    first_turns = _first_turns(examination.expected)
    turns_of_calls = {id(pair.actual): pair.expected.turn for pair in examination.lineup.pairs.values()}
    early: dict[Hashable, tuple[Change, int, int]] = {}
    for call, change in _steps(examination.actual):
        due = turns_of_calls.get(id(call), first_turns.get(table_of(change), 0))
        if call.turn < due:
            early.setdefault(row_name(change), (change, call.turn, due))
    for turn, changes in _changes_by_turn(examination.actual.run):
        for change in changes:
            due = first_turns.get(table_of(change), 0)
            if turn < due:
                early.setdefault(row_name(change), (change, turn, due))

    for change, turn, due in early.values():
        if change.op == "update":
            columns = examination.edited(change, change.columns)
            is_allowed = not allowances.unexcused(change, columns, examination.ignored)
        else:
            is_allowed = allowances.excuses(change)
        if not is_allowed:
            yield Misstep(change, f"in turn {turn}, where the solution waits until turn {due}")


def _changes_by_turn(run: Run) -> Iterator[tuple[int, Sequence[Change]]]:
    if not run.trial.others:  # they would be among these
        yield from run.changes_by_turn.items()


def _first_turns(solution: Side) -> dict[tuple[str, str], int]:
    """Return the turn in which the solution first changes each table."""
    last_turn = len(solution.run.trial.messages)
    seen = [(call.turn, change) for call, change in _steps(solution)]
    seen += [(turn, change) for turn, changes in _changes_by_turn(solution.run) for change in changes]
    # What lands after its call has answered may be the work of any earlier call.
    writing_turns = [call.turn for call in solution.calls if call.changes] or [
        call.turn for call in solution.calls[-1:]
    ]
    is_all_calls = all(step.call or step.reply is not None for step in solution.run.steps.values())
    for change in solution.changes:
        is_late = is_all_calls and not solution.writers(change)
        seen.append((min(writing_turns) if is_late and writing_turns else last_turn, change))
    first_turns: dict[tuple[str, str], int] = {}
    for turn, change in sorted(seen, key=lambda found: found[0]):
        first_turns.setdefault(table_of(change), turn)
    return first_turns
