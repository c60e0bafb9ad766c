"""The guard's last layer on Postgres: the engine's own enforcement."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psycopg

from orchestrator.plugin import Params, QueryLimits, WorldQueryRejected, WorldUsageError, one_read

from .cluster import Connection
from .loading import mistake
from .routines import vet
from .values import sent

MAX_ANSWER = 100_000_000
_BATCH = 500


def positional(params: Params) -> list[Any]:
    if isinstance(params, Mapping):
        raise WorldUsageError("Postgres numbers its placeholders: write $1, $2 and give a list")
    return [sent(value) for value in params]


def guarded_read(
    connection: Connection, text: str, params: Params, limits: QueryLimits
) -> tuple[list[str], Sequence[Any]]:
    """The role is no superuser. A cursor takes one statement, over the extended protocol, and nothing is committed."""
    sql, values = one_read(text, "postgres"), positional(params)
    end = time.monotonic() + limits.seconds
    rows: list[Any] = []
    size = 0
    try:
        connection.execute("BEGIN READ ONLY")
        vet(connection, sql)
        with psycopg.RawServerCursor(connection, "_orch_read") as cursor:
            connection.execute(f"SET LOCAL statement_timeout = {int(limits.seconds * 1000) or 1}")
            cursor.execute(sql, values or None)
            while True:
                rows += (batch := cursor.fetchmany(_BATCH))
                size += sum(len(value) if isinstance(value, str | bytes) else 8 for row in batch for value in row)
                if len(rows) > limits.rows:
                    raise WorldQueryRejected(f"the answer has more than {limits.rows:,} rows (limits.query_rows)")
                if size > MAX_ANSWER:
                    raise WorldQueryRejected(f"the answer is larger than {MAX_ANSWER // 1_000_000} MB")
                if len(batch) < _BATCH:
                    return [column.name for column in cursor.description or ()], rows
                connection.execute(f"SET LOCAL statement_timeout = {max(1, int((end - time.monotonic()) * 1000))}")
    except psycopg.errors.QueryCanceled:
        raise WorldQueryRejected(f"the query ran for more than {limits.seconds:g}s (limits.query_time)") from None
    except psycopg.Error as error:
        problem = mistake(error, connection)
        raise WorldQueryRejected(str(problem)) if isinstance(problem, WorldUsageError) else problem from None
    finally:
        with suppress(psycopg.Error):
            connection.execute("ROLLBACK; SELECT pg_advisory_unlock_all()")  # such locks outlive a rollback
