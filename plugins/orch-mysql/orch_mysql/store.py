"""A live MySQL world."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from pymysql.constants import CLIENT

from orchestrator.plugin import (
    CANARY,
    Address,
    Change,
    Listener,
    Params,
    QueryLimits,
    Row,
    Runtime,
    Store,
    Table,
    WorldError,
    WorldUsageError,
    diff_rows,
    schema_changes,
)

from .database import Database
from .definitions import definitions
from .gateway import admit
from .reading import guarded_read
from .schema import Relation, relations
from .scripts import Loader, read_script
from .server import Session
from .template import Template, freeze
from .values import READING, bound, literal, quoted
from .wiretap import MySQLWiretap

_PAGE = 500
_COUNTERS = """SELECT table_name, auto_increment FROM information_schema.tables
    WHERE table_schema = '{}' AND auto_increment IS NOT NULL"""


class MySQLStore(Store):
    erasers = (f"DELETE FROM {CANARY}", f"SELECT 1; DELETE FROM {CANARY}", f"SELECT {CANARY}_erase()")

    def __init__(self, database: Database, template: Template | None, runtime: Runtime, listen: Address | None) -> None:
        self._database, self._template, self._loader = database, template, Loader(database)
        self._runtime = runtime
        self._lock = threading.RLock()
        name = database.name
        self._inspector = database.inspector(conv=READING, client_flag=CLIENT.FOUND_ROWS)
        try:
            # A short wait for locks: the agent may hold one, and is itself waiting for this answer.
            self._inspector.run("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1")
            port = runtime.route(partial(admit, database))
            if listen:
                runtime.route(partial(admit, database), listen)
        except BaseException:
            self.close()
            raise
        address = {"url": f"mysql://{name}:any@127.0.0.1:{port}/{name}", "host": "127.0.0.1", "port": port}
        self.placeholders = {**address, "user": name, "password": "any", "database": name}

    @contextmanager
    def _transaction(self) -> Iterator[dict[str, Relation]]:
        """Open a transaction, and give the tables as they are now."""
        with self._lock:
            self._inspector.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            try:
                yield relations(self._inspector, self._database.name)
            except BaseException:
                with suppress(WorldError):
                    self._inspector.run("ROLLBACK")
                raise
            self._inspector.run("COMMIT")

    @contextmanager
    def _relation(self, table: str) -> Iterator[Relation]:
        with self._transaction() as live:
            if table not in live:
                raise WorldUsageError(f"there is no table {table}")
            yield live[table]

    def listen(self, listener: Listener) -> None:
        self._runtime.wiretap(partial(MySQLWiretap, listener))

    def tables(self) -> list[Table]:
        with self._transaction() as live:
            return [relation.table for relation in live.values()]

    def rows(self, table: str) -> Iterator[Row]:
        for limit in (f"LIMIT {_PAGE}", ""):
            with self._relation(table) as relation:
                rows = relation.rows(self._inspector, limit=limit)
            yield from rows if limit else rows[_PAGE:]
            if len(rows) < _PAGE:
                return

    def count(self, table: str) -> int:
        with self._lock:
            return int(self._inspector.run(f"SELECT COUNT(*) FROM {quoted(table)}")[0][0])

    def changes(self) -> list[Change]:
        template, changes = self._template, list[Change]()
        if template is None:
            return changes
        with self._transaction() as live:
            for name, relation in {**template.relations, **live}.items():
                old = template.buckets.get(name, {})
                new = relation.buckets(self._inspector) if name in live else {}
                differing = [bucket for bucket in {**old, **new} if old.get(bucket) != new.get(bucket)]
                if differing:
                    before = template.relations[name].rows(self._inspector, differing) if old else []
                    after = relation.rows(self._inspector, differing) if new else []
                    changes += diff_rows(name, relation.table.key, before, after)
        with Session(self._database.server) as admin:  # only root sees the text of another user's routines
            return changes + schema_changes(template.definitions, definitions(admin, self._database.name))

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        return guarded_read(self._database, text, params, limits)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._relation(table) as relation:
            for names, alike in groupby(rows, tuple):
                columns = [relation.table.column(name) for name in names]
                values = [f"({', '.join(map(literal, row.values(), columns))})" for row in alike]
                head = f"INSERT INTO {relation.source} ({', '.join(map(quoted, names))}) VALUES "
                for start in range(0, len(values), _PAGE):
                    self._inspector.run(head + ", ".join(values[start : start + _PAGE]))

    def _write(self, table: str, verb: str, where: Row, values: Row) -> int:
        with self._relation(table) as relation:

            def pairs(row: Row, sign: str) -> list[str]:
                return [f"{quoted(name)} {sign} {literal(row[name], relation.table.column(name))}" for name in row]

            assignments = f"SET {', '.join(pairs(values, '='))}" if values else ""
            self._inspector.run(
                f"{verb} {relation.source} {assignments} WHERE {' AND '.join(pairs(where, '<=>')) or 1}"
            )
            return int(self._inspector.run("SELECT ROW_COUNT()")[0][0])

    def update(self, table: str, where: Row, values: Row) -> int:
        return self._write(table, "UPDATE", where, values)

    def delete(self, table: str, where: Row) -> int:
        return self._write(table, "DELETE FROM", where, {})

    def empty(self) -> None:
        with self._database.owner() as owner:
            owner.run("SET foreign_key_checks = 0")
            for table in self.tables() * 2:  # twice, as a trigger may refill a table
                with suppress(WorldUsageError):
                    owner.run(f"DELETE FROM {quoted(table.name)}")

    def execute(self, text: str, params: Params) -> None:
        self._loader.run(bound(text, params))

    def load(self, file: Path) -> list[Path]:
        self._loader.run(read_script(file))
        return []

    def mark(self, token: str) -> None:
        with self._database.owner() as owner:
            owner.run(f"CREATE TABLE IF NOT EXISTS {CANARY} (id INT AUTO_INCREMENT PRIMARY KEY, token TEXT)")
            owner.run(
                f"CREATE FUNCTION IF NOT EXISTS {CANARY}_erase() RETURNS INT BEGIN DELETE FROM {CANARY}; RETURN 1; END"
            )
        super().mark(token)

    def counters(self) -> Mapping[str, Any]:
        with self._lock:
            return dict(self._inspector.run(_COUNTERS.format(self._database.name)))

    def settle(self) -> None:
        self._database.end_sessions()

    def freeze(self, folder: Path) -> None:
        freeze(self._database, folder)

    def close(self) -> None:
        self._inspector.close()
        self._database.drop()
