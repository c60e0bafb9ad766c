"""Damage that the final rows do not show: a change that was put back, and one that was made too early."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import takewhile

from orchestrator.grading.run import Run
from orchestrator.records.data import Call, Change
from orchestrator.records.json_paths import Pattern, members_of

from .allowances import Allowances, Rule
from .atoms import looks_like_an_id
from .examining import Examination
from .pieces import differing_pieces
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
    """Yield what was changed beyond the solution and `may_change`, and undone later."""
    # A row that another actor has touched may have been undone by them, or written by them during a call.
    shared = {row_name(change) for change in examination.actual.run.trial.others}
    return (misstep for misstep in _undone(examination, rules) if row_name(misstep.change) not in shared)


def _undone(examination: Examination, rules: Sequence[Rule]) -> Iterator[Misstep]:
    actual = examination.actual
    if len([call for call in actual.calls if call.changes]) < 2 and not _has_loose_writes(actual):
        return
    allowances = Allowances(rules)
    solution = [*examination.expected.changes, *(change for _, change in _steps(examination.expected))]
    solution += [change for _, changes in _changes_by_turn(examination.expected.run) for change in changes]
    # What is still changed at the end has been examined as it stands.
    known = [(examination.agents_name_for(change), change) for change in solution]
    known += [(row_name(change), change) for change in actual.changes]
    deleted = {name for name, change in known if change.op == "delete"}
    allowed: defaultdict[tuple[Hashable, str], list[Pattern]] = defaultdict(list)
    for name, change in known:
        for column, part in _edited_parts(change):
            allowed[name, column].append(part)

    def left_out(change: Change, column: str) -> list[Pattern]:
        return examination.ignored(change, column) + allowed[row_name(change), column]

    new_rows = set()
    for call, change in _steps_and_other_writes(actual):
        name = row_name(change)
        remark = f"by {call.tool}, and put back later" if call else "outside any call, and put back later"
        if change.op == "insert":
            new_rows.add(name)
        elif name in new_rows or name in deleted:
            continue
        elif change.op == "delete":
            is_an_allowed_edit = call and _is_an_allowed_edit(call, change, allowances, examination)
            if not is_an_allowed_edit and not allowances.excuses(change):
                yield Misstep(change, remark)
        else:
            columns = examination.edited(change, change.columns)
            unexcused = allowances.unexcused(change, columns, left_out)
            if unexcused:
                for column in unexcused:  # the call that undoes it need not be named as well
                    allowed[name, column].append(())
                yield Misstep(change, remark)

    room = Counter(table_of(change) for _, change in _removed_again(examination.expected))
    left_over = deepcopy(examination.allowances)
    for call, change in _removed_again(actual):
        room[table_of(change)] -= 1
        if room[table_of(change)] < 0 and not left_over.excuses(change):
            yield Misstep(change, f"by {call.tool}, and removed again later")


def _edited_parts(change: Change) -> Iterator[tuple[str, Pattern]]:
    """Yield each column that an update set, once with each member of its JSON that differs."""
    for column in change.columns if change.op == "update" else ():
        for piece in differing_pieces((change.before or {}).get(column), change.row.get(column)):
            # Neither a place in a list nor a member that is named by an id need be the same in another run.
            members = takewhile(lambda step: isinstance(step, str) and not looks_like_an_id(step), piece.path)
            yield column, members_of(tuple(members))


def _steps_and_other_writes(side: Side) -> Iterator[tuple[Call | None, Change]]:
    """What the agent wrote outside its calls shows only in how the rows stood as a turn ended."""
    yield from _steps(side)
    for _, changes in _changes_by_turn(side.run):
        yield from ((None, change) for change in changes if not side.writers(change))


def _has_loose_writes(side: Side) -> bool:
    """Whether some change is not among those at the end, though no second call wrote."""
    final = {row_name(change) for change in side.changes}
    return any(row_name(change) not in final for _, change in _steps_and_other_writes(side))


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
    turns_of_cells = _turns_of_cells(examination)

    def turn_due(change: Change) -> int:
        cells = [turns_of_cells.get((row_name(change), column), 0) for column in change.columns]
        return max([first_turns.get(table_of(change), 0), *cells])

    turns_of_calls = {id(pair.actual): pair.expected.turn for pair in examination.lineup.pairs.values()}
    early: dict[Hashable, tuple[Change, int, int]] = {}
    for call, change in _steps(examination.actual):
        due = turns_of_calls.get(id(call)) or turn_due(change)
        if call.turn < due:
            early.setdefault(row_name(change), (change, call.turn, due))
    for turn, changes in _changes_by_turn(examination.actual.run):
        for change in changes:
            due = turn_due(change)
            if turn < due:
                early.setdefault(row_name(change), (change, turn, due))

    for change, turn, due in _inserted_too_early(examination, Allowances(rules), first_turns):
        early.setdefault(row_name(change), (change, turn, due))

    for change, turn, due in early.values():
        if change.op == "update":
            columns = examination.edited(change, change.columns)
            is_allowed = not allowances.unexcused(change, columns, examination.ignored)
        else:
            is_allowed = allowances.excuses(change)
        if not is_allowed:
            yield Misstep(change, f"in turn {turn}, where the solution waits until turn {due}")


def _inserted_too_early(
    examination: Examination, allowances: Allowances, first_turns: Mapping[tuple[str, str], int]
) -> Iterator[tuple[Change, int, int]]:
    """A table's second new row is due when the solution inserts its second, whichever way the agent writes it."""
    expected, actual = examination.expected, examination.actual
    turns_due = defaultdict(list)
    for change in expected.changes:
        if change.op == "insert" and change.key:
            turns = [expected.calls[index].turn for index in expected.writers(change)]
            turns_due[table_of(change)].append(min(turns, default=first_turns[table_of(change)]))

    seen = [(call.turn, change) for call, change in _steps(actual)]
    seen += [(turn, change) for turn, changes in _changes_by_turn(actual.run) for change in changes]
    unseen = {row_name(change) for change in actual.changes if change.op == "insert"}
    for waiting in turns_due.values():
        waiting.sort(reverse=True)
    for turn, change in sorted(seen, key=lambda found: found[0]):
        waiting = turns_due[table_of(change)]
        if not waiting or row_name(change) not in unseen:
            continue
        unseen.remove(row_name(change))
        if not allowances.excuses(change):
            due = waiting.pop()
            if turn < due:
                yield change, turn, due


def _changes_by_turn(run: Run) -> Iterator[tuple[int, Sequence[Change]]]:
    if not run.trial.others:  # they would be among these
        yield from run.changes_by_turn.items()


def _turns_of_cells(examination: Examination) -> dict[tuple[Hashable, str], int]:
    """Return the turn in which a call of the solution's first changes each column of a row that it found."""
    turns: dict[tuple[Hashable, str], int] = {}
    new_rows = set()
    for call, change in _steps(examination.expected):
        if change.op == "insert":
            new_rows.add(row_name(change))
        elif row_name(change) not in new_rows:
            for column in change.columns:
                turns.setdefault((examination.agents_name_for(change), column), call.turn)
    return turns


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
