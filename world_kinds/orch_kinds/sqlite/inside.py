"""Inside the sandbox: the helper's functions. No connection outlives a call, so none can carry a trial over."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
import sqlite3
from collections.abc import Iterator
from typing import Any

from .inside_definitions import differing_definitions
from .inside_diff import candidates
from .inside_guard import Rejected, guarded_read
from .inside_live import LiveFiles
from .inside_mirror import Mirror
from .inside_reset import remove, reset, withdraw
from .inside_schema import definitions, describe
from .inside_script import is_dump, statements

_NOT_THE_CALLERS_FAULT = re.compile(
    r"database is locked|disk I/O error|database or disk is full|file is not a database|unable to open|out of memory"
)
_CORRUPT = re.compile(r"file is not a database|database disk image is malformed|malformed database|unsupported file")
_trusted: dict[str, Mirror] = {}


class Mistake(Exception):
    """The caller's SQL or data is at fault, and not the world."""


class Stale(Exception):
    """The baseline's copy is missing or has been touched."""


class Wrecked(Exception):
    """What is at the database's path can no longer be read as a database."""


@contextlib.contextmanager
def _noticing_wrecks(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, OSError) as error:
        is_unreadable = os.path.lexists(path) and not (os.path.isfile(path) and os.access(path, os.R_OK))
        if is_unreadable or _CORRUPT.match(str(error)):
            raise Wrecked(f"{os.path.basename(path)} can no longer be read: {error}") from None
        raise


def _uri(path: str, options: str) -> str:
    return "file:" + re.sub(r"[%?#]", lambda match: f"%{ord(match[0]):x}", path) + "?" + options


@contextlib.contextmanager
def _opened(path: str, mode: str = "rwc", patience: float = 5) -> Iterator[sqlite3.Connection]:
    # If the agent has deleted the file, every row is gone; that is no fault of the world's.
    uri = _uri(path, f"mode={mode}") if mode == "rwc" or os.path.exists(path) else "file::memory:"
    with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=patience, isolation_level=None)) as connection:
        connection.text_factory = lambda data: data.decode(errors="surrogateescape")
        connection.execute("PRAGMA synchronous = OFF")
        yield connection


@contextlib.contextmanager
def _blaming(kind: type[Exception], path: str, where: str = "") -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, sqlite3.Warning, ValueError, OverflowError) as error:
        if _NOT_THE_CALLERS_FAULT.match(str(error)):
            raise
        raise kind(f"{where}{error}{_hint(path, str(error))}") from None


def _hint(path: str, message: str) -> str:
    unknown = re.search(r"(?:no such|has no) (table|column)(?::| named) (?:.*\.)?(.+)", message)
    if not unknown:
        return ""
    with contextlib.suppress(sqlite3.Error):
        known = tables(path)
        if unknown[1] == "column":
            known = [column for table in known for column in table["columns"]]
        names = [described["name"] for described in known]
        return "".join(f". Did you mean {name}?" for name in difflib.get_close_matches(unknown[2], names, 1))
    return ""


def trust(path: str, baseline: str) -> None:
    if baseline in _trusted:
        _trusted.pop(baseline).close()
    _trusted[baseline] = Mirror(baseline)


def _mirror(baseline: str | None) -> Mirror | None:
    if baseline and not (baseline in _trusted and _trusted[baseline].is_intact()):
        raise Stale
    return _trusted[baseline] if baseline else None


def restore(path: str, baseline: str | None, folder: str) -> None:
    reset(path, baseline, _mirror(baseline), folder)


def leave(path: str, folder: str) -> None:
    withdraw(path, folder)


def adopt(path: str, source: str) -> None:
    with _opened(path) as connection, _opened(source) as incoming:
        if definitions(connection):
            raise Mistake("a database file replaces the whole world, so it has to be the first step")
        try:
            incoming.backup(connection)
        except sqlite3.DatabaseError as error:
            raise Mistake(str(error)) from None
    remove(source)


def recover(path: str) -> None:
    """Roll back what a killed writer left half done, as a read-only connection cannot. `changes` reports a wreck."""
    if os.path.exists(path + "-journal"):
        with contextlib.suppress(Wrecked), _noticing_wrecks(path), _opened(path) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master").fetchall()


def checkpoint(path: str) -> None:
    with _opened(path) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def tables(path: str) -> list[dict[str, Any]]:
    with _opened(path, "ro") as connection:
        names = list(definitions(connection))
        return [describe(connection, name, names) for name in names]


def counters(path: str) -> list[Any]:
    with _opened(path, "ro") as connection:
        exists = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchall()
        return connection.execute("SELECT name, seq FROM sqlite_sequence").fetchall() if exists else []


def read(path: str, sql: str) -> list[Any]:
    with _blaming(Mistake, path), _opened(path, "ro") as connection:
        cursor = connection.execute(sql)
        return [[column[0] for column in cursor.description], cursor.fetchall()]


def query(path: str, sql: str, params: Any, seconds: float, most: int) -> list[Any]:
    with _blaming(Rejected, path), _opened(path, "ro") as connection:
        return guarded_read(connection, sql, params, seconds, most)


def changes(path: str, baseline: str | None, unless: str) -> list[Any]:
    """Return the files' digest, and the rows and definitions that may have changed. At the digest `unless`, none."""
    with _noticing_wrecks(path), contextlib.closing(LiveFiles(path, _mirror(baseline))) as live_files:
        digest = live_files.digest()
        if digest == unless:
            return [digest, None, None]
        # Short patience: the agent may hold a lock, and is itself waiting for this answer.
        with _opened(path, "ro", patience=0.1) as connection:
            connection.execute("ATTACH ? AS base", [_uri(baseline, "immutable=1") if baseline else ":memory:"])
            rows = candidates(connection, live_files.begin(connection))
            return [digest, rows, differing_definitions(connection)]


def write(path: str, writes: list[tuple[str, Any]]) -> int:
    """Run all the writes or none of them, and return how many rows they changed."""
    changed = 0
    with _opened(path) as connection:
        connection.execute("BEGIN")
        for number, (sql, params) in enumerate(writes, 1):
            with _blaming(Mistake, path, f"row {number}: " if len(writes) > 1 else ""):
                changed += connection.execute(sql, params).rowcount
        connection.commit()
    return changed


def script(path: str, text: str) -> None:
    """Run a script statement by statement, so that a mistake has a line."""
    has_lines = "\n" in text.strip()
    with _opened(path) as connection:
        for line, statement in statements(text):
            with _blaming(Mistake, path, f"line {line}: " if has_lines else ""):
                connection.execute(statement).fetchall()
        if is_dump(text) and (connection.in_transaction or text.rstrip().endswith("-- due to errors")):
            raise Mistake(
                "this dump is cut short: it does not end with COMMIT. Dump it again or, if you shortened it "
                "yourself, add COMMIT; at its end"
            )
        with _blaming(Mistake, path):
            connection.commit()
