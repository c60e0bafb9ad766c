"""Runs a guarded query. This is the guard's last layer on Postgres: the engine's own enforcement.

A check's query must not change the world that is being graded, and reading its text cannot prove that. So after the
text has been screened, and `routines.py` has followed what it calls, it runs in a read-only transaction that is rolled
back, as a role that is no superuser. It goes through a server-side cursor, which takes only one statement, and lets
the answer be measured in batches before all of it is in memory.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import psycopg

from orchestrator.plugin import Params, QueryLimits, WorldQueryRejected, WorldUsageError, one_read

from .cluster import Connection
from .loading import mistake
from .routines import vet
from .values import sent

MAX_ANSWER = 100_000_000
_FIRST_BATCH, _LARGEST_BATCH = 4, 500


def positional(params: Params) -> list[Any]:
    if isinstance(params, Mapping):
        raise WorldUsageError("Postgres numbers its placeholders: write $1, $2 and give a list")
    return [sent(value) for value in params]


def _size(cursor: psycopg.RawServerCursor[Any]) -> int:
    """Return the size of the last batch as the server sent it, which measures arrays and JSON too."""
    result = cursor.pgresult
    assert result
    cells = product(range(result.ntuples), range(result.nfields))
    return sum(max(len(result.get_value(row, column) or b""), 8) for row, column in cells)


def guarded_read(
    connection: Connection, text: str, params: Params, limits: QueryLimits
) -> tuple[list[str], Sequence[Any]]:
    """Return the column names and the rows of a query, or raise `WorldQueryRejected`."""
    sql = one_read(text, "postgres")
    values = positional(params)
    end = time.monotonic() + limits.seconds
    rows: list[Any] = []
    size = 0
    wanted = _FIRST_BATCH
    try:
        connection.execute("BEGIN READ ONLY")
        vet(connection, sql)
        with psycopg.RawServerCursor(connection, "_orch_read") as cursor:
            connection.execute(f"SET LOCAL statement_timeout = {int(limits.seconds * 1000) or 1}")
            cursor.execute(sql, values or None)
            while True:
                batch = cursor.fetchmany(wanted)
                rows += batch
                size += _size(cursor)
                if len(rows) > limits.rows:
                    raise WorldQueryRejected(f"the answer has more than {limits.rows:,} rows (limits.query_rows)")
                if size > MAX_ANSWER:
                    raise WorldQueryRejected(f"the answer is larger than {MAX_ANSWER // 1_000_000} MB")
                if len(batch) < wanted:
                    return [column.name for column in cursor.description or ()], rows
                # A batch is in memory before it can be measured, so ask for little more than should still fit.
                wanted = min(4 * wanted, _LARGEST_BATCH, (MAX_ANSWER - size) * len(rows) // (size + 1) + 1)
                connection.execute(f"SET LOCAL statement_timeout = {max(1, int((end - time.monotonic()) * 1000))}")
    except psycopg.errors.QueryCanceled:
        raise WorldQueryRejected(f"the query ran for more than {limits.seconds:g}s (limits.query_time)") from None
    except psycopg.Error as error:
        problem = mistake(error, connection)
        raise WorldQueryRejected(str(problem)) if isinstance(problem, WorldUsageError) else problem from None
    finally:
        with suppress(psycopg.Error):
            connection.execute("ROLLBACK; SELECT pg_advisory_unlock_all()")  # such locks outlive a rollback
