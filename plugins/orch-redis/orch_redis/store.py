"""A live Redis world."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.plugin import (
    CANARY,
    Change,
    Listener,
    Params,
    QueryLimits,
    Row,
    Runtime,
    Store,
    Table,
    WorldUsageError,
    diff_rows,
    matches,
    read_text,
    schema_changes,
    show,
)

from .commands import guarded_read, parse
from .definitions import definitions
from .gateway import admit
from .keyspace import Entry, Keyspace, Name
from .options import RedisOptions
from .published import Published
from .server import ADMIN, AGENT, Command, RunningServer, Session
from .tables import (
    EXPIRY,
    PUBLISHED,
    Layout,
    adding,
    changes_of,
    decoded,
    encoded,
    expiring,
    fields_of,
    removing,
    rows_of,
)
from .wiretap import RedisWiretap


class RedisStore(Store):
    erasers = (f"DEL {CANARY}", f"SPOP {CANARY}", "FLUSHALL", f"EVAL \"return redis.call('DEL', '{CANARY}')\" 0")

    def __init__(self, server: RunningServer, options: RedisOptions, runtime: Runtime, baseline: Path | None) -> None:
        self._server, self._admin = server, Session(server, ADMIN)
        self._keyspace, self._layout = Keyspace(self._admin), Layout(options.tables)
        self._runtime = runtime
        self._lock = threading.RLock()
        self._grouped: tuple[object, dict[str, dict[Name, Entry]]] = (None, {})
        runtime.follow_clock(self._set_clock)
        if baseline:
            self._keyspace.restore(baseline)
        self._baseline = self._groups()
        self._definitions = definitions(self._admin, self._baseline)
        self._published = Published(server)
        port = runtime.route(partial(admit, server))
        if options.listen:
            runtime.route(partial(admit, server), options.listen)
        address = {"url": f"redis://127.0.0.1:{port}/0", "host": "127.0.0.1", "port": port}
        self.placeholders = {**address, "user": AGENT, "password": "any", "database": 0}

    def _set_clock(self, offset: timedelta) -> None:
        with self._lock:
            self._keyspace.set_clock(offset)
            self._server.process.set_clock(offset)

    def _groups(self) -> dict[str, dict[Name, Entry]]:
        with self._lock:
            entries = self._keyspace.read()
            if entries is not self._grouped[0]:
                self._grouped = entries, self._layout.group(entries)
            return self._grouped[1]

    def _write(self, table: str, commands: Sequence[Command]) -> None:
        with self._lock:
            self._admin.run_all([["SELECT", self._layout.databases[table]], *commands])

    def listen(self, listener: Listener) -> None:
        self._runtime.wiretap(partial(RedisWiretap, listener))

    def tables(self) -> list[Table]:
        with self._lock:
            self._groups()
            return [*self._layout.tables(), PUBLISHED]

    def rows(self, table: str) -> list[Row]:
        if table == PUBLISHED.name:
            with self._lock:
                return self._published.rows()
        return [row for name, entry in self._groups().get(table, {}).items() for row in rows_of(name, entry)]

    def changes(self) -> list[Change]:
        now, changes = self._groups(), list[Change]()
        for table in {**self._baseline, **now}:
            before, after = self._baseline.get(table, {}), now.get(table, {})
            for name in {**before, **after}:
                if before.get(name) != after.get(name):
                    changes += changes_of(table, name, before.get(name), after.get(name))
        with self._lock:
            changes += diff_rows(PUBLISHED.name, (), [], self._published.rows())
            return changes + schema_changes(self._definitions, definitions(self._admin, now))

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if table == PUBLISHED.name:
            with self._lock:
                self._published.insert(rows)
            return
        present, commands = self._groups().get(table, {}), []
        for row in rows:
            name = self._layout.databases[table], encoded(row.get("key"))
            if row.get("key") is None or self._layout.table_of(name) != table:
                raise WorldUsageError(f"a row of {table} needs a whole `key` of that table, not {show(row.get('key'))}")
            kind = present[name].type if name in present else self._layout.type_for(table, row)
            if name in present and kind in ("string", "hash"):
                raise WorldUsageError(f"{table} already has the key {show(row['key'])}")
            commands.append(adding(kind, name[1], row))
            commands += expiring(name[1], row)
        self._write(table, commands)

    def _find(self, table: str, where: Row) -> list[tuple[Name, Entry, int, Row]]:
        return [
            (name, entry, index, row)
            for name, entry in self._groups().get(table, {}).items()
            for index, row in enumerate(rows_of(name, entry))
            if all(matches(value, row.get(column)) for column, value in where.items())
        ]

    def delete(self, table: str, where: Row) -> int:
        with self._lock:
            if table == PUBLISHED.name:
                return self._published.delete(where)
            found = self._find(table, where)
            if found:
                self._write(table, [removing(entry.type, name[1], row) for name, entry, _, row in found])
                self._keyspace.forget({name for name, *_ in found})
            return len(found)

    def update(self, table: str, where: Row, values: Row) -> int:
        """Update rows in place, so that a key keeps its time to live and a list its order."""
        if table == PUBLISHED.name:
            return super().update(table, where, values)
        found, commands = self._find(table, where), list[Command]()
        for (_, key), entry, index, row in found:
            new = {**row, **values}
            edited = {name for name in values if values[name] != row.get(name)} - set(EXPIRY)
            editable = {"string": {"value"}, "list": {"value"}, "zset": {"score"}, "hash": edited - {"key"}}
            fixed = edited - editable.get(entry.type, set())
            if fixed:
                raise WorldUsageError(f"{min(fixed)} of a {entry.type} cannot be changed; drop the row and put another")
            if entry.type == "hash":
                commands += [
                    ["HDEL", key, field] if value is None else ["HSET", key, field, encoded(value)]
                    for field, value in fields_of(values).items()
                ]
            elif edited and entry.type == "list":
                commands.append(["LSET", key, index, encoded(new["value"])])
            elif edited and entry.type == "string":
                commands.append([*adding(entry.type, key, new), "KEEPTTL"])
            elif edited:
                commands.append(adding(entry.type, key, new))
            if "expires" in values and not values["expires"]:
                commands.append(["PERSIST", key])
            commands += expiring(key, values)
        self._write(table, commands)
        return len(found)

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        return guarded_read(self._server, text, params, limits)

    def _run(self, commands: list[tuple[int, list[bytes]]]) -> None:
        with closing(Session(self._server, AGENT)) as session:
            for line, words in commands:
                try:
                    reply = session.run(*words)
                except WorldUsageError as error:
                    raise WorldUsageError(f"line {line}: {error}") from None
                for failure in reply if isinstance(reply, list) else ():  # EXEC gives its errors as values
                    if isinstance(failure, Exception):
                        raise WorldUsageError(f"line {line}: {failure}")

    def execute(self, text: str, params: Params) -> None:
        self._run(parse(text, params))

    def load(self, file: Path) -> list[Path]:
        self._run(parse(read_text(file), file=True))
        return []

    def empty(self) -> None:
        with self._lock:
            self._admin.run("FLUSHALL")
            self._published.delete({})
            self._keyspace.forget(set(self._keyspace.read()))

    def mark(self, token: str) -> None:
        self.execute(f"SADD {CANARY} ?", [token])

    def marks(self) -> list[str]:
        return [row["member"] for row in self.rows(CANARY)]

    def counters(self) -> Mapping[str, Any]:
        """Return the last id of each stream. What INCR counts in is a row like any other."""
        with self._lock:
            streams = [name for name, entry in self._keyspace.read().items() if entry.type == "stream"]
            found = {}
            for db, key in streams:
                if self._admin.run_all([["SELECT", db], ["EXISTS", key]])[1]:
                    info = decoded(self._admin.run("XINFO", "STREAM", key))
                    found[f"{db}:{decoded(key)}"] = info[info.index("last-generated-id") + 1]
            return found

    def settle(self) -> None:
        self._server.end_sessions()

    def freeze(self, folder: Path) -> None:
        with self._lock:
            self._keyspace.freeze(folder)

    def close(self) -> None:
        self._published.close()
        self._admin.close()
