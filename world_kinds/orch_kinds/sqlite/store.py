"""The host's side of a SQLite world."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.formats.input_files import is_input, open_input
from orchestrator.plugin import (
    CANARY,
    Change,
    Column,
    ColumnType,
    HelperError,
    Listener,
    Params,
    Peer,
    QueryLimits,
    Row,
    Runtime,
    Store,
    Table,
    WorldQueryRejected,
    WorldUnavailable,
    WorldUsageError,
    WorldWrecked,
    diff_rows,
    jsonable,
    one_read,
    schema_changes,
)

_PARTS = "schema definitions guard btree keyed stamp mirror reset live diff script"
_SOURCES = [Path(__file__).with_name(f"inside_{part}.py") for part in _PARTS.split()]
_SOURCES.append(Path(__file__).with_name("inside.py"))
_LISTENING = Path(__file__).with_name("inside_listening.py")
_FILE = "world.db"
_FIRST_PAGE = 500
# By SQLite's own rules for a declared type, with dates, booleans and JSON told apart.
_TYPES: list[tuple[tuple[str, ...], ColumnType]] = [
    (("BOOL",), "boolean"),
    (("DATETIME", "TIMESTAMP"), "timestamp"),
    (("DATE",), "date"),
    (("JSON",), "json"),
    (("INT",), "integer"),
    (("CHAR", "CLOB", "TEXT"), "text"),
    (("BLOB",), "bytes"),
    (("REAL", "FLOA", "DOUB", "NUM", "DEC", "MONEY"), "number"),
]


def _stored(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(jsonable(value))
    if isinstance(value, Decimal):
        return float(value)
    return value if isinstance(value, str | float | bytes) else jsonable(value)


def _bound(params: Params) -> Params:
    return {name: _stored(v) for name, v in params.items()} if isinstance(params, Mapping) else [*map(_stored, params)]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _where(values: Row) -> str:
    return " AND ".join(f"{_quoted(name)} IS ?" for name in values) or "1"


def _column(found: dict[str, Any]) -> Column:
    declared = found["declared"].upper()
    kind = next((kind for marks, kind in _TYPES if any(mark in declared for mark in marks)), "other")
    references = found.pop("references")
    return Column(type=kind, references=references and tuple(references), **found)  # type: ignore[arg-type]


def _take_report(listener: Listener, process: Peer) -> None:
    """Read one line from `inside_listening.py`, which has an error or is empty, and let that process go on."""
    line = b""
    while not line.endswith(b"\n"):
        more = process.recv(4096)
        if not more:
            return
        line += more
    error = line.decode(errors="replace").strip()
    if error:
        listener.failed(error)
    else:
        listener.succeeded()
    process.sendall(b"\n")


class SqliteStore(Store):
    erasers = (f"DELETE FROM {CANARY}", f"SELECT 1; DELETE FROM {CANARY}", f"WITH x AS (SELECT 1) DELETE FROM {CANARY}")

    def __init__(self, runtime: Runtime, path: str, baseline: Path | None) -> None:
        self.placeholders = {"path": path, "url": f"sqlite:///{path}"}
        self._runtime = runtime
        self._helper = runtime.helper(*_SOURCES)
        self._path = path
        self._baseline = baseline
        self._copy = f"{runtime.folder}/baseline.db"
        self._changes: tuple[str, list[Change]] = ("", [])
        self._set_back: set[tuple[str, ...]] = set()
        """A counter stays among these, or the insert that takes it past its old place would look like a change."""
        self._folder = f"{runtime.folder}/live"
        self._with_baseline("restore", folder=self._folder)

    def _ask(self, function: str, **args: Any) -> Any:
        try:
            return self._helper.call(function, path=self._path, **args)
        except HelperError as error:
            if error.kind == "Stale":
                raise
            problems = {"Rejected": WorldQueryRejected, "Mistake": WorldUsageError, "Wrecked": WorldWrecked}
            raise problems.get(error.kind, WorldUnavailable)(str(error)) from None

    def _with_baseline(self, function: str, **args: Any) -> Any:
        """The sandbox keeps its copy of the baseline between leases. It is sent again if anything has touched it."""
        args["baseline"] = self._baseline and self._copy
        try:
            return self._ask(function, **args)
        except HelperError:
            assert self._baseline
            self._runtime.put(self._copy, self._baseline / _FILE)
            self._ask("trust", baseline=self._copy)
            return self._ask(function, **args)

    def tables(self) -> list[Table]:
        return [
            Table(table["name"], tuple(map(_column, table["columns"])), tuple(table["key"]), tuple(table["checks"]))
            for table in self._ask("tables")
        ]

    def rows(self, table: str) -> Iterator[Row]:
        for limit, offset in ((_FIRST_PAGE, 0), (-1, _FIRST_PAGE)):
            names, rows = self._ask("read", sql=f"SELECT * FROM {_quoted(table)} LIMIT {limit} OFFSET {offset}")
            yield from (dict(zip(names, row, strict=True)) for row in rows)
            if len(rows) < _FIRST_PAGE:
                return

    def count(self, table: str) -> int:
        return int(self._ask("read", sql=f"SELECT count(*) FROM {_quoted(table)}")[1][0][0])

    def changes(self) -> list[Change]:
        digest, tables, definitions = self._with_baseline("changes", unless=self._changes[0])
        if tables is not None:
            of_rows = [change for table in tables for change in diff_rows(**table)]
            gone, came, counters = definitions
            self._set_back.update(map(tuple, counters))
            self._changes = digest, of_rows + schema_changes(gone, came + sorted(self._set_back))
        # They are kept for the next call, and a caller may edit what it is given.
        return [replace(change, before=copy(change.before), after=copy(change.after)) for change in self._changes[1]]

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        sql = one_read(text, "sqlite")
        names, rows = self._ask("query", sql=sql, params=_bound(params), seconds=limits.seconds, most=limits.rows)
        return names, rows

    def _write(self, *statements: tuple[str, Params]) -> int:
        return int(self._ask("write", writes=[(sql, _bound(params)) for sql, params in statements]))

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        def statement(row: Row) -> str:
            values = f"({', '.join(map(_quoted, row))}) VALUES ({', '.join('?' * len(row))})"
            return f"INSERT INTO {_quoted(table)} {values if row else 'DEFAULT VALUES'}"

        self._write(*((statement(row), [*row.values()]) for row in rows))

    def update(self, table: str, where: Row, values: Row) -> int:
        assignments = ", ".join(f"{_quoted(name)} = ?" for name in values)
        sql = f"UPDATE {_quoted(table)} SET {assignments} WHERE {_where(where)}"
        return self._write((sql, [*values.values(), *where.values()]))

    def delete(self, table: str, where: Row) -> int:
        return self._write((f"DELETE FROM {_quoted(table)} WHERE {_where(where)}", [*where.values()]))

    def execute(self, text: str, params: Params) -> None:
        if params:
            self._write((text, params))
        else:
            self._ask("script", text=text.removeprefix("\ufeff"))

    def load(self, file: Path) -> Sequence[Path]:
        if file.name.endswith(("-wal", "-shm", "-journal")):
            return ()
        with open_input(file) as head:
            if head.read(16) != b"SQLite format 3\0":
                return super().load(file)
        source = f"{self._folder}/incoming"
        for suffix in ("", "-wal", "-journal"):
            part = file.with_name(file.name + suffix)
            if is_input(part):
                self._runtime.put(source + suffix, part)
        self._ask("adopt", source=source)
        return ()

    def mark(self, token: str) -> None:
        self.execute(f"CREATE TABLE IF NOT EXISTS {CANARY} (id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT)", ())
        super().mark(token)

    def counters(self) -> Mapping[str, Any]:
        return dict(self._ask("counters"))

    def listen(self, listener: Listener) -> None:
        port = self._runtime.route(partial(_take_report, listener))
        self._runtime.run_at_start(_LISTENING, path=self._path, port=port)

    def settle(self) -> None:
        self._ask("recover")

    def freeze(self, folder: Path) -> None:
        self._ask("checkpoint")
        self._runtime.get(self._path, folder / _FILE)

    def close(self) -> None:
        if not self._path.startswith(f"{self._folder}/"):
            with suppress(WorldUnavailable):
                self._ask("leave", folder=self._folder)
