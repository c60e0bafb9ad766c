"""The copies of one baseline that leases take and give back.

A copy that comes back as it went, or that the journal can undo, is the next to be taken. Any other is dropped in the
background, and from then on a few clones are made ahead.
"""

import threading
from collections import deque
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from orchestrator.plugin import WorldError

from . import traces, tracking
from .cluster import Connection, end_sessions
from .database import INSPECTOR_SETTINGS, Database
from .frozen import Frozen
from .undo import undo_rows, undo_sequences

_AHEAD = 2
_MOST_DROPS = 4
"""Beyond these a lease drops its own, so that copies cannot pile up."""
_MOST_UNDONE = 500
"""Rows written in one lease, beyond which a clone is quicker."""
_MOST_WRITES_IN_ALL = 10_000
"""Rows written in all, beyond which the dead ones slow a copy down."""
_RESET_SESSION = f"RESET ROLE; RESET ALL; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all(); {INSPECTOR_SETTINGS}"


@dataclass
class Copy:
    database: Database
    connection: Connection
    """The inspector's connection. It is open all along: if the server restarts, the journal cannot be trusted."""
    shared: list[tuple[str]]
    first_status: tracking.Status
    writes: int = 0


class CopyPool:
    def __init__(self, frozen: Frozen, undoes: bool) -> None:
        self.frozen = frozen
        self.undoes = undoes
        self._server = frozen.database.server
        self._lock = threading.Lock()
        self._returned: list[Copy] = []
        self._coming: deque[Future[Copy]] = deque()
        self._drops = threading.Semaphore(_MOST_DROPS)
        self._server.background.on_close(self._close)

    def take(self) -> Copy:
        """Return a copy of the baseline: one that was given back, one that was cloned ahead, or a new one."""
        while True:
            with self._lock:
                copy = self._returned.pop() if self._returned else None
                coming = self._coming.popleft() if self._coming and not copy else None
            if coming:
                self._clone_ahead()
                with suppress(WorldError, CancelledError):  # if the cause lasts, it shows below
                    copy = coming.result()
            if copy is None:
                return self._make()
            with suppress(psycopg.Error):
                copy.connection.execute("")
                return copy
            self._discard(copy)

    def give_back(self, copy: Copy, written: bool, inspector_wrote: bool) -> None:
        """Keep a copy if it can be made the baseline again, and otherwise drop it.

        `written` may be False when it is not known. No new session may be able to reach the copy.
        """
        with suppress(WorldError, psycopg.Error):
            if (self.undoes or not written) and self._restore(copy):
                if inspector_wrote:  # the world's triggers ran in that session, and may have left anything in it
                    copy.connection.close()
                    copy.connection, _ = self._connect(copy.database)
                with self._lock:
                    self._returned.append(copy)
                return
        self._clone_ahead()
        self._discard(copy)

    def _restore(self, copy: Copy) -> bool:
        """Try to make the copy the baseline again, and return whether it now is."""
        connection = copy.connection
        name = copy.database.name
        baseline = self.frozen.sequences
        if self._server.version < traces.EXACT_COUNTS_FROM or baseline is None:
            return False
        with self._server.admin() as admin:
            end_sessions(admin, "datname = $1 AND pid <> $2", [name, connection.info.backend_pid])
        writes = traces.writes(connection)
        most_writes = 0
        if self.undoes:
            most_writes = min(copy.writes + _MOST_UNDONE, _MOST_WRITES_IN_ALL)
        if writes.others or writes.noted > most_writes:
            return False
        if writes.noted != copy.writes:
            if not undo_rows(connection, self.frozen):
                return False
            writes = traces.writes(connection)
            if writes.others:
                return False
            copy.writes = writes.noted
            connection.execute(_RESET_SESSION)
        sequences = traces.sequences(connection, list(baseline))
        if (sequences != baseline and not self.undoes) or traces.shared(copy.database) != copy.shared:
            return False
        undo_sequences(connection, sequences, baseline)
        self._server.reset_password(name)
        return True

    def _make(self) -> Copy:
        database = self.frozen.clone()
        try:
            shared = traces.shared(database)
            connection, status = self._connect(database)
            return Copy(database, connection, shared, status)
        except WorldError:
            self._drop(database)
            raise

    def _connect(self, database: Database) -> tuple[Connection, tracking.Status]:
        connection = database.inspector()
        with database.blaming(connection):
            return connection, tracking.prepare(connection, self.frozen)

    def _clone_ahead(self) -> None:
        with self._lock:
            while len(self._coming) < _AHEAD:
                coming = self._server.background.start(self._make)
                if coming is None:
                    return
                self._coming.append(coming)

    def _discard(self, copy: Copy) -> None:
        copy.connection.close()
        if not self._drops.acquire(blocking=False):
            self._drop(copy.database)
            return
        dropping = self._server.background.start(lambda: self._drop(copy.database))
        if dropping:
            dropping.add_done_callback(lambda _: self._drops.release())

    def _drop(self, database: Database) -> None:
        with suppress(WorldError):  # whatever is left goes when the run ends
            database.drop()

    def _close(self) -> None:
        with self._lock:
            made = [future.result() for future in self._coming if not future.cancelled() and not future.exception()]
            for copy in (*self._returned, *made):
                copy.connection.close()
            self._returned.clear()
            self._coming.clear()
