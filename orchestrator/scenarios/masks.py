"""What in a solution's changes is chance, and so cannot be asked of an agent: generated keys, clocks, random ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from orchestrator.lease.lease import Shape
from orchestrator.lease.state import names_cover
from orchestrator.plugin.catalog import words
from orchestrator.plugin.data import Change, Row
from orchestrator.plugin.values import frozen, jsonable, matches, moment, parsed

from .offsets import fixed_offsets, nearest_offset
from .play import Run

Field = tuple[str, str, str]  # world, table, column
_SLACK = timedelta(seconds=2)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?")


@dataclass(frozen=True)
class Masks:
    shape: Shape
    ignore: Mapping[str, Sequence[str]]
    generated: frozenset[Field] = frozenset()
    """Not compared in inserted rows."""
    clock: frozenset[Field] = frozenset()
    """Compared only for being set or not."""
    volatile: frozenset[Field] = frozenset()
    """Not compared."""
    unstable_keys: frozenset[tuple[str, str]] = frozenset()
    """Tables in which the set-up gives rows another key each time, so that they are known by their content."""
    offsets: Mapping[Field, Sequence[float]] = field(default_factory=dict)
    """Those of the volatile columns that are compared by their distance from now."""

    def ignored(self, change: Change, column: str) -> bool:
        return names_cover(self.ignore[change.world], change.table, column)

    def is_chance(self, change: Change, column: str) -> bool:
        place = (change.world, change.table, column)
        return place in self.volatile or place in self.clock or self.ignored(change, column)

    def target(self, change: Change, column: str) -> Field | None:
        """The key that a column refers to: as declared, or else by a name like `order_id`."""
        table = self.shape.get((change.world, change.table))
        declared = next((one.references for one in table.columns if one.name == column), None) if table else None
        if declared:
            return change.world, *declared
        name = words(column)
        for (world, other), found in self.shape.items() if name[-1:] == ["id"] else ():
            if world == change.world and other != change.table and len(found.key) == 1 and words(other) == name[:-1]:
                return world, other, found.key[0]
        return None


@dataclass
class Masked:
    """One run's changes, seen through masks. A reference to a new row stands for that row's content."""

    masks: Masks
    run: Run
    compared: Sequence[Run] = ()
    _new: dict[Field, dict[Hashable, Change]] = field(default_factory=dict)
    _targets: dict[Field, Field | None] = field(default_factory=dict)

    @property
    def changes(self) -> Sequence[Change]:
        return self.run.trial.changes

    def new_row(self, change: Change, column: str, value: Any) -> Change | None:
        place = (change.world, change.table, column)
        if place not in self._targets:
            self._targets[place] = self.masks.target(change, column)
        target = self._targets[place]
        if target is None or value is None:
            return None
        if target not in self._new:
            inserted = [one for one in self.changes if (one.world, one.table, one.op) == (*target[:2], "insert")]
            self._new[target] = {frozen(one.row.get(target[2])): one for one in inserted}
        return self._new[target].get(frozen(value))

    def value(self, change: Change, column: str, row: Row, depth: int = 0) -> Hashable:
        place, value = (change.world, change.table, column), row.get(column)
        if self.masks.ignored(change, column) or (change.op == "insert" and place in self.masks.generated):
            return None
        if place in self.masks.clock:
            return None if value is None else ("a time",)
        if row is change.row and (offsets := self.masks.offsets.get(place)):
            offset = nearest_offset(value, self.run, offsets, self.compared)
            return by_value(value) if offset is None else ("from now", offset)
        if place in self.masks.volatile:
            return None
        if other := self.new_row(change, column, value):
            return "new", self.content(other, other.row, depth + 1) if depth < 3 else None
        return by_value(value)

    def content(self, change: Change, row: Row, depth: int = 0) -> Hashable:
        values = ((column, self.value(change, column, row, depth)) for column in row)
        return frozenset(pair for pair in values if pair[1] is not None)

    def identity(self, change: Change) -> Hashable:
        """Which row it is, and what was done to it."""
        keyed = change.key and change.op != "insert" and (change.world, change.table) not in self.masks.unstable_keys
        which = frozen(change.key) if keyed else self.content(change, change.before or change.row)
        return change.world, change.table, change.op, which


def by_value(value: Any) -> Hashable:
    """Equal for 50 and 50.0, for sums that differ in their last bit, and for JSON with its keys in another order."""
    value = parsed(value)
    if isinstance(value, Mapping):
        return frozenset((key, by_value(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(by_value, value))
    if isinstance(value, float) and not value.is_integer():
        return frozen(Decimal(f"{value:.14g}"))
    return frozen(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(item)
    else:
        yield value


def _is_now(value: Any, start: datetime, end: datetime, given: list[Any]) -> bool:
    if isinstance(value, Mapping | list):
        return any(_is_now(leaf, start, end, given) for leaf in leaves(value))
    if isinstance(value, int | float | Decimal):
        scales = (1, 1e3, 1e6, 1e9)
        return any(start.timestamp() * scale <= float(value) <= end.timestamp() * scale for scale in scales)
    text = jsonable(value) if isinstance(value, date) else value
    if not isinstance(text, str):
        return False
    if text in (str(start.date()), str(end.date())):
        return text not in given  # a date that the solution passed in is part of the task
    instants = [(stamp, moment(stamp)) for stamp in _STAMP.findall(text)]
    minute = start.replace(second=0, microsecond=0)
    return any(when and (minute if len(stamp) == 16 else start) <= when <= end for stamp, when in instants)


def _clock(run: Run) -> Iterator[Field]:
    start, end = min(run.started, run.lease.scope.now) - _SLACK, run.ended + _SLACK
    given = list(leaves([call.args for call in run.trial.calls]))
    for change in run.trial.changes:
        for column in change.columns:
            if _is_now(change.row.get(column), start, end, given):
                yield change.world, change.table, column


def _generated(run: Run) -> Iterator[Field]:
    """A key that the store could generate is no matter of chance if the solution's calls chose it."""
    chosen: defaultdict[tuple[str, str, Hashable], set[str]] = defaultdict(set)
    for call in run.trial.calls:
        for change in call.changes or ():
            free = [value for name, value in call.args.items() if name in change.key or name not in change.row]
            free = [value for value in free if not isinstance(value, bool)]
            for column, value in change.key.items():
                others = [other for name, other in change.row.items() if name != column]
                named = column in call.args or not any(matches(value, other) for other in others)
                if change.op == "insert" and named and any(matches(value, one) for one in free):
                    chosen[change.world, change.table, frozen(change.key)].add(column)
    for change in run.trial.changes:
        table = run.shape.get((change.world, change.table))
        for found in table.columns if table and change.op == "insert" else ():
            if found.generated and found.name not in chosen[change.world, change.table, frozen(change.key)]:
                yield change.world, change.table, found.name


