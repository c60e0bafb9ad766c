"""Inside the sandbox: runs a guarded query, under SQLite's own enforcement.

A check's query must not change the world that is being graded, and reading its text cannot prove that. The connection
is opened with `mode=ro` and set to `query_only`, which protects the database's file. That still leaves ATTACH, some
pragmas and some functions, so an authorizer allows only what a read needs. SQLite has no timeout for a statement, so a
progress handler watches the clock.
"""

from __future__ import annotations

import sqlite3
import time
from typing import Any

from .inside_schema import definitions

MAX_ANSWER = 100_000_000  # bytes, roughly
_STEPS = 50  # between two looks at the clock. On a large value, one step can take a good part of a second
_RECURSIVE = 33
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer", "optimize"}
_PRAGMAS_THAT_ACT = {"optimize", "wal_checkpoint", "incremental_vacuum", "shrink_memory"}
_PRAGMAS_WITH_A_SUBJECT = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"}
_PRAGMAS_WITH_A_SUBJECT |= {"foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"}


class Rejected(Exception):
    pass


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        allowed = first in _PRAGMAS_WITH_A_SUBJECT or (second is None and first not in _PRAGMAS_THAT_ACT)
    elif action == sqlite3.SQLITE_UPDATE:
        allowed = first == "sqlite_master"  # what SQLite asks as it sets up json_each; nothing is written
    else:
        allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, _RECURSIVE)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def guarded_read(connection: sqlite3.Connection, sql: str, params: Any, seconds: float, most: int) -> list[Any]:
    definitions(connection)  # virtual tables prepare their own writes as they connect, so they connect first
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(_authorize)
    if hasattr(connection, "setlimit"):  # from Python 3.11. A huge value is then refused before it is made
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ANSWER)
    end = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > end, _STEPS)
    rows, size = [], 0
    try:
        cursor = connection.execute(sql, params)
        for row in cursor:
            rows.append(row)
            size += sum(len(value) if isinstance(value, (str, bytes)) else 8 for value in row)
            if len(rows) > most:
                raise Rejected(f"the answer has more than {most:,} rows (limits.query_rows)")
            if size > MAX_ANSWER:
                raise Rejected(f"the answer is larger than {MAX_ANSWER // 1_000_000} MB")
    except sqlite3.DatabaseError as error:
        if str(error) == "interrupted":
            raise Rejected(f"the query ran for more than {seconds:g}s (limits.query_time)") from None
        if "too big" in str(error):
            raise Rejected(f"a value is larger than {MAX_ANSWER // 1_000_000} MB") from None
        if "not authorized" in str(error) or "readonly" in str(error):
            raise Rejected(f"SQLite says that this does more than read ({error})") from None
        raise
    if cursor.description is None:
        raise Rejected("this statement is not a read")
    return [[column[0] for column in cursor.description], rows]
