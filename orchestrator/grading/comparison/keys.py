"""Tells a key that a counter gave from one that the agent chose.

The first is the store's business: two orders are the same two orders whichever is number 1. But a column that could be
generated may as well hold a key that was looked up, as in a table of banned users, and then another key is a wrong one.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise

from orchestrator.formats.names import words
from orchestrator.records.data import Change
from orchestrator.values import jsonable

from .atoms import looks_like_an_id, number_in
from .calls import Cause, names_a_key_of
from .examining import Examination, Finding
from .links import Field, is_id
from .sides import Side, table_of

_WORDS_FOR_A_CODE = {"number", "no", "reference", "ref", "code"}


def is_own_key(examination: Examination, finding: Finding) -> bool:
    """Whether a finding is in the key of a new row, and that key is no reference to another row."""
    change, column = finding.change, finding.column
    if change.op != "insert" or column not in examination.expected.own_keys(change):
        return False
    return examination.renaming.links.target(change, column) is None


def is_plainly_generated(side: Side, change: Change, column: str) -> bool:
    """Whether the store can number a column, and its name, unlike `uid` or `member_id`, claims no other table."""
    name = words(column)
    claims_another = column.lower().endswith("id") and not names_a_key_of(name, change.table)
    return side.column(change, column).generated and not claims_another


class Counters:
    """Answers for the keys of one examination, a column at a time."""

    def __init__(self, examination: Examination, counts_in_any_order: Callable[[Field], bool]) -> None:
        self._examination = examination
        self._counts_in_any_order = counts_in_any_order
        self._are_dealt_anew: dict[Field, bool] = {}

    def gave(self, finding: Finding, cause: Cause) -> bool:
        """Whether a counter gave both the solution's key and the agent's."""
        assert finding.expected and finding.actual
        change, column = finding.expected, finding.column
        around, wanted = number_in(jsonable(change.row.get(column)))
        other_around, got = number_in(jsonable(finding.actual.row.get(column)))
        if wanted is None or got is None or around != other_around:
            return False
        is_generated = is_plainly_generated(self._examination.expected, change, column)
        if cause.is_same and is_generated:
            return True
        if not cause.is_same and _was_given(change, column, cause):
            return False

        place = (*table_of(change), column)
        if place not in self._are_dealt_anew:
            self._are_dealt_anew[place] = self._is_dealt_anew(place)
        if self._are_dealt_anew[place] and (cause.is_same or self._counts_in_any_order(place)):
            return True
        return is_generated and self._may_have_skipped(change, got - wanted)

    def _is_dealt_anew(self, place: Field) -> bool:
        """Whether the agent's rows took the numbers that the solution's did, each run in the order of its calls."""
        sides = self._examination.expected, self._examination.actual
        own, theirs = (set(_numbers(side.changes, place)) for side in sides)
        for call in sides[1].calls:
            theirs.update(_numbers(call.changes or (), place))
        is_unbroken = bool(own) and max(own) - min(own) == len(own) - 1
        return is_unbroken and own <= theirs and all(counts_up(side, place) for side in sides)

    def _may_have_skipped(self, change: Change, shift: int) -> bool:
        """A failed insert uses up a number, and a row that is deleted may give its number back."""
        sides = self._examination.expected, self._examination.actual
        if any(table_of(one) == table_of(change) for side in sides for one in side.reused_keys):
            return True
        if any(one.op == "delete" and table_of(one) == table_of(change) for one in sides[0].changes):
            return True
        tools = {sides[0].calls[index].tool for index in sides[0].writers(change)}
        attempts = [call for call in self._examination.lineup.surplus if not call.changes]
        return shift > 0 and any(call.status != "ok" or call.tool in tools for call in attempts)


def _was_given(change: Change, column: str, cause: Cause) -> bool:
    key = change.row.get(column)
    if isinstance(key, str):
        return cause.solution_gave(key)
    if any(members[-1:] == (column,) for members in (piece.path for piece in cause.pieces)):
        return True
    is_elsewhere = any(value == key for name, value in change.row.items() if name != column)
    return not is_elsewhere and any(piece.expected == key for piece in cause.pieces)


def _numbers(changes: Iterable[Change], place: Field) -> list[int]:
    keys = [change.row.get(place[2]) for change in changes if change.op == "insert" and table_of(change) == place[:2]]
    return [number for _, number in map(number_in, keys) if number is not None]


def counts_up(side: Side, place: Field) -> bool:
    """Whether each call's new keys are higher than those of the call before."""
    by_call = [numbers for numbers in (_numbers(call.changes or (), place) for call in side.calls) if numbers]
    return all(min(earlier) < min(later) or set(earlier) & set(later) for earlier, later in pairwise(by_call))


def is_made_of_a_renamed_key(examination: Examination, finding: Finding, cause: Cause) -> bool:
    """Whether a row's own key, such as `hold:7`, holds the key of another new row that its call was given."""
    piece = finding.piece
    assert piece
    if not (cause.is_same and cause.solution_gave(piece.expected) and cause.agent_gave(piece.actual)):
        return False
    renamed = examination.renaming.changed.get(str(piece.expected), ())
    return any(row is not finding.expected and str(key) == str(piece.actual) for row, _, key in renamed)


def mentions_a_renamed_key(examination: Examination, finding: Finding, cause: Cause) -> bool:
    """Whether a piece is a new row's key where no foreign key or name says so, as in "Ticket 7 is open"."""
    piece = finding.piece
    assert piece and finding.expected
    changed = examination.renaming.changed
    for wanted, got in ((piece.expected, piece.actual), piece.leaves):
        for _, _, key in changed.get(str(wanted), ()):
            if str(key) == str(got) and looks_like_an_id(wanted):
                return True

    (around, wanted), (other_around, got) = number_in(piece.expected), number_in(piece.actual)
    if wanted is None or around != other_around:
        return False
    rows = examination.renaming.renumbered.get((wanted, got), ())
    name = next((step for step in reversed(piece.path) if isinstance(step, str)), finding.column)
    if not cause.is_same:
        if _tells_of_a_row_of_its_own_call(examination, finding, rows, cause):
            return True
        spells_own_key = any(row is finding.expected for row in rows) and isinstance(piece.leaves[0], str)
        is_a_code = bool(_WORDS_FOR_A_CODE & set(words(name)[-1:])) or f"0{wanted}" in str(piece.expected)
        return spells_own_key and is_a_code and not cause.agent_gave(piece.leaves[1])
    if examination.renaming.links.target(finding.expected, finding.column, name if piece.path else None):
        return False
    # In another order, a bare number could as well be a position in a list.
    if isinstance(piece.leaves[0], str) or not examination.lineup.moved:
        return bool(rows)
    return any(is_id(name) or names_a_key_of(words(name), row.table) for row in rows)


def _tells_of_a_row_of_its_own_call(
    examination: Examination, finding: Finding, rows: Iterable[Change], cause: Cause
) -> bool:
    """Whether a sentence has the key of a row that was made with it, and the arguments that differ are other things."""
    assert finding.piece and finding.expected
    if not (finding.piece.texts and cause.has_same_tools and cause.pieces):
        return False
    numbers = {str(finding.piece.expected), str(finding.piece.actual)}
    if any(numbers & {str(piece.expected), str(piece.actual)} for piece in cause.pieces):
        return False
    own_call = examination.expected.writers(finding.expected)[:1]
    return bool(own_call) and any(examination.expected.writers(row)[:1] == own_call for row in rows)
