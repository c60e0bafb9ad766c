"""A run's changes without what is chance in them: generated keys, clocks, random ids.

One column may hold chance and substance together, as a document with a time stamp does, or a plan whose first payment
is today. So such a column is taken apart into atoms, and those that every run of the solution has are still compared.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from orchestrator.formats.names import words
from orchestrator.lease.changes import names_cover
from orchestrator.records.data import Change, Row
from orchestrator.values import frozen, jsonable, moment, parsed

from .links import Field, Links, is_id
from .offsets import nearest_offset
from .run import Run

Pairs = frozenset[tuple[str, Hashable]]
See = Callable[[str | None, Any], Hashable]
"""Given an atom and the name of its field in JSON, which is empty for a word or a key, and None outside JSON."""
_CHANCE = ("chance",)
_SLACK = timedelta(seconds=2)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+|,\d{3}\b)?)?(?:Z|[-+]\d\d:\d\d)?")
_WORD = re.compile(rf"{_STAMP.pattern}|(?:(?!{_STAMP.pattern})\S)+")
_NUMBERED = re.compile(r"(\D*)([0-9]{1,18})(\D*)")
_EDITED = {"updated", "update", "modified", "changed", "edited", "touched", "mtime"}
DEEPEST = 3


@dataclass(frozen=True)
class Chance:
    clock: frozenset[Field] = frozenset()
    """The columns that hold the present time."""
    volatile: frozenset[Field] = frozenset()
    """Those that differ between runs in something else."""
    steady: Mapping[Field, frozenset[Hashable]] = field(default_factory=dict)
    """For each column of either sort, the atoms that are no chance. Any other only has to be there."""
    offsets: Mapping[Field, Sequence[float]] = field(default_factory=dict)
    """The distances from now of the times that move with the clock."""
    opaque: frozenset[Field] = frozenset()
    """Not compared, as the chance in them cannot be told from the rest."""


@dataclass(frozen=True)
class Masks:
    links: Links
    ignore: Mapping[str, Sequence[str]]
    unseen: frozenset[Field] = frozenset()
    """Never compared."""
    generated: frozenset[Field] = frozenset()
    """Not compared in inserted rows."""
    echoes: frozenset[Field] = frozenset()
    """Text that has its row's generated key in it."""
    numbered: Mapping[Field, frozenset[Hashable]] = field(default_factory=dict)
    """Keys that a tool counted out, and that the new rows may have in any order."""
    written: Chance = Chance()
    """In the values that the solution leaves."""
    found: Chance = Chance()
    """In its rows as it found them. Apart, or cancelling today's booking would mask the date of the new one."""
    unstable_keys: frozenset[tuple[str, str]] = frozenset()
    """Tables in which the set-up gives rows another key each time, so that they are known by their content."""
    made: Mapping[tuple[str, str], Pairs] = field(default_factory=dict)
    """For each table that the set-up adds such rows to, the columns and values by which a reference knows them."""
    purposes: frozenset[Field] = frozenset()
    """Columns of chance that are all that some call changes in a row, as when it renews a token."""

    def ignored(self, change: Change, column: str) -> bool:
        place = (change.world, change.table, column)
        return place in self.unseen or names_cover(self.ignore[change.world], change.table, column)


