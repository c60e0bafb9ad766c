"""Inside the sandbox: the rows that may differ between the live database and the baseline, attached as `base`."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from typing import Any

from .inside_btree import Places
from .inside_schema import definitions, primary_key, quoted, stored_key


def _rows(connection: sqlite3.Connection, sql: str, params: tuple[Any, ...] = ()) -> list[dict[str, Any]]:
    cursor = connection.execute(sql, params)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row)) for row in cursor]


def _unmatched(
    connection: sqlite3.Connection, table: str, key: list[str], here: str, there: str, places: Places | None
) -> list[Any]:
    """Return the rows of `here` that do not stand unchanged in the same place in `there`.

    If `places` is given, only the rows at those places are compared.
    """
    if places == []:
        return []
    name = quoted(table)
    columns = [column[0] for column in connection.execute(f"SELECT * FROM {here}.{name} LIMIT 0").description]
    rowids = [alias for alias in ("_rowid_", "rowid", "oid") if alias not in map(str.lower, columns)]
    # A column's own collation would hide a change of letter case.
    ours, theirs = (", ".join(f"{side}.{quoted(column)} COLLATE BINARY" for column in columns) for side in "ab")
    within = f"a.{rowids[0]} BETWEEN ? AND ?" if rowids else ""
    stored = stored_key(connection, table) if places else []
    if stored:
        within = " AND ".join(f"a.{quoted(column)} = ? COLLATE {quoted(collation)}" for column, collation in stored)
    for identity in (rowids[:1], [quoted(column) for column in key]):
        if not identity:
            continue
        same_place = " AND ".join(f"a.{column} = b.{column}" for column in identity)
        twin = f"SELECT 1 FROM {there}.{name} AS b WHERE {same_place} AND ({ours}) IS ({theirs})"
        sql = f"SELECT * FROM {here}.{name} AS a WHERE NOT EXISTS ({twin})"
        try:
            if places and within:
                return [row for place in places for row in _rows(connection, f"{sql} AND {within}", place)]
            return _rows(connection, sql)
        except sqlite3.OperationalError as error:
            if "no such column" not in str(error):  # else it is WITHOUT ROWID
                raise
    return _rows(connection, f"SELECT * FROM {here}.{name}")


def candidates(connection: sqlite3.Connection, narrowed: Mapping[str, tuple[Places, Places]]) -> list[dict[str, Any]]:
    """Return, for each table, rows from before and after. Those that merely moved are on both sides.

    A table that is not in `narrowed` is compared whole.
    """
    live, frozen = definitions(connection), definitions(connection, "base")
    tables = []
    for table in {**frozen, **live}:
        key = primary_key(connection, table, "main" if table in live else "base")
        if live.get(table) == frozen.get(table):
            old, new = narrowed.get(table, (None, None))
            before = _unmatched(connection, table, key, "base", "main", old)
            after = _unmatched(connection, table, key, "main", "base", new)
        else:
            before = _rows(connection, f"SELECT * FROM base.{quoted(table)}") if table in frozen else []
            after = _rows(connection, f"SELECT * FROM main.{quoted(table)}") if table in live else []
        if before or after:
            tables.append({"table": table, "key": key, "before": before, "after": after})
    return tables
