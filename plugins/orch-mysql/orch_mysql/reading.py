"""Runs a guarded query. This is the guard's last layer on MySQL: the engine's own enforcement.

Reading a query's text cannot prove that it changes nothing. So it runs as a user that may only read, in a read-only
transaction, which also holds within a function that writes. The connection takes one statement at a time and is used
once, so no variable or lock outlives the query.
"""

import time
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from orchestrator.plugin import Params, QueryLimits, WorldQueryRejected, WorldUsageError, one_read

from .database import Database
from .server import Session
from .values import READING, bound

_MAX_ANSWER = 100_000_000


def guarded_read(database: Database, text: str, params: Params, limits: QueryLimits) -> tuple[list[str], list[Any]]:
    return enforced_read(database, bound(one_read(text, "mysql"), params), limits)


def enforced_read(database: Database, sql: str, limits: QueryLimits) -> tuple[list[str], list[Any]]:
    """Return the column names and the rows of a query, relying on the server alone to keep it from writing."""
    too_slow = WorldQueryRejected(f"the query ran for more than {limits.seconds:g}s (limits.query_time)")
    with Session(database.server, database.reader, database.name, conv=READING) as reader:
        milliseconds = int(limits.seconds * 1000) + 1
        limit = (
            f"max_statement_time = {milliseconds / 1000}"
            if reader.is_mariadb
            else f"max_execution_time = {milliseconds}"
        )
        reader.run(f"SET {limit}")
        reader.run("SET SESSION TRANSACTION READ ONLY")
        reader.run("START TRANSACTION READ ONLY")
        end, cursor = time.monotonic() + limits.seconds, reader.connection.cursor(SSCursor)
        try:
            with reader.blaming():
                cursor.execute(sql)
                names = [column[0] for column in cursor.description or ()]
                rows = _fetched(cursor, limits.rows)
        except WorldUsageError as error:
            raise too_slow if time.monotonic() > end else WorldQueryRejected(error) from None
        except WorldQueryRejected:
            with Session(database.server) as admin, suppress(WorldUsageError):
                admin.run(f"KILL QUERY {reader.connection.thread_id()}")
            raise
        finally:
            with suppress(pymysql.Error):
                cursor.close()
    if time.monotonic() > end:  # SLEEP and BENCHMARK give an answer when they are cut short
        raise too_slow
    return names, rows


def _fetched(cursor: SSCursor, most: int) -> list[Any]:
    rows, size = [], 0
    while (row := cursor.fetchone()) is not None:
        rows.append(row)
        size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
        if len(rows) > most:
            raise WorldQueryRejected(f"the answer has more than {most:,} rows (limits.query_rows)")
        if size > _MAX_ANSWER:
            raise WorldQueryRejected(f"the answer is larger than {_MAX_ANSWER // 1_000_000} MB")
    return rows
