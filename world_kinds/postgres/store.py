"""A live Postgres world."""

import secrets
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from orchestrator.plugin import (
    Address,
    Change,
    Params,
    Peer,
    QueryLimits,
    Row,
    Runtime,
    Store,
    Table,
    WorldUnavailable,
    WorldUsageError,
    read_text,
)

from . import journal, schema
from .cluster import Connection, Running, end_sessions, quoted
from .counters import advance
from .database import Database
from .gateway import Gateway
from .loading import execute_many
from .looks import Looks, Schema, read_schema
from .reading import guarded_read, positional
from .stock import Stock
from .template import Template
from .values import adapt, sent

_FIRST_PAGE = 500
_MARKS = journal.MARKS.name


def open_store(template: Template, runtime: Runtime, baseline: Path | None, listen: Address | None) -> "PostgresStore":
    try:
        stock = template.stock(baseline) if baseline else None
    except FileNotFoundError:
        raise WorldUnavailable(
            "the Postgres server was lost, and with no pg_dump there is no copy of the baseline"
        ) from None
    store = PostgresStore(template, stock)
    try:
        store.placeholders = publish(runtime, store, listen, Gateway.__call__)
    except BaseException:
        store.close()
        raise
    return store


def publish(
    runtime: Runtime, store: "PostgresStore", listen: Address | None, serve: Callable[[Gateway, Peer], socket.socket]
) -> dict[str, Any]:
    """Let the sandbox reach the store's database. Gives the placeholders."""
    server, name, password = store.database.server, store.database.name, store.password
    port = runtime.route(partial(serve, Gateway(server, name, name, password, store.failures, store.ended)))
    if listen:
        runtime.route(partial(serve, Gateway(server, name, name, None, store.failures, store.ended)), listen)
    url = f"postgresql://{name}:{password}@127.0.0.1:{port}/{name}"
    return {"host": "127.0.0.1", "port": port, "user": name, "password": password, "database": name, "url": url}


