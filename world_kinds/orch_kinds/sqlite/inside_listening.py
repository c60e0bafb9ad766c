"""Inside the repo's own processes, for the gate: reports how each statement on the world's file ends.

SQLite has no server whose answers could be overheard, and Python's module has no hook for errors. So `sqlite3.connect`
is replaced by one that gives subclasses of the connection and the cursor that were asked for. SQLAlchemy, Django and
aiosqlite all come through it. A report waits until the host has taken it, which keeps it in order with those of other
processes and other worlds.
"""

from __future__ import annotations

import _socket  # gevent and its like replace what `socket` has
import contextlib
import functools
import os
import re
import sqlite3
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

_HOUSEKEEPING = re.compile(r"(?i)\s*(BEGIN|COMMIT|END|ROLLBACK|SAVEPOINT|RELEASE|PRAGMA)\b")
_MOST_REPEATS_A_SECOND = 100
_SHORTCUTS_CALL_CURSOR = sys.version_info < (3, 11)  # there, a subclass's own `cursor` serves `execute` too
_LONGEST_ERROR = 1000
_PLACE_OF_FACTORY = 4  # among the arguments of `connect` that follow the database


class _Reporter:
    def __init__(self, port: int) -> None:
        self._port = port
        self._latest = ""
        self._second = 0
        self._repeats = 0

    @contextlib.contextmanager
    def watching(self, sql: object) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sqlite3.Warning) as error:
            if "no transaction is active" not in str(error):  # that would hide the error which ended the transaction
                self._report(" ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_ERROR])
            raise
        if not _HOUSEKEEPING.match(str(sql)):
            self._report("")

    def _report(self, error: str) -> None:
        if error == self._latest and self._is_in_bulk():
            return
        self._latest = error
        with contextlib.suppress(OSError), contextlib.closing(_socket.socket()) as host:
            host.connect(("127.0.0.1", self._port))
            host.sendall(error.encode(errors="replace") + b"\n")
            host.recv(1)

    def _is_in_bulk(self) -> bool:
        """Count a repeated report. A loop that loads thousands of rows must not wait for the host at each."""
        second = int(time.monotonic())
        if second != self._second:
            self._second = second
            self._repeats = 0
        self._repeats += 1
        return self._repeats > _MOST_REPEATS_A_SECOND


class _Statements:
    """What connections and cursors have in common."""

    _orch_reporter: _Reporter

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        return self._orch_run("execute", args, kwargs)

    def executemany(self, *args: Any, **kwargs: Any) -> Any:
        return self._orch_run("executemany", args, kwargs)

    def executescript(self, *args: Any, **kwargs: Any) -> Any:
        return self._orch_run("executescript", args, kwargs)

    def _orch_run(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._orch_reporter.watching(args[0] if args else ""):
            return getattr(super(), method)(*args, **kwargs)


class _Connection(_Statements):
    """A commit is watched too, as a deferred constraint fails only then."""

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        plain: Any = super()
        if isinstance(factory, type):
            factory = _watched(factory, _Statements, sqlite3.Cursor, self._orch_reporter)
        return plain.cursor(factory)

    def _orch_run(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The cursor that a connection's shortcut returns may be used for further statements."""
        cursor = self.cursor() if _SHORTCUTS_CALL_CURSOR else _Connection.cursor(self)
        return getattr(cursor, method)(*args, **kwargs)

    def commit(self) -> None:
        plain: Any = super()
        with self._orch_reporter.watching("COMMIT"):
            plain.commit()

    def __exit__(self, *exception: Any) -> Any:
        plain: Any = super()
        with self._orch_reporter.watching("COMMIT"):
            return plain.__exit__(*exception)


@functools.cache
def _watched(wanted: type, mixin: type, standard: type, reporter: _Reporter) -> type:
    """Return a subclass of `wanted` that has the mixin beneath the repo's own methods, and just above sqlite3's."""
    if issubclass(wanted, mixin):
        return wanted
    watched = type(standard.__name__, (mixin, standard), {"_orch_reporter": reporter})
    if wanted is standard:
        return watched
    return type(wanted.__name__, (wanted, watched), {})


def _file_of(database: Any) -> str:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        name = unquote(urlsplit(name).path)
    return os.path.realpath(name)


def begin(path: str, port: int) -> None:
    reporter = _Reporter(port)
    plain_connect = sqlite3.connect

    @functools.wraps(plain_connect)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        factory = kwargs.get("factory", sqlite3.Connection)
        can_be_watched = isinstance(factory, type) and len(args) <= _PLACE_OF_FACTORY
        if can_be_watched and _file_of(database) == os.path.realpath(path):
            kwargs["factory"] = _watched(factory, _Connection, sqlite3.Connection, reporter)
        return plain_connect(database, *args, **kwargs)

    sqlite3.connect = sqlite3.dbapi2.connect = connect
