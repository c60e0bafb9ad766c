"""Lets `orch query` read a world that has no SQL of its own, from a copy of its rows in SQLite."""

import json
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from orchestrator.plugin import QueryLimits, World, WorldQueryRejected, jsonable, one_read

_LONGEST_VALUE = 100 << 20


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return json.dumps(jsonable(value), ensure_ascii=False)
    if isinstance(value, bytes):
        return value
    if isinstance(value, int) and abs(value) >= 1 << 63:  # too large for SQLite's integers
        return str(value)
    return jsonable(value)


def _copy_tables(world: World, database: sqlite3.Connection) -> None:
    for table in world.tables():
        names = [column.name for column in table.columns] or ["value"]
        columns = ", ".join(_quoted(name) for name in names)
        placeholders = ", ".join("?" for _ in names)
        database.execute(f"CREATE TABLE {_quoted(table.name)} ({columns})")
        insert = f"INSERT INTO {_quoted(table.name)} VALUES ({placeholders})"
        for row in world.state(table.name):
            database.execute(insert, [_cell(row.get(name)) for name in names])


def query_a_copy(world: World, sql: str, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
    """Return the names of the answer's columns, and its rows."""
    statement = one_read(sql, "sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            _copy_tables(world, database)
            deadline = time.monotonic() + limits.seconds
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            database.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            cursor = database.execute(statement)
            rows = cursor.fetchmany(limits.rows + 1)
        except sqlite3.Error as error:
            cause = str(error)
            # An error that Python's module raises by itself has no code.
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                cause = f"it ran for more than {limits.seconds:g}s"
            tables = ", ".join(_quoted(table.name) for table in world.tables())
            raise WorldQueryRejected(f"{cause}. This world is read as SQLite, with the tables: {tables}") from None
    if len(rows) > limits.rows:
        raise WorldQueryRejected(f"the answer has more than {limits.rows:,} rows (limits.query_rows)")
    return [column[0] for column in cursor.description], rows