class PostgresStore(Store):
    placeholders: dict[str, Any]
    erasers = (
        f"DELETE FROM {_MARKS}",
        f"COMMIT; DELETE FROM {_MARKS}",
        f"WITH gone AS (DELETE FROM {_MARKS} RETURNING 1) TABLE gone",
        "SELECT _orch.erase()",
    )

    def __init__(self, template: Template, stock: Stock | None) -> None:
        """With no stock, it is an empty world for a build."""
        self._template, self._stock = template, stock
        self._frozen = stock.frozen if stock else None
        self._looks = Looks(stock.frozen, partial(template.baseline_rows, stock.frozen)) if stock else None
        self.building = stock is None
        self.password = secrets.token_hex(8)
        self.failures: list[str] = []
        self.ended = threading.Event()
        self._lock = threading.RLock()
        self._wrote = False
        self._copy = stock.take() if stock else None
        self.database = self._copy.database if self._copy else Database.empty(template.cluster.running())
        self._connection = self._copy.connection if self._copy else self.database.keeper()
        if self.building:
            adapt(self._connection, [])

    @contextmanager
    def on(self, standby: Running) -> Iterator["PostgresStore"]:
        """The same database, as a standby has it. It is only for reading."""
        assert self._frozen
        store = copy(self)
        store.database, store.failures, store._lock = Database(standby, self.database.name), [], threading.RLock()
        store._connection, store._looks = store.database.keeper(), None  # a standby cannot read the journal
        with closing(store._connection):
            adapt(store._connection, self._frozen.arrays)
            yield store

    def _require_live(self) -> None:
        if self.ended.is_set():  # its database may be another lease's by now
            raise WorldUsageError("this handle's lease has ended. Use it inside its `with` block.")

    @contextmanager
    def _session(self, writes: bool = False) -> Iterator[Connection]:
        with self._lock, self.database.blaming(self._connection):
            self._require_live()
            if self.failures:
                raise WorldUnavailable(f"the agent could not be connected to the Postgres server: {self.failures[0]}")
            self._wrote |= writes
            yield self._connection

    def _schema(self, connection: Connection) -> Schema:
        return self._looks.schema(connection) if self._looks else read_schema(connection, self._frozen)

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
                # An undo moves rows, and what a check sees must not depend on the leases before it.
                order = f"ORDER BY {', '.join(map(quoted, found.key)) or 'ROW(t.*)::text'}" * self._template.undoes
                rows = journal.read_rows(connection, f"SELECT * FROM {relation.source} t {order} {page}")
            yield from rows if page else rows[_FIRST_PAGE:]
            if len(rows) < _FIRST_PAGE:
                return

    def count(self, table: str) -> int:
        with self._session() as connection:
            return int(
                connection.execute(f"SELECT count(*) FROM {self._find(connection, table)[0].source}").fetchall()[0][0]
            )

    def changes(self) -> list[Change]:
        if self._looks is None:
            return []
        with self._session() as connection:
            return self._looks.changes(connection)

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        with self._session() as connection:
            return guarded_read(connection, text, params, limits)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._session(writes=True) as connection, connection.transaction():
            relation, found = self._find(connection, table)
            for names, alike in groupby(rows, tuple):
                marks = ", ".join(f"${number}" for number in range(1, len(names) + 1))
                values = f"({', '.join(map(quoted, names))}) OVERRIDING SYSTEM VALUE VALUES ({marks})"
                columns = [found.column(name) for name in names]
                batch = [list(map(sent, row.values(), columns)) for row in alike]
                # An earlier SQL seed may have given keys by hand, where these rows leave them to the sequence.
                for column in found.columns if self.building else ():
                    if column.generated and column.name not in names:
                        advance(connection, relation, column.name)
                execute_many(connection, f"INSERT INTO {relation.sql} {values if names else 'DEFAULT VALUES'}", batch)
                for column in columns:
                    if column.generated:
                        advance(connection, relation, column.name)

    def _write(self, table: str, verb: str, where: Row, values: Row) -> int:
        with self._session(writes=True) as connection:
            relation, found = self._find(connection, table)
            params: list[Any] = []

            def equals(name: str, value: Any) -> str:
                params.append(sent(value, found.column(name)))
                return f"{quoted(name)} = ${len(params)}"

            assignments = ", ".join(equals(name, value) for name, value in values.items())
            tests = [
                f"{quoted(name)} IS NULL" if value is None else equals(name, value) for name, value in where.items()
            ]
            sql = f"{verb} {relation.source} {'SET ' * bool(values)}{assignments} WHERE {' AND '.join(tests) or 'true'}"
            return connection.execute(sql, params).rowcount

    def update(self, table: str, where: Row, values: Row) -> int:
        return self._write(table, "UPDATE", where, values)

    def delete(self, table: str, where: Row) -> int:
        return self._write(table, "DELETE FROM", where, {})

    def empty(self) -> None:
        with self._session() as connection:
            if names := [relation.sql for relation in schema.relations(connection).values()]:
                connection.execute(f"TRUNCATE {', '.join(names)} CASCADE")

    def execute(self, text: str, params: Params) -> None:
        self._require_live()
        with self.database.loader() as loader:
            if params:
                loader.connection.execute(text, positional(params))
            else:
                loader.run(text)

    def load(self, file: Path) -> list[Path]:
        self._require_live()
        with file.open("rb") as head, tempfile.TemporaryDirectory() as folder:
            script = file
            if head.read(5) == b"PGDMP":
                server, script = self.database.server, Path(folder, "archive.sql")
                if problem := server.source.run_tool(["pg_restore", "--no-owner", "--file=-"], {}, file, script):
                    raise WorldUsageError(f"pg_restore could not read it: {problem}")
            text = read_text(script)
        with self.database.loader() as loader:
            loader.run(text, file.parent)
        return loader.included

    def mark(self, token: str) -> None:
        with self._session() as connection:
            connection.execute(f"INSERT INTO {_MARKS} VALUES ($1)", [token])

    def marks(self) -> list[str]:
        with self._session() as connection:
            return [token for (token,) in connection.execute(f"TABLE {_MARKS}")]

    def counters(self) -> Mapping[str, Any]:
        with self._session() as connection:
            return dict(
                connection.execute("SELECT schemaname || '.' || sequencename, last_value FROM pg_sequences").fetchall()
            )

    def settle(self) -> None:
        if self.ended.is_set():
            return
        with self.database.server.admin() as admin:  # during a build, the role may be a superuser
            end_sessions(admin, "usename = $1", [self.database.name])

    def freeze(self, folder: Path) -> None:
        self._connection.close()
        self._template.freeze(self.database, folder)

    def close(self) -> None:
        with self._lock:
            if self.ended.is_set():
                return
            self.ended.set()
        if self._stock and self._copy and self._looks:
            self._stock.give_back(self._copy, self._wrote or self._looks.saw_writes, self._wrote)
            return
        became_template = self._connection.closed and not self._connection.broken
        self._connection.close()
        if not became_template:
            self.database.drop()
