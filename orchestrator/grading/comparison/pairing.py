"""Decides which of the agent's new rows stands for which of the solution's.

Their keys need not agree, so rows are paired by what they hold, by the rows that they refer to, and by the rows that
refer to them. This is only a search. Each pair is compared exactly afterwards, so a poor pairing cannot pass a trial.

The rows of the set-up are another matter. What the agent did to one must not decide which it is, or it could never
have chosen the wrong one. They are paired by what they hold.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.records.data import Change
from orchestrator.records.json_paths import Pattern, without
from orchestrator.values import exact, frozen, jsonable, parsed

from .atoms import atoms, blurred, instant, looks_like_an_id, number_in, outline
from .links import Field, Links
from .sides import Side, table_of

LeftOut = Callable[[Change, str], Sequence[Pattern]]
"""Given a row and a column: the parts of its value that are not compared."""

Search = Literal["by content", "by cause", "set-up"]

_MOST_WEIGHED = 200
_SECONDS_APART = 977  # times this far apart are sorted as different ones; no usual distance from now is a multiple


class Renaming:
    """The key that each of the solution's new rows has in the agent's run."""

    def __init__(self, links: Links) -> None:
        self.links = links
        self._keys: defaultdict[Field, dict[str, Any]] = defaultdict(dict)
        self.changed: defaultdict[str, list[tuple[Change, str, Any]]] = defaultdict(list)
        """For each key that differs, as text: the solution's row, the column, and the agent's key."""
        self.renumbered: defaultdict[tuple[int | None, int | None], list[Change]] = defaultdict(list)
        """The same rows, by the numbers in the two keys."""

    def add(self, expected: Change, actual: Change, columns: Sequence[str]) -> None:
        for column in columns:
            wanted, got = jsonable(expected.row.get(column)), jsonable(actual.row.get(column))
            self._keys[expected.world, expected.table, column][str(wanted)] = got
            # A key that is a reference is another only if the row that it refers to is.
            if wanted != got and not self.links.target(expected, column):
                self.changed[str(wanted)].append((expected, column, got))
                self.renumbered[number_in(wanted)[1], number_in(got)[1]].append(expected)

    def translated(self, change: Change, column: str) -> Any:
        """Return a value of the solution's, with each reference in it as the agent would have had to write it."""
        value = change.row.get(column)
        if not self.changed:
            return value

        def translate(leaf: Any, name: str | None) -> Any:
            target = self.links.target(change, column, name)
            if target is None or str(leaf) not in self.changed:
                return leaf
            key = self._keys[target].get(str(leaf), leaf)
            return str(key) if isinstance(leaf, str) else key

        return _with_leaves(jsonable(value), translate)


