"""A live Postgres world."""

import secrets
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from orchestrator.formats.input_files import open_input
from orchestrator.plugin import (
    Address,
    Change,
    Listener,
    Params,
    Peer,
    Row,
    Runtime,
    Store,
    WorldUnavailable,
    WorldUsageError,
    read_text,
)

from . import journal, schema
from .clock import DatabaseClock
from .cluster import Connection, RunningServer, end_sessions, quoted
from .counters import advance
from .database import Database
from .gateway import Gateway
from .loading import execute_many
from .pool import Copy, CopyPool
from .reader import Reader
from .reading import positional
from .template import Template
from .tracking import ChangeTracker, Schema
from .values import adapt, sent
from .wiretap import PostgresWiretap

_MARKS = journal.MARKS.name


def open_store(template: Template, runtime: Runtime, baseline: Path | None, listen: Address | None) -> "PostgresStore":
    try:
        pool = template.pool(baseline) if baseline else None
    except FileNotFoundError:
        raise WorldUnavailable(
            "the Postgres server was lost, and with no pg_dump there is no copy of the baseline"
        ) from None
    store = PostgresStore(template, pool, runtime)
    try:
        runtime.follow_clock(DatabaseClock(store.database.server, store.database.name).set)
        store.placeholders = publish(runtime, store, listen, Gateway.__call__)
    except BaseException:
        store.close()
        raise
    return store


def publish(
    runtime: Runtime, store: "PostgresStore", listen: Address | None, serve: Callable[[Gateway, Peer], socket.socket]
) -> dict[str, Any]:
    """Let the sandbox reach the store's database, and return the world's placeholders."""
    server, name, password = store.database.server, store.database.name, store.password
    port = runtime.route(partial(serve, Gateway(server, name, name, password, store.failures, store.ended)))
    if listen:
        runtime.route(partial(serve, Gateway(server, name, name, None, store.failures, store.ended)), listen)
    url = f"postgresql://{name}:{password}@127.0.0.1:{port}/{name}"
    return {"host": "127.0.0.1", "port": port, "user": name, "password": password, "database": name, "url": url}


class PostgresStore(Reader, Store):
    placeholders: dict[str, Any]
    erasers = (
        f"DELETE FROM {_MARKS}",
        f"COMMIT; DELETE FROM {_MARKS}",
        f"WITH gone AS (DELETE FROM {_MARKS} RETURNING 1) TABLE gone",
        "SELECT _orch.erase()",
    )

    def __init__(self, template: Template, pool: CopyPool | None, runtime: Runtime) -> None:
        """With no pool, the store is an empty world for a build."""
        self._template = template
        self._pool = pool
        self._runtime = runtime
        self.building = pool is None
        self.password = secrets.token_hex(8)
        self._wrote = False
        self._tracker: ChangeTracker | None = None
        self._copy: Copy | None = None
        if pool:
            self._copy = pool.take()
            baseline_rows = partial(template.baseline_rows, pool.frozen)
            self._tracker = ChangeTracker(pool.frozen, self._copy.first_status, baseline_rows)
            super().__init__(self._copy.database, self._copy.connection, pool.frozen, sorts=template.undoes)
        else:
            database = Database.empty(template.cluster.running())
            super().__init__(database, database.inspector(), None, sorts=template.undoes)
            adapt(self._connection, [])

    @contextmanager
    def on(self, standby: RunningServer) -> Iterator[Reader]:
        """Read the same database on a standby. The reader gives no changes, as a standby cannot read the journal."""
        assert self._frozen
        database = Database(standby, self.database.name)
        with closing(database.inspector()) as connection:
            adapt(connection, self._frozen.arrays)
            yield Reader(database, connection, self._frozen, self._sorts)

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._session() as connection:
            self._wrote = True
            yield connection

    def _schema(self, connection: Connection) -> Schema:
        return self._tracker.schema(connection) if self._tracker else super()._schema(connection)

    def listen(self, listener: Listener) -> None:
        self._runtime.wiretap(partial(PostgresWiretap, listener))

    def changes(self) -> list[Change]:
        if self._tracker is None:
            return []
        with self._session() as connection:
            return self._tracker.changes(connection)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._writing() as connection, connection.transaction():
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
        with self._writing() as connection:
            relation, found = self._find(connection, table)
            params: list[Any] = []

            def equals(name: str, value: Any) -> str:
                params.append(sent(value, found.column(name)))
                return f"{quoted(name)} = ${len(params)}"

            assignments = ", ".join(equals(name, value) for name, value in values.items())
            tests = [
                f"{quoted(name)} IS NULL" if value is None else equals(name, value) for name, value in where.items()
            ]
            if assignments:
                assignments = f"SET {assignments}"
            sql = f"{verb} {relation.source} {assignments} WHERE {' AND '.join(tests) or 'true'}"
            return connection.execute(sql, params).rowcount

    def update(self, table: str, where: Row, values: Row) -> int:
        return self._write(table, "UPDATE", where, values)

    def delete(self, table: str, where: Row) -> int:
        return self._write(table, "DELETE FROM", where, {})

    def empty(self) -> None:
        with self._session() as connection:
            names = [relation.sql for relation in schema.relations(connection).values()]
            if names:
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
        with open_input(file) as head:
            is_archive = head.read(5) == b"PGDMP"
        text = self._script_of(file) if is_archive else read_text(file)
        with self.database.loader() as loader:
            loader.run(text, file.parent)
        return loader.included

    def _script_of(self, archive: Path) -> str:
        """Return the SQL of a dump in pg_dump's custom format."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "archive")
            script = Path(folder, "archive.sql")
            with open_input(archive) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            problem = self.database.server.source.run_tool(["pg_restore", "--no-owner", "--file=-"], {}, copy, script)
            if problem:
                raise WorldUsageError(f"pg_restore could not read it: {problem}")
            return read_text(script)

    def mark(self, token: str) -> None:
        with self._session() as connection:
            connection.execute(f"INSERT INTO {_MARKS} VALUES ($1)", [token])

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
        if self._pool and self._copy and self._tracker:
            self._pool.give_back(self._copy, self._wrote or self._tracker.saw_writes, self._wrote)
            return
        became_template = self._connection.closed and not self._connection.broken
        self._connection.close()
        if not became_template:
            self.database.drop()
