"""Keeps rows that refer to one another connected when they are restored.

Each row is pickled by itself, so an order would come back with a copy of its customer, and a tool that charged
`order.customer` would not change the customers. So a row is saved with the places in it that hold another row.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .inside_objects import assign, fields

RowName = tuple[str, str]
"""A collection, and the digest of an item in it."""
Link = tuple[tuple[Any, ...], RowName]
"""The fields and indexes that lead from a row to another. With none, the row is itself that other one."""


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    return fields(value) or {}


def can_be_shared(value: Any) -> bool:
    """Whether it matters that two places hold this very object, and not an equal one."""
    return isinstance(value, (list, set)) or (not isinstance(value, tuple) and fields(value) is not None)


def links_of(row: Any, name: RowName, rows: dict[int, RowName]) -> list[Link]:
    """`rows` has the first name of each row, by the object's id."""
    if rows.get(id(row), name) != name:
        return [((), rows[id(row)])]
    return list(_links_within(row, (), rows, {id(row)}))


def _links_within(value: Any, path: tuple[Any, ...], rows: dict[int, RowName], seen: set[int]) -> Iterator[Link]:
    for step, part in _parts(value).items():
        if id(part) in rows:
            yield (*path, step), rows[id(part)]
        elif id(part) not in seen:
            seen.add(id(part))
            yield from _links_within(part, (*path, step), rows, seen)


def put_at(owner: Any, path: tuple[Any, ...], target: Any) -> Any:
    """Put an object at the end of a path. Return the owner, which is a new one only if it is a tuple."""
    if not path:
        return target
    step = path[0]
    part = put_at(_parts(owner)[step], path[1:], target)
    if isinstance(owner, tuple):
        values = (*owner[:step], part, *owner[step + 1 :])
        return getattr(type(owner), "_make", type(owner))(values)
    if isinstance(owner, list):
        owner[step] = part
    else:
        assign(owner, step, part)
    return owner
