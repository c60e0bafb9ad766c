"""A live Postgres world."""

import secrets
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import psycopg

from orchestrator.plugin import (
    CANARY,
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
from .database import Database
from .gateway import Gateway
from .loading import execute_many
from .reading import guarded_read, positional
from .template import Frozen, Template
from .values import adapt, sent

_FIRST_PAGE = 500
_SEQUENCE_OF = """
    SELECT coalesce(pg_get_serial_sequence($1, $2), (
        SELECT d.refobjid::regclass::text FROM pg_attribute a
        JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
        JOIN pg_depend d ON d.objid = f.oid AND d.classid = 'pg_attrdef'::regclass
        JOIN pg_sequence s ON s.seqrelid = d.refobjid
        WHERE a.attrelid = $1::regclass AND a.attname = $2))
"""


def open_store(template: Template, runtime: Runtime, baseline: Path | None, listen: Address | None) -> "PostgresStore":
    try:
        frozen = template.frozen(baseline) if baseline else None
    except FileNotFoundError:
        raise WorldUnavailable(
            "the Postgres server was lost, and with no pg_dump there is no copy of the baseline"
        ) from None
    database = frozen.clone() if frozen else Database.empty(template.cluster.running())
    store = PostgresStore(template, frozen, database)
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
    port = runtime.route(partial(serve, Gateway(server, name, name, password, store.failures)))
    if listen:
        runtime.route(partial(serve, Gateway(server, name, name, None, store.failures)), listen)
    url = f"postgresql://{name}:{password}@127.0.0.1:{port}/{name}"
    return {"host": "127.0.0.1", "port": port, "user": name, "password": password, "database": name, "url": url}


class PostgresStore(Store):
    placeholders: dict[str, Any]
    erasers = (
        f"DELETE FROM public.{CANARY}",
        f"COMMIT; DELETE FROM public.{CANARY}",
        f"WITH gone AS (DELETE FROM public.{CANARY} RETURNING 1) TABLE gone",
        f"SELECT public.{CANARY}_erase()",
    )

    def __init__(self, template: Template, frozen: Frozen | None, database: Database) -> None:
        self._template, self._frozen, self.database = template, frozen, database
        self.building = frozen is None
        self.password = secrets.token_hex(8)
        self.failures: list[str] = []
        self._lock = threading.RLock()
        # Opened now and never again: if the server restarts during the lease, its journal cannot be trusted.
        self._connection = database.keeper()
        with self._session() as connection:
            adapt(connection, frozen.arrays if frozen else [])

    @contextmanager
    def on(self, standby: Running) -> Iterator["PostgresStore"]:
        """The same database, as a standby has it."""
        store = PostgresStore(self._template, self._frozen, Database(standby, self.database.name))
        with closing(store._connection):
            yield store

    @contextmanager
    def _session(self, where: str = "") -> Iterator[Connection]:
        with self._lock, self.database.blaming(self._connection, where):
            if self.failures:
                raise WorldUnavailable(f"the agent could not be connected to the Postgres server: {self.failures[0]}")
            yield self._connection

    def _schema(self, connection: Connection) -> tuple[dict[str, schema.Relation], dict[str, Table]]:
        live = schema.relations(connection)
        if self._frozen and live == self._frozen.relations:
            return live, self._frozen.tables
        adapt(connection)
        return live, schema.describe(connection, live)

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
                rows = journal.read_rows(connection, f"SELECT * FROM {self._find(connection, table)[0].source} {page}")
            yield from rows if page else rows[_FIRST_PAGE:]
            if len(rows) < _FIRST_PAGE:
                return

    def count(self, table: str) -> int:
        with self._session() as connection:
            return int(
                connection.execute(f"SELECT count(*) FROM {self._find(connection, table)[0].source}").fetchall()[0][0]
            )

    def changes(self) -> list[Change]:
        frozen = self._frozen
        if frozen is None:
            return []
        with self._session() as connection, connection.transaction():
            # A short wait for locks: the agent may hold one, and is itself waiting for this answer.
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '200ms'")
            live, tables = self._schema(connection)

            def baseline_rows(table: str) -> list[Row]:
                return self._template.baseline_rows(frozen, table)

            return list(journal.changes(connection, frozen.relations, live, {**frozen.tables, **tables}, baseline_rows))

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        with self._session() as connection:
            return guarded_read(connection, text, params, limits)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._session() as connection, connection.transaction():
            relation, found = self._find(connection, table)
            for names, alike in groupby(rows, tuple):
                marks = ", ".join(f"${number}" for number in range(1, len(names) + 1))
                values = f"({', '.join(map(quoted, names))}) OVERRIDING SYSTEM VALUE VALUES ({marks})"
                columns = [found.column(name) for name in names]
                batch = [list(map(sent, row.values(), columns)) for row in alike]
                execute_many(connection, f"INSERT INTO {relation.sql} {values if names else 'DEFAULT VALUES'}", batch)
                for column in columns:
                    if column.generated:
                        _advance(connection, relation, column.name)

    def _write(self, table: str, verb: str, where: Row, values: Row) -> int:
        with self._session() as connection:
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
        with self.database.loader() as loader:
            if params:
                loader.connection.execute(text, positional(params))
            else:
                loader.run(text)

    def load(self, file: Path) -> list[Path]:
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
            connection.execute(
                f"CREATE TABLE IF NOT EXISTS public.{CANARY} (id serial PRIMARY KEY, token text);"
                f"CREATE OR REPLACE FUNCTION public.{CANARY}_erase() RETURNS void LANGUAGE sql "
                f"AS 'DELETE FROM public.{CANARY}'"
            )
        super().mark(token)

    def counters(self) -> Mapping[str, Any]:
        with self._session() as connection:
            return dict(
                connection.execute("SELECT schemaname || '.' || sequencename, last_value FROM pg_sequences").fetchall()
            )

    def settle(self) -> None:
        with self.database.server.admin() as admin:  # during a build, the role may be a superuser
            end_sessions(admin, "usename = $1", [self.database.name])

    def freeze(self, folder: Path) -> None:
        self._connection.close()
        self._template.freeze(self.database, folder)

    def close(self) -> None:
        became_template = self._connection.closed and not self._connection.broken
        self._connection.close()
        if not became_template:
            self.database.drop()


def _advance(connection: Connection, relation: schema.Relation, column: str) -> None:
    """Move a sequence past keys that were given by hand, so that the agent's next insert does not collide."""
    with suppress(psycopg.errors.NumericValueOutOfRange), connection.transaction():
        (sequence,) = connection.execute(_SEQUENCE_OF, [relation.sql, column]).fetchall()[0]
        if sequence:
            connection.execute(
                f"SELECT setval($1, highest) FROM (SELECT max({quoted(column)}) FROM {relation.sql}) "
                f"AS keys (highest), {sequence} WHERE highest >= last_value",
                [sequence],
            )
