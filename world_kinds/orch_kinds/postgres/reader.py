"""Reads a database through one of the inspector's connections, on the primary or on a standby."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from orchestrator.plugin import Params, QueryLimits, Row, Table, WorldUnavailable, WorldUsageError, WorldWrecked

from . import journal, schema
from .cluster import Connection, quoted
from .database import Database
from .frozen import Frozen
from .reading import guarded_read
from .tracking import Schema, read_schema

_FIRST_PAGE = 500


class Reader:
    def __init__(self, database: Database, connection: Connection, frozen: Frozen | None, sorts: bool) -> None:
        self.database = database
        self._connection = connection
        self._frozen = frozen
        self._sorts = sorts
        self.failures: list[str] = []
        self.ended = threading.Event()
        self._lock = threading.RLock()

    def _require_live(self) -> None:
        if self.ended.is_set():  # its database may be another lease's by now
            raise WorldUsageError("this handle's lease has ended. Use it inside its `with` block.")

    @contextmanager
    def _session(self) -> Iterator[Connection]:
        with self._lock, self.database.blaming(self._connection):
            self._require_live()
            if self.failures and "too many connections for database" in self.failures[0]:  # only its owner sets that
                raise WorldWrecked(f"the database's connection limit has been lowered: {self.failures[0]}")
            if self.failures:
                raise WorldUnavailable(f"the agent could not be connected to the Postgres server: {self.failures[0]}")
            yield self._connection

    def _schema(self, connection: Connection) -> Schema:
        return read_schema(connection, self._frozen)

    def _find(self, connection: Connection, name: str) -> tuple[schema.Relation, Table]:
        relations, tables = self._schema(connection)
        if name not in relations:
            raise WorldUsageError(f"there is no table {name}")
        return relations[name], tables[name]

    def tables(self) -> list[Table]:
        with self._session() as connection:
            return list(self._schema(connection)[1].values())

    def rows(self, table: str) -> Iterator[Row]:
        for page in (f"LIMIT {_FIRST_PAGE}", ""):
            with self._session() as connection:
                relation, found = self._find(connection, table)
                order = ""
                if self._sorts:  # an undo moves rows, and what a check sees must not depend on the leases before it
                    order = f"ORDER BY {', '.join(map(quoted, found.key)) or 'ROW(t.*)::text'}"
                rows = journal.read_rows(connection, f"SELECT * FROM {relation.source} t {order} {page}")
            yield from rows if page else rows[_FIRST_PAGE:]
            if len(rows) < _FIRST_PAGE:
                return

    def count(self, table: str) -> int:
        with self._session() as connection:
            return int(
                connection.execute(f"SELECT count(*) FROM {self._find(connection, table)[0].source}").fetchall()[0][0]
            )

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        with self._session() as connection:
            return guarded_read(connection, text, params, limits)

    def marks(self) -> list[str]:
        with self._session() as connection:
            return [token for (token,) in connection.execute(f"TABLE {journal.MARKS.name}")]
