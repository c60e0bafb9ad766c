"""Lists every way in which an agent's changes are not a solution's, before any is explained."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from orchestrator.records.codes import MaskCode
from orchestrator.records.data import Change
from orchestrator.records.json_paths import Pattern, covers, patterns_in, without
from orchestrator.values import exact, frozen, jsonable

from .allowances import Allowances, Rule
from .atoms import atoms
from .calls import Arguments, Cause, Lineup
from .links import Links
from .pairing import Renaming, pair_rows
from .pieces import Piece, differing_pieces
from .sides import Side, row_name, table_of

Doubt = Literal["chance", "other_order", "own_wording"]
_FLOAT_ERROR = 1e-14


@dataclass(frozen=True, eq=False)
class Finding:
    """A row that only one side has, or one piece of a column in which a row differs."""

    expected: Change | None
    actual: Change | None
    column: str = ""
    piece: Piece | None = None
    is_damage: bool = False
    """Whether the agent wrote where the solution does not, as against writing something else."""
    is_beside_an_allowed_edit: bool = False
    doubt: Doubt | None = None
    advice: str = ""
    """What would settle the doubt."""

    @property
    def change(self) -> Change:
        change = self.expected or self.actual
        assert change
        return change

    @property
    def names_another_row(self) -> bool:
        """Whether both runs mention the same key, and it belongs to different new rows."""
        return self.piece is not None and exact(self.piece.expected) == exact(self.piece.actual)


@dataclass(frozen=True)
class Excuse:
    finding: Finding
    code: MaskCode


class Examination:
    def __init__(
        self,
        expected: Side,
        actual: Side,
        rules: Sequence[Rule],
        arguments: Arguments,
        by_cause_first: bool = False,
    ) -> None:
        self.expected = expected
        self.actual = actual
        self.findings: list[Finding] = []
        self.excuses: list[Excuse] = []
        """What the contract or the scenario says not to compare."""
        self.renaming = Renaming(Links(expected.run.shape))
        self._set_up_rows: dict[Hashable, Hashable] = {}
        self.allowances = Allowances(rules)
        """Its counts are spent on the rows as they ended."""

        self._pair_set_up_rows()
        pairs = self._pair_new_rows(by_cause_first) + self._pair_existing_rows()
        self.lineup = Lineup(expected, actual, self.renaming, arguments)
        self._causes: dict[tuple[int, int], Cause] = {}

        for wanted, got in pairs:
            if got.op != "delete":
                self._compare(wanted, got)
        paired = {id(change) for pair in pairs for change in pair}
        self.findings += [Finding(change, None) for change in expected.changes if id(change) not in paired]
        self._note_unexpected([change for change in actual.changes if id(change) not in paired])

    def cause(self, finding: Finding) -> Cause:
        return self._cause(finding.expected, finding.actual)

    def _cause(self, expected: Change | None, actual: Change | None) -> Cause:
        rows = id(expected), id(actual)
        if rows not in self._causes:
            self._causes[rows] = self.lineup.cause(expected, actual)
        return self._causes[rows]

    def agents_name_for(self, change: Change) -> Hashable:
        """Return the name that a row which the solution found has in the agent's run."""
        name = row_name(change)
        return self._set_up_rows.get(name, name)

    def ignored(self, change: Change, column: str) -> list[Pattern]:
        # A computed column tells nothing that its sources do not, and one of those may be excused.
        if self.expected.column(change, column).computed:
            return [()]
        return patterns_in(self.expected.run.ignore.get(change.world, ()), change.table, column)

    def _left_out(self, change: Change, column: str) -> list[Pattern]:
        return self.ignored(change, column) + self.allowances.free_parts(change, column)

    def _pair_set_up_rows(self) -> None:
        """The set-up runs anew in each lease, and may give its rows other keys or, with no key, other content."""
        runs = self.expected.run, self.actual.run
        if not runs[0].made:
            return
        with_deletes = {table_of(change) for change in self.expected.changes if change.op == "delete"}
        made = [[change for change in run.made if change.key or table_of(change) in with_deletes] for run in runs]
        shared = set(map(row_name, made[0])) & set(map(row_name, made[1]))
        own, theirs = ([change for change in some if row_name(change) not in shared] for some in made)
        named = _named_alike(own, theirs, differing_pieces(runs[0].trial.messages, runs[1].trial.messages))
        settled = {id(change) for pair in named for change in pair}
        own, theirs = ([change for change in some if id(change) not in settled] for some in (own, theirs))
        for wanted, got in named:
            self.renaming.add(wanted, got, list(wanted.key))
        others = pair_rows((self.expected, self.actual), (own, theirs), self.renaming, self.ignored, "set-up")
        for wanted, got in [*named, *others]:
            self._set_up_rows[row_name(wanted)] = row_name(got)
        for wanted, got in others:
            self.renaming.add(wanted, got, list(wanted.key))

    def _pair_new_rows(self, by_cause_first: bool) -> list[tuple[Change, Change]]:
        sides = self.expected, self.actual
        own, theirs = ([change for change in side.changes if change.op == "insert"] for side in sides)
        pairs = pair_rows(
            sides, (own, theirs), self.renaming, self._left_out, "by cause" if by_cause_first else "by content"
        )
        for wanted, got in pairs:
            self.renaming.add(wanted, got, self.expected.own_keys(wanted))
        return pairs

    def _pair_existing_rows(self) -> list[tuple[Change, Change]]:
        waiting: defaultdict[Hashable, list[Change]] = defaultdict(list)
        for change in self.expected.changes:
            if change.op != "insert":
                waiting[change.op, self.agents_name_for(change)].append(change)
        pairs = []
        for change in self.actual.changes if waiting else ():
            candidates = waiting.get((change.op, row_name(change)))
            if candidates:
                pairs.append((candidates.pop(), change))
        return pairs

    def _compare(self, expected: Change, actual: Change) -> None:
        """Compare two rows as they ended. A column that neither run wrote is as the set-up left it."""
        solutions_columns = expected.columns
        extra = [column for column in actual.columns if column not in solutions_columns]
        is_update = expected.op == "update"
        unexcused = self._unexcused(actual, extra) if is_update else extra
        has_allowed_edit = len(unexcused) < len(self.edited(actual, extra))

        for column in [*solutions_columns, *extra]:
            is_extra = is_update and column in extra
            for piece in self._pieces(expected, actual, column):
                finding = Finding(expected, actual, column, piece, is_extra, is_extra and has_allowed_edit)
                if covers(self.ignored(expected, column), piece.path):
                    if not self.expected.column(expected, column).computed:
                        self.excuses.append(Excuse(finding, "ignored"))
                elif _is_rounding(piece, (expected.before or {}).get(column)):
                    self.excuses.append(Excuse(finding, "rounding"))
                elif (is_extra and column not in unexcused) or self._may_differ(expected, column, piece):
                    self.excuses.append(Excuse(finding, "may_change"))
                else:
                    self.findings.append(finding)

    def _pieces(self, expected: Change, actual: Change, column: str) -> list[Piece]:
        wanted, got = self.renaming.translated(expected, column), actual.row.get(column)
        # The same calls may fill a log in any order. Other arguments may be what set the order, as of a route's stops.
        logs_in_any_order = exact(wanted) != exact(got) and not self._cause(expected, actual).pieces
        pieces = differing_pieces(wanted, got, logs_in_any_order)
        if not pieces and self.renaming.changed:
            for piece in differing_pieces(expected.row.get(column), got, logs_in_any_order):
                self.excuses.append(Excuse(Finding(expected, actual, column, piece), "key"))
            return self._mentions_of_another_row(expected, column)
        return pieces

    def _mentions_of_another_row(self, expected: Change, column: str) -> list[Piece]:
        """The text "Order 1 has shipped" is not the solution's if the agent's order 1 is another order."""
        if self.expected.column(expected, column).generated or self.renaming.links.target(expected, column):
            return []
        keys = self.lineup.keys_of_other_rows(expected)
        if not keys:
            return []
        mentioned = {str(atom) for atom in atoms(expected.row.get(column))}
        return [Piece((), key, key) for key in keys if key in mentioned]

    def _may_differ(self, expected: Change, column: str, piece: Piece) -> bool:
        """What may change is the agent's to fill in a new row. In an old one, the solution's own edit is still due."""
        free = [pattern for pattern in self.allowances.free_parts(expected, column) if covers([pattern], piece.path)]
        if not free or expected.before is None:
            return bool(free)
        edits = differing_pieces(expected.before.get(column), expected.row.get(column))
        return all(_counts_further(edit, piece) for edit in edits if covers(free, edit.path))

    def edited(self, change: Change, columns: Sequence[str]) -> list[str]:
        """Return the columns in which an update changed more than what is ignored, or than how a value is spelt."""
        edited = []
        for column in columns:
            ignored = self.ignored(change, column)
            before = (change.before or {}).get(column)
            for piece in differing_pieces(before, change.row.get(column)):
                if not covers(ignored, piece.path) and not _is_rounding(piece, before):
                    edited.append(column)
                    break
        return edited

    def _unexcused(self, change: Change, columns: Sequence[str]) -> list[str]:
        return self.allowances.unexcused(change, self.edited(change, columns), self.ignored)

    def _note_unexpected(self, changes: Sequence[Change]) -> None:
        rest = [change for change in changes if change.op == "update" or not self.allowances.excuses(change)]
        for change in self._with_keyless_edits(rest):
            if change.op != "update" or not self.allowances.concerns(change):
                if change.op != "update" or self.edited(change, change.columns):
                    self.findings.append(Finding(None, change, is_damage=True))
                continue
            unexcused = self._unexcused(change, change.columns)
            has_allowed_edit = len(unexcused) < len(self.edited(change, change.columns))
            for column in unexcused:
                piece = Piece((), jsonable((change.before or {}).get(column)), jsonable(change.row.get(column)))
                self.findings.append(Finding(None, change, column, piece, True, has_allowed_edit))

    def _with_keyless_edits(self, changes: Sequence[Change]) -> list[Change]:
        """With no key, an edit is a delete and an insert. If it is of what may change, make it one update again."""

        def rest(change: Change) -> Hashable:
            kept: dict[str, Any] = {}
            for column, value in change.row.items():
                patterns = self.ignored(change, column) + self.allowances.editable_parts(change, column)
                kept[column] = without(jsonable(value), patterns)
            return table_of(change), frozen({column: value for column, value in kept.items() if value is not None})

        deleted: defaultdict[Hashable, list[Change]] = defaultdict(list)
        for change in changes:
            if change.op == "delete" and not change.key:
                deleted[rest(change)].append(change)
        edits = []
        halves = set()
        for change in changes if deleted else ():
            earlier = deleted.get(rest(change)) if change.op == "insert" else None
            if earlier:
                old = earlier.pop()
                halves |= {id(old), id(change)}
                edits.append(replace(change, op="update", before=old.before))
        return [change for change in changes if id(change) not in halves] + edits