def _with_leaves(value: Any, change: Callable[[Any, str | None], Any], name: str | None = None) -> Any:
    """`change` is given each leaf with the name of its member, which is None outside JSON."""
    value = parsed(value)
    if isinstance(value, Mapping):
        return {key: _with_leaves(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_leaves(item, change, name) for item in value]
    return change(value, name)


@dataclass(eq=False)
class _Row:
    change: Change
    values: dict[str, Any] = field(default_factory=dict)
    """Its compared values, without its own key and its references."""
    refers_to: list[tuple[str, "_Row"]] = field(default_factory=list)
    referrers: list[tuple[str, "_Row"]] = field(default_factory=list)
    cause: Hashable = None
    """The tool and the arguments of the call that made it."""
    arguments: frozenset[Hashable] = frozenset()
    """Each of those arguments by itself."""
    order: tuple[Any, ...] = ()
    """Sorts rows that are otherwise alike."""
    depth: int = 0
    """0 if it refers to no new row, and otherwise one more than the deepest that it refers to."""
    family: int = 0
    """A hash of all that refers to it."""
    pair: int | None = None

    @property
    def parents(self) -> Hashable:
        return frozenset((column, row.pair) for column, row in self.refers_to)

    def content(self, see: Callable[[Any], Hashable]) -> frozenset[Hashable]:
        return frozenset((column, outline(value, see)) for column, value in self.values.items() if value is not None)


def _rows(
    side: Side, changes: Sequence[Change], links: Links, left_out: LeftOut, renaming: Renaming | None
) -> list[_Row]:
    rows = [_Row(change) for change in changes]
    by_key: dict[tuple[Field, str], _Row] = {}
    by_id: dict[str, _Row] = {}
    for row in rows:
        for column in side.own_keys(row.change):
            key = str(jsonable(row.change.row.get(column)))
            by_key[(*table_of(row.change), column), key] = row
            if looks_like_an_id(key) and not links.target(row.change, column):
                by_id[key] = row

    keys = {key for _, key in by_key}
    for row in rows:
        change = row.change
        for column, value in change.row.items():
            if renaming:  # only the set-up's rows have been renamed so far
                value = renaming.translated(change, column)
            value = without(jsonable(value), left_out(change, column))
            if column in side.own_keys(change) and not links.target(change, column):
                continue

            def take_reference(leaf: Any, name: str | None, row: _Row = row, column: str = column) -> Any:
                target = links.target(row.change, column, name)
                if target and (target, str(leaf)) in by_key:
                    row.refers_to.append((column, by_key[target, str(leaf)]))
                    return None
                if by_id:
                    row.refers_to += [(column, by_id[atom]) for atom in atoms(leaf) if atom in by_id]
                return leaf

            row.values[column] = _with_leaves(value, take_reference)
        row.refers_to = [(column, other) for column, other in row.refers_to if other is not row]
        _note_origin(side, row, keys)
    _note_relations(rows)
    return rows


def _note_origin(side: Side, row: _Row, keys: set[str]) -> None:
    writers = side.writers(row.change)
    if writers:
        call = side.calls[writers[0]]
        row.cause = call.tool, outline(jsonable(call.args), lambda atom: None if str(atom) in keys else blurred(atom))
        row.arguments = frozenset((call.tool, name, frozen(jsonable(value))) for name, value in call.args.items())
    start, _ = side.window
    times = [time - start for time in map(instant, atoms(row.values)) if time]
    row.order = [round(time / _SECONDS_APART) for time in times], writers[:1], times


def _note_relations(rows: Sequence[_Row]) -> None:
    """Rows that refer to each other in a circle keep a depth of 0."""
    for row in rows:
        for column, other in row.refers_to:
            other.referrers.append((column, row))
    unplaced = {row: len(row.refers_to) for row in rows}
    placed = [row for row in rows if not row.refers_to]
    for row in placed:  # the list grows as it is read
        for _, referrer in row.referrers:
            referrer.depth = max(referrer.depth, row.depth + 1)
            unplaced[referrer] -= 1
            if not unplaced[referrer]:
                placed.append(referrer)
    for row in reversed(placed):
        relatives = Counter((column, other.content(blurred), other.family) for column, other in row.referrers)
        row.family = hash(frozenset(relatives.items()))


_LIKENESSES: list[Callable[[_Row], Hashable]] = [
    lambda row: (row.parents, row.family, row.content(exact), row.cause),
    lambda row: (row.parents, row.family, row.content(blurred), row.cause),
    lambda row: (row.parents, row.family, row.content(exact)),
    lambda row: (row.parents, row.family, row.content(blurred)),
    lambda row: (row.parents, row.content(blurred)),
    lambda row: (row.parents, row.cause) if row.cause else row,
]
"""What two rows must share to be paired, from the most to the least."""
_IN_TURN: dict[Search, list[Callable[[_Row], Hashable]]] = {
    "by content": _LIKENESSES,
    "by cause": [*_LIKENESSES[:2], _LIKENESSES[-1], *_LIKENESSES[2:-1]],
    "set-up": [_LIKENESSES[0], _LIKENESSES[2]],
}


def pair_rows(
    sides: tuple[Side, Side],
    changes: tuple[Sequence[Change], Sequence[Change]],
    renaming: Renaming,
    left_out: LeftOut,
    search: Search,
) -> list[tuple[Change, Change]]:
    """Pair as many of the solution's `changes` with the agent's as each table allows."""
    counts = [Counter(map(table_of, some)) for some in changes]
    if all(count == 1 for some in counts for count in some.values()):
        by_table = {table_of(change): change for change in changes[1]}
        return [(change, by_table[table_of(change)]) for change in changes[0] if table_of(change) in by_table]

    wanted = _rows(sides[0], changes[0], renaming.links, left_out, renaming)
    got = _rows(sides[1], changes[1], renaming.links, left_out, None)
    levels: defaultdict[int, tuple[list[_Row], list[_Row]]] = defaultdict(lambda: ([], []))
    for index, rows in enumerate((wanted, got)):
        for row in sorted(rows, key=lambda row: row.order):
            levels[row.depth][index].append(row)

    pairs: list[tuple[Change, Change]] = []

    def join(found: Iterator[tuple[_Row, _Row]]) -> None:
        for expected, actual in found:
            expected.pair = actual.pair = len(pairs)
            pairs.append((expected.change, actual.change))

    for depth in sorted(levels):
        for likeness in _IN_TURN[search]:
            join(_alike(*levels[depth], likeness))
        join(_nearest(*levels[depth], search))
        join(_alike(*levels[depth], _LIKENESSES[4]))  # there may be more rows than are weighed
    join(_nearest(wanted, got, search))
    join(_alike(wanted, got, lambda row: None))
    return pairs


def _unpaired(rows: Sequence[_Row]) -> list[_Row]:
    return [row for row in rows if row.pair is None]


def _alike(
    wanted: Sequence[_Row], got: Sequence[_Row], likeness: Callable[[_Row], Hashable]
) -> Iterator[tuple[_Row, _Row]]:
    wanted = _unpaired(wanted)
    tables = {table_of(row.change) for row in wanted}
    waiting: defaultdict[Hashable, list[_Row]] = defaultdict(list)
    for row in reversed(_unpaired(got)):
        if table_of(row.change) in tables:
            waiting[table_of(row.change), likeness(row)].append(row)
    for row in wanted if waiting else ():
        candidates = waiting.get((table_of(row.change), likeness(row)))
        if candidates:
            yield row, candidates.pop()


def _without_times(atom: Any) -> Hashable:
    return None if instant(atom) else exact(atom)


def _nearest(wanted: Sequence[_Row], got: Sequence[_Row], search: Search) -> Iterator[tuple[_Row, _Row]]:
    """Pair the rows that differ in the fewest columns first, so that a report can name the field that is wrong."""

    def facts(rows: Sequence[_Row]) -> dict[_Row, frozenset[Hashable]]:
        found = {}
        for row in _unpaired(rows)[:_MOST_WEIGHED]:
            relations = {row.parents, row.family, frozen(jsonable(row.change.key)), ("times", *row.order[0])}
            found[row] = row.content(blurred) | row.content(_without_times) | relations
            if search != "set-up":
                found[row] |= row.arguments
        return found

    others = facts(got)
    distances = []
    for row, own in facts(wanted).items():
        for other, theirs in others.items():
            if table_of(row.change) == table_of(other.change):
                distances.append(((len(own ^ theirs), row.cause != other.cause), row, other))
    for _, row, other in sorted(distances, key=lambda found: found[0]):
        if row.pair is None and other.pair is None:
            yield row, other
