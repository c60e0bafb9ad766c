"""Puts the rows of several plays in one order, so that each is laid over its own counterpart.

Rows come sorted by their values, and nothing in one play shows that a short one, such as a coupon's code, is random.
Sorted by that, each row would meet another in the next play, and its steady values would seem random too.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from orchestrator.records.json_paths import Path
from orchestrator.values import exact

from .shortening import leaves
from .steps import Step, sort_key


def align_rows(plays: Sequence[Sequence[Step]]) -> None:
    """Sort each play's rows, in place, by the fields that have the same values in all plays."""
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
    rows.sort(key=lambda row: sort_key([leaf for path, leaf in leaves(row, ()) if path not in fields]))