@dataclass
class Masked:
    """One run's changes, seen through masks. A reference to a new row stands for that row's content."""

    masks: Masks
    run: Run
    compared: Sequence[Run] = ()
    _added: dict[Field, dict[str, list[tuple[Change, bool]]]] = field(default_factory=dict)
    _contents: dict[tuple[int, int], Hashable] = field(default_factory=dict)

    @property
    def changes(self) -> Sequence[Change]:
        return self.run.trial.changes

    def referred(self, change: Change, column: str, value: Any, inner: str | None = None) -> tuple[Change | None, bool]:
        """The row that a value refers to if its key may be chance, and whether this run made it and not the set-up."""
        target = None if value is None or inner == "" else self.masks.links.target(change, column, inner)
        if target is None:
            return None, False
        if target not in self._added:
            self._added[target] = {}
            for changes, is_new in (
                (self.run.made if target[:2] in self.masks.made else (), False),
                (self.changes, True),
            ):
                for one in changes:
                    if (one.world, one.table, one.op) == (*target[:2], "insert"):
                        self._added[target].setdefault(str(one.row.get(target[2])), []).append((one, is_new))
        rows = self._added[target].get(str(value), ())
        return rows[0] if len(rows) == 1 else (None, False)  # a part of a compound key may be that of several

    def link(self, change: Change, column: str, value: Any, inner: str | None, depth: int = DEEPEST) -> Hashable:
        """What stands for a reference whose value may be chance. None for any other value."""
        other, is_new = self.referred(change, column, value, inner)
        if other is None:
            return None
        if not is_new:
            return "set up", pairs(other.row) & self.masks.made[other.world, other.table]
        if depth < DEEPEST and (id(other), depth) not in self._contents:
            self._contents[id(other), depth] = self.content(other, other.row, depth + 1)
        return "new", self._contents.get((id(other), depth))

    def refers_to_set_up(self, change: Change, column: str) -> bool:
        found = []
        walk(change.row[column], lambda name, atom: found.append(self.referred(change, column, atom, name)))
        return any(other and not is_new for other, is_new in found)

    @cached_property
    def _numbers(self) -> set[int]:
        return {
            value
            for run in self.compared
            for change in run.trial.changes
            for column, value in change.key.items()
            if change.op == "insert" and (change.world, change.table, column) in self.masks.generated
        }

    def value(self, change: Change, column: str, row: Row, depth: int = 0) -> Hashable:
        place, value = (change.world, change.table, column), row.get(column)
        is_found = row is change.before
        chance = self.masks.found if is_found else self.masks.written
        if self.masks.ignored(change, column) or place in chance.opaque:
            return None
        if change.op == "insert" and (
            place in self.masks.generated or frozen(value) in self.masks.numbered.get(place, ())
        ):
            return None
        if place in self.masks.echoes and spells_key(change, value):
            return "its key", number_in(value)[0]
        steady = chance.steady.get(place)

        def see(name: str | None, atom: Any) -> Hashable:
            if link := self.link(change, column, atom, name, depth):
                return link
            if steady is None or atom is None or atom == "":
                return plain(atom)
            if name is not None and (not name or is_id(name)) and number_in(atom)[1] in self._numbers:
                return ("a key",)
            if plain(atom) in steady:
                return plain(atom)
            if place in chance.clock and is_now(atom, self.run):
                return _CHANCE
            if (offset := nearest_offset(atom, self.run, chance.offsets.get(place, ()), self.compared)) is not None:
                return "from now", offset
            return plain(atom) if is_found and place not in chance.volatile else _CHANCE

        return walk(value, see, loosely=steady is not None)

    def offset(self, change: Change, column: str) -> float | None:
        """A value's distance from now, if that is none or one that the solution leaves in this column."""
        offsets = self.masks.written.offsets.get((change.world, change.table, column), ())
        return nearest_offset(change.row.get(column), self.run, [0.0, *offsets], self.compared)

    def is_stamp(self, change: Change, column: str) -> bool:
        """Whether any edit of the row may have set this value, as it sets a time stamp or a random version.

        A time where there was none, as in `deleted_at`, says more than that the row was edited.
        """
        if _EDITED & set(words(column)) and is_now(change.row.get(column), self.run):
            return True
        place, chance = (change.world, change.table, column), self.masks.written
        if (change.before or {}).get(column) is None and not _EDITED & set(words(column)):
            return False
        fits = not chance.offsets.get(place) or self.offset(change, column) is not None
        return place in chance.clock or (place in chance.volatile and fits)

    def content(self, change: Change, row: Row, depth: int = 0) -> Hashable:
        values = ((column, self.value(change, column, row, depth)) for column in row)
        return frozenset(pair for pair in values if pair[1] is not None)

    def identity(self, change: Change) -> Hashable:
        """Which row it is, and what was done to it."""
        keyed = change.key and change.op != "insert" and (change.world, change.table) not in self.masks.unstable_keys
        which = frozen(change.key) if keyed else self.content(change, change.before or change.row)
        return change.world, change.table, change.op, which


def bag(items: Iterable[Hashable]) -> Hashable:
    return frozenset(Counter(items).items())


def walk(value: Any, see: See, loosely: bool = False, name: str | None = None) -> Hashable:
    """A value with each atom as `see` has it.

    `loosely`, keys and words are atoms too, and items and lines have no order: with time stamps, they are a log.
    """

    def part(item: Any, name: str | None) -> Hashable:
        seen = walk(item, see, loosely, name)
        return (bool, seen) if isinstance(item, bool) else seen

    value = parsed(value)
    if isinstance(value, Mapping):
        return bag((see("", key) if loosely else key, part(item, str(key))) for key, item in value.items())
    if isinstance(value, list | tuple):
        items = tuple(part(item, name) for item in value)
        return ("list", bag(items)) if loosely else items
    if loosely and isinstance(value, str) and value and not _WORD.fullmatch(value):
        return bag(tuple(see("", word) for word in _WORD.findall(line)) for line in value.splitlines())
    return see(name, value)


def plain(atom: Any) -> Hashable:
    return frozen(Decimal(f"{atom:.14g}") if isinstance(atom, float) and not atom.is_integer() else atom)


def by_value(value: Any) -> Hashable:
    """Equal for 50 and 50.0, for sums that differ in their last bit, and for JSON with its keys in another order."""
    return walk(value, lambda _, atom: plain(atom))


def pairs(row: Row) -> Pairs:
    return frozenset((column, by_value(value)) for column, value in row.items())


def number_in(value: Any) -> tuple[tuple[str, str], int | None]:
    """The text around the one number in a value such as `T-0042`, and that number."""
    found = _NUMBERED.fullmatch(str(value)) if isinstance(value, int | str) else None
    return ((found[1], found[3]), int(found[2])) if found else (("", ""), None)


def spells_key(change: Change, value: Any) -> bool:
    return change.op == "insert" and isinstance(value, str) and number_in(value)[1] in change.key.values()


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(item)
    else:
        yield value


def _is_between(value: Any, start: datetime, end: datetime, given: Sequence[Any]) -> bool:
    if isinstance(value, int | float | Decimal):
        scales = (1, 1e3, 1e6, 1e9)
        return any(start.timestamp() * scale <= float(value) <= end.timestamp() * scale for scale in scales)
    text = jsonable(value) if isinstance(value, date) else value
    if not isinstance(text, str):
        return False
    if text in (str(start.date()), str(end.date())):
        return text not in given
    instants = [(stamp, moment(stamp)) for stamp in _STAMP.findall(text)]
    minute = start.replace(second=0, microsecond=0)
    return any(when and (minute if len(stamp) == 16 else start) <= when <= end for stamp, when in instants)


def is_now(value: Any, run: Run, given: Sequence[Any] = ()) -> bool:
    """By the clock, or as `${now}` has it. What lies between the two, which in a regrade may be weeks, is not now."""
    now = run.now
    spans = (run.started - _SLACK, run.ended + _SLACK), (now - _SLACK, now + _SLACK)
    return any(_is_between(leaf, *span, given) for leaf in leaves(parsed(value)) for span in spans)
