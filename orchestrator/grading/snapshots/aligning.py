"""Puts the rows of several plays in one order, so that each is laid over its own counterpart.

Rows come sorted by their values, and nothing in one play shows that a short one, such as a coupon's code, is random.
Sorted by that, each row would meet another in the next play, and its steady values would seem random too.
The same goes for a list in a result whose order is chance, as with `ORDER BY id` where the ids are random.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from orchestrator.records.json_paths import Path
from orchestrator.values import exact

from .shortening import leaves
from .steps import Step, sort_key

ANY_ORDER = "<in any order>"


def align(plays: Sequence[Sequence[Step]]) -> None:
    """Sort, in place, what is in another order in each play."""
    _align_rows(plays)
    for steps in zip(*plays, strict=False):
        _align_member(steps, "result")


def _align_member(owners: Sequence[Any], name: str | int) -> None:
    """`owners` are one object or list, as each play has it."""
    if any(isinstance(owner, dict) and name not in owner for owner in owners):
        return
    values = [owner[name] for owner in owners]
    if all(isinstance(value, dict) for value in values):
        for member in values[0]:
            _align_member(values, member)
    elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        if _sort_if_shuffled(values):
            for owner in owners:
                owner[name] = {ANY_ORDER: owner[name]}
        for index in range(len(values[0])):
            _align_member(values, index)


def _sort_if_shuffled(lists: Sequence[list[Any]]) -> bool:
    """Return whether the lists had the same items in different orders."""
    if all(items == lists[0] for items in lists):
        return False
    varying = _varying_fields(lists)
    first, *others = ([exact(_steady_values(item, varying)) for item in items] for items in lists)
    if all(other == first for other in others) or any(Counter(other) != Counter(first) for other in others):
        return False
    for items in lists:
        _sort_without(items, varying)
    return True


def _align_rows(plays: Sequence[Sequence[Step]]) -> None:
    """Sort each play's rows by the fields that have the same values in all plays."""
    counterparts: defaultdict[Hashable, list[list[Any]]] = defaultdict(list)
    for steps in plays:
        for index, step in enumerate(steps):
            for table, by_verb in step.get("changes", {}).items():
                for verb, rows in by_verb.items():
                    counterparts[index, table, verb].append(rows)
    for lists in counterparts.values():
        varying = _varying_fields(lists)
        if varying:
            for rows in lists:
                _sort_without(rows, varying)


def _varying_fields(lists: Sequence[list[Any]]) -> set[Path]:
    first, *others = map(_values_by_field, lists)
    varying: set[Path] = set()
    for other in others:
        varying.update(path for path in {*first, *other} if first.get(path) != other.get(path))
    return varying


def _values_by_field(rows: list[Any]) -> dict[Path, Counter[Hashable]]:
    values: defaultdict[Path, Counter[Hashable]] = defaultdict(Counter)
    for row in rows:
        for path, leaf in leaves(row, ()):
            values[path][exact(leaf)] += 1
    return values


def _sort_without(rows: list[Any], fields: set[Path]) -> None:
    rows.sort(key=lambda row: sort_key(_steady_values(row, fields)))


def _steady_values(row: Any, varying: set[Path]) -> list[Any]:
    return [leaf for path, leaf in leaves(row, ()) if path not in varying]