def _spread(masks: Masks, run: Run) -> dict[Field, Counter[Hashable]]:
    masked = Masked(masks, run)
    values: defaultdict[Field, Counter[Hashable]] = defaultdict(Counter)
    for change in run.trial.changes:
        for column, value in change.row.items():
            is_link = masked.new_row(change, column, value) is not None
            values[change.world, change.table, column][is_link or (by_value(value),)] += 1
    return values


def _keys(run: Run) -> set[tuple[str, str, Hashable]]:
    return {(change.world, change.table, frozen(change.key)) for change in run.trial.changes if change.op != "insert"}


def _values(run: Run, place: Field) -> list[Any]:
    rows = (change.row for change in run.trial.changes if (change.world, change.table) == place[:2])
    return [row[place[2]] for row in rows if row.get(place[2]) is not None]


def find_masks(first: Run, others: Sequence[Run]) -> Masks:
    """From several runs of one solution."""
    ignore = {name: world.keys.ignore for name, world in first.lease.contract.file.worlds.items()}
    bare = Masks(first.shape, ignore)
    spread = _spread(bare, first)
    volatile: set[Field] = set()
    unstable: set[tuple[str, str]] = set()
    for other in others:
        again = _spread(bare, other)
        volatile |= {place for place in spread if place in again and spread[place] != again[place]}
        unstable |= {(world, table) for world, table, _ in _keys(first) ^ _keys(other)}
    return Masks(
        first.shape,
        ignore,
        frozenset(_generated(first)),
        frozenset(_clock(first)),
        frozenset(volatile),
        frozenset(unstable),
        {place: fixed_offsets([(run, _values(run, place)) for run in (first, *others)]) for place in volatile},
    )
