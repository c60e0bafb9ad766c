"""What in a solution's changes is chance, and so cannot be asked of an agent: generated keys, clocks, random ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
_Cells = dict[Field, list[tuple[Change, Any]]]
_SLACK = timedelta(seconds=2)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?")


@dataclass(frozen=True)
class Chance:
    clock: frozenset[Field] = frozenset()
    """Compared only for being set or not; in a row as it was found, for being now or not."""
    volatile: frozenset[Field] = frozenset()
    """Not compared."""
    offsets: Mapping[Field, Sequence[float]] = field(default_factory=dict)
    """Those of the volatile columns that are compared by their distance from now."""


@dataclass(frozen=True)
class Masks:
    shape: Shape
    ignore: Mapping[str, Sequence[str]]
    generated: frozenset[Field] = frozenset()
    """Not compared in inserted rows."""
    written: Chance = Chance()
    """In the values that the solution leaves."""
    found: Chance = Chance()
    """In its rows as it found them. Apart, or cancelling today's booking would mask the date of the new one."""
    unstable_keys: frozenset[tuple[str, str]] = frozenset()
    """Tables in which the set-up gives rows another key each time, so that they are known by their content."""

    def ignored(self, change: Change, column: str) -> bool:
        return names_cover(self.ignore[change.world], change.table, column)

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
        is_found = row is change.before
        chance = self.masks.found if is_found else self.masks.written
        if place in chance.clock and (not is_found or _is_now(value, self.run)):
            return None if value is None else ("a time",)
        if offsets := chance.offsets.get(place):
            offset = nearest_offset(value, self.run, offsets, self.compared)
            return by_value(value) if offset is None else ("from now", offset)
        if place in chance.volatile:
            return None
        if other := self.new_row(change, column, value):
            return "new", self.content(other, other.row, depth + 1) if depth < 3 else None
        return by_value(value)

    def offset(self, change: Change, column: str) -> float | None:
        """A value's distance from now, if that is none or one that the solution leaves in this column."""
        offsets = self.masks.written.offsets.get((change.world, change.table, column), ())
        return nearest_offset(change.row.get(column), self.run, [0.0, *offsets], self.compared)

    def is_stamp(self, change: Change, column: str) -> bool:
        """Whether any edit of the row may have set this value, as it sets a time stamp or a random version."""
        place, chance = (change.world, change.table, column), self.masks.written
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


def _is_now(value: Any, run: Run, given: Sequence[Any] = ()) -> bool:
    """By the clock, or as `${now}` has it. What lies between the two, which in a regrade may be weeks, is not now."""
    now = run.lease.scope.now
    spans = (run.started - _SLACK, run.ended + _SLACK), (now - _SLACK, now + _SLACK)
    return any(_is_between(leaf, *span, given) for leaf in leaves(value) for span in spans)


def _cells(run: Run, part: Callable[[Change], Row | None]) -> _Cells:
    cells: _Cells = {}
    for change in run.trial.changes:
        for column, value in (part(change) or {}).items():
            cells.setdefault((change.world, change.table, column), []).append((change, value))
    return cells


def _found(run: Run) -> _Cells:
    return _cells(run, lambda change: change.before)


def _written(run: Run) -> _Cells:
    def part(change: Change) -> Row | None:
        return {name: change.row.get(name) for name in change.columns} if change.op == "update" else change.after

    return _cells(run, part)


def _left(run: Run) -> _Cells:
    """A column with no change may have been written all the same, in the second in which the set-up wrote it."""
    return {**_cells(run, lambda change: change.after), **_written(run)}


def _wrote_now(run: Run) -> Iterator[Field]:
    """A date that the solution passed in is part of the task, and so is one that a document held already."""
    passed = list(leaves([call.args for call in run.trial.calls]))
    for place, cells in _written(run).items():
        for change, value in cells:
            if _is_now(value, run, [*passed, *leaves(jsonable((change.before or {}).get(place[2])))]):
                yield place


def _found_now(run: Run) -> Iterator[Field]:
    return (place for place, cells in _found(run).items() if any(_is_now(value, run) for _, value in cells))


def _generated(masks: Masks, run: Run) -> Iterator[Field]:
    """A key that the store could generate is no matter of chance if a call chose it, or if it names another row."""
    chosen: defaultdict[tuple[str, str, Hashable], set[str]] = defaultdict(set)
    for call in run.trial.calls:
        inner = {name: item for one in call.args.values() if isinstance(one, Mapping) for name, item in one.items()}
        for change in call.changes or ():
            args = {**{name: inner[name] for name in change.key if name in inner}, **call.args}
            free = [value for name, value in args.items() if name in change.key or name not in change.row]
            free = [value for value in free if not isinstance(value, bool)]
            for column, value in change.key.items():
                others = [other for name, other in change.row.items() if name != column]
                named = column in args or not any(matches(value, other) for other in others)
                if change.op == "insert" and named and any(matches(value, one) for one in free):
                    chosen[change.world, change.table, frozen(change.key)].add(column)
    unchosen: dict[Field, Change] = {}
    for change in run.trial.changes:
        table = run.shape.get((change.world, change.table))
        for found in table.columns if table and change.op == "insert" else ():
            if found.generated and found.name not in chosen[change.world, change.table, frozen(change.key)]:
                unchosen[change.world, change.table, found.name] = change
    return (place for place, change in unchosen.items() if not masks.target(change, place[2]))


def _spread(masks: Masks, run: Run, cells: _Cells) -> dict[Field, Counter[Hashable]]:
    masked = Masked(masks, run)
    return {
        place: Counter(bool(masked.new_row(change, place[2], value)) or (by_value(value),) for change, value in values)
        for place, values in cells.items()
    }


def _keys(run: Run) -> set[tuple[str, str, Hashable]]:
    return {(change.world, change.table, frozen(change.key)) for change in run.trial.changes if change.op != "insert"}


def _chance(masks: Masks, runs: Sequence[Run], cells_of: Callable[[Run], _Cells], clock: Iterator[Field]) -> Chance:
    samples = [(run, cells_of(run)) for run in runs]
    first, *others = (_spread(masks, run, cells) for run, cells in samples)
    volatile = frozenset(place for again in others for place in first if again.get(place, first[place]) != first[place])

    def offsets(place: Field) -> list[float]:
        return fixed_offsets(
            [(run, [value for _, value in cells.get(place, ()) if value is not None]) for run, cells in samples]
        )

    return Chance(frozenset(clock), volatile, {place: offsets(place) for place in volatile})


def find_masks(first: Run, others: Sequence[Run]) -> Masks:
    """From several runs of one solution."""
    ignore = {name: world.keys.ignore for name, world in first.lease.contract.file.worlds.items()}
    bare, runs = Masks(first.shape, ignore), [first, *others]
    return replace(
        bare,
        generated=frozenset(_generated(bare, first)),
        written=_chance(bare, runs, _left, _wrote_now(first)),
        found=_chance(bare, runs, _found, _found_now(first)),
        unstable_keys=frozenset(key[:2] for other in others for key in _keys(first) ^ _keys(other)),
    )
