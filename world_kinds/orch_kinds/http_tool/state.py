"""Reads what a service lists as a table."""

import re
from collections.abc import Sequence
from typing import Any

from orchestrator.plugin import Column, ColumnType, Row, Table

_COLUMN_TYPES: dict[type, ColumnType] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    type(None): "other",
}
_WRAPPER_KEYS = ("items", "data", "results", "records", "rows")


def rows_in(answer: Any, table: str) -> list[Row]:
    """Return the rows of a list, an object around a list, a mapping of ids to rows, or an object that is one row."""
    if not isinstance(answer, dict):
        return [_as_row(item) for item in answer]
    items = _wrapped_list(answer, table)
    if items is not None:
        return [_as_row(item) for item in items]
    if all(isinstance(value, dict) for value in answer.values()):
        return [{"id": key, **row} for key, row in answer.items()]
    return [answer]


def _as_row(item: Any) -> Row:
    if isinstance(item, dict):
        return item
    return {"value": item}


def _wrapped_list(answer: dict[str, Any], table: str) -> list[Any] | None:
    """Return the list that is under the table's name, under a usual key, or under the object's only key."""
    keys = [table, *_WRAPPER_KEYS]
    if len(answer) == 1:
        keys = list(answer)
    for key in keys:
        value = answer.get(key)
        if isinstance(value, list):
            return value
    return None


def _folded(name: str) -> str:
    return name.lower().replace("_", "")


def _key_of(table: str, rows: Sequence[Row]) -> tuple[str, ...]:
    """Return the column `id` or one like it, provided that it tells the rows apart."""
    if not rows:
        return ()
    singulars = {re.sub(r"(?<=\w)s$", "", table), re.sub("es$", "", table), re.sub("ies$", "y", table)}
    own_ids = [f"{_folded(singular)}id" for singular in sorted(singulars)]
    for wanted in ("id", *own_ids, "uuid", "key"):
        for column in rows[0]:
            if _folded(column) == wanted and _is_unique(column, rows):
                return (column,)
    return ()


def _is_unique(column: str, rows: Sequence[Row]) -> bool:
    values = {repr(row[column]) for row in rows if row.get(column) is not None}
    return len(values) == len(rows)


def table_of(name: str, rows: Sequence[Row], later: Sequence[Row] = ()) -> Table:
    """Describe a table by its rows. `later` rows may add columns, but the key is that of the first."""
    types: dict[str, ColumnType] = {}
    for row in (*rows, *later):
        for column, value in row.items():
            if types.get(column, "other") == "other":
                types[column] = _COLUMN_TYPES.get(type(value), "json")
    key = _key_of(name, rows or later)
    columns = []
    for column, column_type in types.items():
        # A service numbers its own rows, so no solution can ask for a new row's id.
        generated = column in key and column_type == "integer"
        columns.append(Column(column, column_type, generated=generated))
    return Table(name, tuple(columns), key)