def _counts_further(edit: Piece, piece: Piece) -> bool:
    """Whether the solution adds one to a counter, such as a version, and the agent more. Nothing is missing then."""
    if edit.path != piece.path or not all(type(number) is int for number in (edit.expected, edit.actual, piece.actual)):
        return False
    return bool(edit.expected + 1 == edit.actual < piece.actual)


def _named_alike(
    own: Sequence[Change], theirs: Sequence[Change], pieces: Sequence[Piece]
) -> list[tuple[Change, Change]]:
    """Pair the set-up's rows whose keys stand in one place of the user's message. They may be alike in all else."""
    told = {str(piece.expected): str(piece.actual) for piece in pieces}
    waiting = {(table_of(change), *map(str, change.key.values())): change for change in theirs if change.key}
    pairs = []
    for change in own:
        other = waiting.pop((table_of(change), *(told.get(str(key), "") for key in change.key.values())), None)
        if other:
            pairs.append((change, other))
    return pairs


def _is_rounding(piece: Piece, before: Any) -> bool:
    """Sums that are made in another order differ in the last bits of the largest number in them."""
    numbers = piece.expected, piece.actual
    if not all(type(number) in (int, float) for number in numbers) or float not in map(type, numbers):
        return False
    if all(float(number).is_integer() for number in numbers):
        return False
    largest = max(abs(number) for number in (*numbers, before) if isinstance(number, int | float))
    return bool(abs(numbers[0] - numbers[1]) <= _FLOAT_ERROR * largest)
