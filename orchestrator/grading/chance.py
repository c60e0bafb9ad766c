"""Finds what in a solution's changes is chance, and so cannot be asked of an agent."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import time
from typing import Any

from orchestrator.formats.names import words
from orchestrator.records.data import Change, Row
from orchestrator.values import frozen, jsonable, matches, moment, parsed

from .links import Field, Links
from .masks import DEEPEST, Chance, Masked, Masks, Pairs, bag, is_now, leaves, number_in, pairs, plain, spells_key, walk
from .offsets import fixed_offsets, seconds_of
from .run import Run

_Cells = dict[Field, list[tuple[Change, Row]]]
_CODES = (["number"], ["no"], ["reference"], ["ref"], ["code"])


def could_be_a_clock(value: Any) -> bool:
    if isinstance(value, int | float):
        return value > 2_000_000  # Julian days and Unix time
    text = str(jsonable(value))
    return isinstance(value, time) or bool(re.search(r"\d\d[-:/.]\d\d[-:/. ]|\d\d:\d\d|\d{6}", text))


def _stands_out(atom: Any) -> bool:
    """Whether a value of chance could not be taken for a steady one, as a throw of a die could.

    Nor may it be a time of day alone: the words beside that are a date, which is steady only until tomorrow.
    """
    text = str(jsonable(atom))
    if re.search(r"\d\d:\d\d", text) and not moment(text):
        return False
    return len(text) >= (6 if re.search(r"\d", text) else 16)


def _cells(run: Run, row_of: Callable[[Change], Row | None], only_changed: bool = False) -> _Cells:
    cells: _Cells = {}
    for change in run.trial.changes:
        if row := row_of(change):
            for column in change.columns if only_changed and change.op == "update" else row:
                cells.setdefault((change.world, change.table, column), []).append((change, row))
    return cells


def _found(run: Run) -> _Cells:
    return _cells(run, lambda change: change.before)


def _written(run: Run) -> _Cells:
    return _cells(run, lambda change: change.after, only_changed=True)


def _left(run: Run) -> _Cells:
    """A column with no change may have been written all the same, in the second in which the set-up wrote it."""
    return {**_cells(run, lambda change: change.after), **_written(run)}


def _passed(run: Run) -> list[Any]:
    return list(leaves([call.args for call in run.trial.calls]))


def _wrote_now(run: Run) -> Iterator[Field]:
    """A date that the solution passed in is part of the task, and so is one that a document held already."""
    passed = _passed(run)
    for place, cells in _written(run).items():
        for change, row in cells:
            held = leaves(jsonable(parsed((change.before or {}).get(place[2]))))
            if is_now(row.get(place[2]), run, [*passed, *held]):
                yield place


def _found_now(run: Run) -> Iterator[Field]:
    return (place for place, cells in _found(run).items() if any(is_now(row[place[2]], run) for _, row in cells))


def _generated(links: Links, run: Run) -> Iterator[Field]:
    """A key that the store could generate is no matter of chance if a call chose it, or if it names another row."""
    chosen: defaultdict[tuple[str, str, Hashable], set[str]] = defaultdict(set)
    for call in run.trial.calls:
        inner = {name: item for one in call.args.values() if isinstance(one, Mapping) for name, item in one.items()}
        stored = {name for change in call.changes or () for name in change.row}
        for change in call.changes or ():
            args = {**{name: inner[name] for name in change.key if name in inner}, **call.args}
            free = [
                value
                for name, value in args.items()
                if name in change.key or not (name in stored or links.is_about_another(name, change))
                if not isinstance(value, bool)
            ]
            for column, value in change.key.items():
                others = [other for name, other in change.row.items() if name != column]
                named = column in args or not any(matches(value, other) for other in others)
                if change.op == "insert" and named and any(matches(value, one) for one in free):
                    chosen[change.world, change.table, frozen(change.key)].add(column)
    unchosen: set[Field] = set()
    for change in run.trial.changes:
        table = run.shape.get((change.world, change.table))
        for found in table.columns if table and change.op == "insert" else ():
            if found.generated and found.name not in chosen[change.world, change.table, frozen(change.key)]:
                unchosen.add((change.world, change.table, found.name))
    return (place for place in unchosen if not (links.declared(place) or links.borrows_key(place)))


def _numbered(links: Links, run: Run) -> Iterator[tuple[Field, frozenset[Hashable]]]:
    """Keys that go up by one from call to call, like `T-0007` and `T-0008`, and that no argument gave."""
    keys: defaultdict[Field, list[tuple[Any, bool]]] = defaultdict(list)
    for call in run.trial.calls:
        given = {number_in(one)[1] for one in leaves(call.args)}
        for change in call.changes or ():
            if change.op == "insert" and (column := _own_number(change)):
                value = change.row[column]
                copies = sum(number_in(other)[1] == number_in(value)[1] for other in change.row.values())
                is_given = number_in(value)[1] in given and (copies == 1 or column in call.args)
                keys[change.world, change.table, column].append((value, is_given))
    for place, found in keys.items():
        around, first = number_in(found[0][0])
        if first is None or len(found) < 2 or links.declared(place) or links.borrows_key(place):
            continue
        counts = all(number_in(value) == (around, first + index) for index, (value, _) in enumerate(found))
        if counts and not all(is_given for _, is_given in found):
            yield place, frozenset(value for value, _ in found)


def _own_number(change: Change) -> str | None:
    """A list that starts empty has no key, yet its rows may have an `id`."""
    names = list(change.key) or [name for name in change.row if name == "id"]
    return names[0] if len(names) == 1 else None


def _echoes(run: Run, generated: frozenset[Field]) -> Iterator[Field]:
    """Columns that spell out their row's generated key, as `INV-0007` does."""
    passed, keyed = _passed(run), {place[:2] for place in generated}
    for place, cells in _written(run).items():
        if place[:2] in keyed and (values := [(one, row[place[2]]) for one, row in cells if row.get(place[2])]):
            is_code = words(place[2])[-1:] in _CODES or all(re.fullmatch(r"\D*0\d+\D*", str(one)) for _, one in values)
            if is_code and all(spells_key(change, one) and one not in passed for change, one in values):
                yield place


