"""Reads what a service lists as a table."""

import re
from collections.abc import Sequence
from typing import Any

from orchestrator.plugin import Column, ColumnType, Row, Table

_TYPES: dict[type, ColumnType] = {bool: "boolean", int: "integer", float: "number", str: "text"}
_WRAPPERS = ("items", "data", "results", "records", "rows")


def rows_in(answer: Any, table: str) -> list[Row]:
    """From a list, an object around a list, a mapping of ids to rows, or one object that is the only row."""
    if isinstance(answer, dict):
        lists = [name for name, value in answer.items() if isinstance(value, list)]
        named = [name for name in (table, *_WRAPPERS) if name in lists]
        if named or len(lists) == len(answer) == 1:
            answer = answer[(named or lists)[0]]
        elif all(isinstance(value, dict) for value in answer.values()):
            return [{"id": key, **row} for key, row in answer.items()]
        else:
            return [answer]
    return [one if isinstance(one, dict) else {"value": one} for one in answer]


def _key(table: str, rows: Sequence[Row]) -> tuple[str, ...]:
    """`id` or the like, if it tells the rows apart."""
    stems = {re.sub(r"(?<=\w)s$", "", table), re.sub("es$", "", table), re.sub("ies$", "y", table)}
    for wanted in ("id", *(f"{stem.lower().replace('_', '')}id" for stem in sorted(stems)), "uuid", "key"):
        for name in (name for name in (rows[0] if rows else ()) if name.lower().replace("_", "") == wanted):
            if len({repr(row[name]) for row in rows if row.get(name) is not None}) == len(rows):
                return (name,)
    return ()


def table_of(name: str, rows: Sequence[Row], later: Sequence[Row] = ()) -> Table:
    """`later` rows may add columns, but the key is that of the first."""
    types: dict[str, ColumnType] = {}
    for row in (*rows, *later):
        for column, value in row.items():
            if types.get(column, "other") == "other":
                types[column] = "other" if value is None else _TYPES.get(type(value), "json")
    key = _key(name, rows or later)
    # A service numbers its own rows, so no solution can ask for a new row's id.
    counted = [column for column in key if types[column] == "integer"]
    return Table(name, tuple(Column(one, kind, generated=one in counted) for one, kind in types.items()), key)
