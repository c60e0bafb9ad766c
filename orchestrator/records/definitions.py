"""A database's schema as the rows of one table, so that a change to it is graded like any other change."""

from collections.abc import Iterable, Sequence

from .data import Change, Column, Table
from .diff import diff_rows

_COLUMNS = ("type", "table", "name", "definition")

SCHEMA = Table("_schema", tuple(Column(name, "text") for name in _COLUMNS), key=("type", "table", "name"))
"""It has a row for each table, column, index, trigger and so on. `table` is empty for what belongs to no table."""


def schema_changes(before: Iterable[Sequence[str]], after: Iterable[Sequence[str]]) -> list[Change]:
    """The changes between two lists of definitions, each of which has the four values of a row of `SCHEMA`."""
    old_rows = [dict(zip(_COLUMNS, definition, strict=True)) for definition in before]
    new_rows = [dict(zip(_COLUMNS, definition, strict=True)) for definition in after]
    return diff_rows(SCHEMA.name, SCHEMA.key, old_rows, new_rows)
