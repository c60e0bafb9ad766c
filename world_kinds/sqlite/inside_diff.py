"""Inside the sandbox: the rows that may differ between the live database and the baseline, attached as `base`."""

from __future__ import annotations

import sqlite3
from typing import Any

from .inside_schema import definitions, primary_key, quoted


def _rows(connection: sqlite3.Connection, sql: str) -> list[dict[str, Any]]:
    cursor = connection.execute(sql)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row)) for row in cursor]


def _unmatched(connection: sqlite3.Connection, table: str, key: list[str], here: str, there: str) -> list[Any]:
    """The rows of `here` that do not stand unchanged in the same place in `there`."""
    name = quoted(table)
    columns = [column[0] for column in connection.execute(f"SELECT * FROM {here}.{name} LIMIT 0").description]
    rowids = [alias for alias in ("_rowid_", "rowid", "oid") if alias not in map(str.lower, columns)]
    # A column's own collation would hide a change of letter case.
    ours, theirs = (", ".join(f"{side}.{quoted(column)} COLLATE BINARY" for column in columns) for side in "ab")
    for place in filter(None, (rowids[:1], [quoted(column) for column in key])):
        same_place = " AND ".join(f"a.{column} = b.{column}" for column in place)
        twin = f"SELECT 1 FROM {there}.{name} AS b WHERE {same_place} AND ({ours}) IS ({theirs})"
        try:
            return _rows(connection, f"SELECT * FROM {here}.{name} AS a WHERE NOT EXISTS ({twin})")
        except sqlite3.OperationalError as error:
            if "no such column" not in str(error):  # else it is WITHOUT ROWID
                raise
    return _rows(connection, f"SELECT * FROM {here}.{name}")


def candidates(connection: sqlite3.Connection) -> list[dict[str, Any]]:
    """For each table, rows from before and after. Those that merely moved are on both sides."""
    live, frozen = definitions(connection), definitions(connection, "base")
    tables = []
    for table in {**frozen, **live}:
        key = primary_key(connection, table, "main" if table in live else "base")
        if live.get(table) == frozen.get(table):
            before = _unmatched(connection, table, key, "base", "main")
            after = _unmatched(connection, table, key, "main", "base")
        else:
            before = _rows(connection, f"SELECT * FROM base.{quoted(table)}") if table in frozen else []
            after = _rows(connection, f"SELECT * FROM main.{quoted(table)}") if table in live else []
        if before or after:
            tables.append({"table": table, "key": key, "before": before, "after": after})
    return tables