def _made(runs: Sequence[Run]) -> Iterator[tuple[tuple[str, str], Pairs]]:
    """A time is left out even if the runs agree on it: they may have been within one second."""
    tables: defaultdict[tuple[str, str], list[list[Change]]] = defaultdict(lambda: [[] for _ in runs])
    for index, run in enumerate(runs):
        for change in run.made:
            tables[change.world, change.table][index].append(change)
    for where, samples in tables.items():
        if len({bag(frozen(change.key) for change in changes) for changes in samples}) > 1:
            first, *others = ({pair for one in changes for pair in pairs(_timeless(one.row))} for changes in samples)
            yield where, frozenset(first.intersection(*others))


def _timeless(row: Row) -> Row:
    def is_day(value: Any) -> bool:
        return bool(moment(value)) and len(jsonable(value)) == 10

    return {column: value for column, value in row.items() if is_day(value) or not could_be_a_clock(value)}


def _keys(run: Run) -> set[tuple[str, str, Hashable]]:
    return {(change.world, change.table, frozen(change.key)) for change in run.trial.changes if change.op != "insert"}


def _atoms(masked: Masked, cells: _Cells, place: Field, is_clock: bool, given: Sequence[Any]) -> list[Any]:
    """All but references and the present time."""
    found = []
    for change, row in cells[place]:

        def see(name: str | None, atom: Any, change: Change = change) -> None:
            if not (masked.link(change, place[2], atom, name) or (is_clock and is_now(atom, masked.run, given))):
                found.append(atom)

        walk(row.get(place[2]), see, loosely=True)
    return found


def _differing(masks: Masks, runs: Sequence[Run], cells: Sequence[_Cells]) -> frozenset[Field]:
    """The columns that the runs disagree on, even through these masks."""
    samples = [(Masked(masks, run, runs), one) for run, one in zip(runs, cells, strict=True)]

    def views(place: Field) -> set[Hashable]:
        return {
            bag(masked.value(change, place[2], row, DEEPEST) for change, row in one[place])
            for masked, one in samples
            if place in one
        }

    return frozenset(place for place in cells[0] if len(runs) > 1 and len(views(place)) > 1)


def _chance(
    masks: Masks, runs: Sequence[Run], cells_of: Callable[[Run], _Cells], clock: frozenset[Field], given: Sequence[Any]
) -> Chance:
    cells = [cells_of(run) for run in runs]
    samples = [(Masked(masks, run), one) for run, one in zip(runs, cells, strict=True)]
    differing = _differing(masks, runs, cells)
    steady, offsets, volatile, opaque = {}, {}, set(), set()
    for place in clock | differing:
        atoms = [(one.run, _atoms(one, held, place, place in clock, given)) for one, held in samples if place in held]
        steady[place] = frozenset.intersection(*(frozenset(map(plain, found)) for _, found in atoms))
        varying = [(run, [one for one in found if plain(one) not in steady[place]]) for run, found in atoms]
        if place not in clock or any(found for _, found in varying):
            volatile.add(place)
            offsets[place] = fixed_offsets([(run, list(filter(seconds_of, found))) for run, found in varying])
        if not all(_stands_out(one) for _, found in varying for one in found):
            opaque.add(place)
    chance = Chance(clock, frozenset(volatile), steady, offsets)
    if differing:
        masks = replace(masks, written=chance, found=chance)
        opaque |= _differing(masks, runs, [{place: one[place] for place in differing & one.keys()} for one in cells])
    return replace(chance, opaque=frozenset(opaque))


def _purposes(masks: Masks, run: Run) -> Iterator[Field]:
    for change in (one for call in run.trial.calls for one in call.changes or () if one.op == "update"):
        places = [(change.world, change.table, one) for one in change.columns if not masks.ignored(change, one)]
        if all(place in masks.written.steady for place in places):
            yield from places


def find_masks(first: Run, others: Sequence[Run]) -> Masks:
    """From several runs of one solution."""
    ignore = first.ignore
    links, runs = Links(first.shape), [first, *others]
    # A computed column tells nothing that its sources do not, and one of those may be masked.
    computed = [(*where, one.name) for where, table in first.shape.items() for one in table.columns if one.computed]
    generated = frozenset(_generated(links, first))
    masks = Masks(
        links,
        ignore,
        unseen=frozenset(computed),
        generated=generated,
        echoes=frozenset(_echoes(first, generated)),
        numbered=dict(_numbered(links, first)),
        unstable_keys=frozenset(key[:2] for other in others for key in _keys(first) ^ _keys(other)),
        made=dict(_made(runs)),
    )
    masks = replace(
        masks,
        written=_chance(masks, runs, _left, frozenset(_wrote_now(first)), _passed(first)),
        found=_chance(masks, runs, _found, frozenset(_found_now(first)), ()),
    )
    return replace(masks, purposes=frozenset(_purposes(masks, first)))
