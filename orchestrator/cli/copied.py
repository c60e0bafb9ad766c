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
    too_large = isinstance(value, int) and abs(value) >= 1 << 63
    return value if isinstance(value, bytes) else str(value) if too_large else jsonable(value)


def query_a_copy(world: World, sql: str, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
    text = one_read(sql, "sqlite")
    with closing(sqlite3.connect(":memory:")) as copy:
        try:
            for table in world.tables():
                names = [column.name for column in table.columns] or ["value"]
                copy.execute(f"CREATE TABLE {_quoted(table.name)} ({', '.join(map(_quoted, names))})")
                rows = ([_cell(row.get(name)) for name in names] for row in world.state(table.name))
                copy.executemany(f"INSERT INTO {_quoted(table.name)} VALUES ({', '.join('?' * len(names))})", rows)
            end = time.monotonic() + limits.seconds
            copy.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            copy.set_progress_handler(lambda: time.monotonic() > end, 100)
            cursor = copy.execute(text)
            found = cursor.fetchmany(limits.rows + 1)
        except sqlite3.Error as error:
            tables = ", ".join(_quoted(table.name) for table in world.tables())
            cause = f"it ran for more than {limits.seconds:g}s" if str(error) == "interrupted" else error
            raise WorldQueryRejected(f"{cause}. This world is read as SQLite, with the tables: {tables}") from None
    if len(found) > limits.rows:
        raise WorldQueryRejected(f"the answer has more than {limits.rows:,} rows (limits.query_rows)")
    return [column[0] for column in cursor.description], found
