"""A world that shows another's database through a standby.

It lags only for an agent. Until one starts, it catches up around each call and before each read, so that a set-up, a
probe or a proof never depends on the lag.
"""

import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from orchestrator.plugin import (
    Address,
    Change,
    Listener,
    Params,
    Peer,
    QueryLimits,
    Row,
    Runtime,
    Store,
    Table,
    WorldUnavailable,
    WorldUsageError,
)

from .clock import DatabaseClock
from .gateway import Gateway
from .reader import Reader
from .standby import Standby, Standbys
from .store import PostgresStore, publish
from .wiretap import PostgresWiretap


class ReplicaStore(Store):
    def __init__(
        self, primary: PostgresStore, of: str, lag: float, standbys: Standbys, runtime: Runtime, listen: Address | None
    ) -> None:
        self._primary = primary
        self._of = of
        self._lag = lag
        self._standbys = standbys
        self._runtime = runtime
        self._lock = threading.RLock()
        self._stack = ExitStack()
        self._held: tuple[Standby, Reader] | None = None
        self._closed = False
        self.placeholders = publish(runtime, primary, listen, self._serve)

    def _current(self) -> Reader:
        """Return a reader of the database on the standby.

        A build has no standby, as it has no agent and its database is about to be sealed.
        """
        if self._primary.building:
            return self._primary
        with self._lock:
            if self._closed:
                raise WorldUnavailable("the replica's lease has ended")
            if self._held is None:
                with ExitStack() as stack:
                    standby = stack.enter_context(self._standbys.lend(self._primary.database.server))
                    standby.catch_up()
                    self._runtime.follow_clock(DatabaseClock(standby.server, self._primary.database.name).set)
                    self._held = standby, stack.enter_context(self._primary.on(standby.server))
                    self._stack = stack.pop_all()
            elif not self._runtime.recorder.recording:
                self._held[0].catch_up()
            self._held[0].delay(self._lag)
            return self._held[1]

    def _readable(self) -> Reader:
        """With no lag yet the primary has the same rows, and a lease that only reads them need not wait."""
        return self._current() if self._runtime.recorder.recording else self._primary

    def _serve(self, gateway: Gateway, client: Peer) -> socket.socket:
        try:
            server = self._current().database.server
        except WorldUnavailable as error:
            gateway.failures.append(str(error))
            raise ConnectionError(str(error)) from None
        return replace(gateway, server=server)(client)

    def listen(self, listener: Listener) -> None:
        self._runtime.wiretap(partial(PostgresWiretap, listener))

    def start(self) -> None:
        self._current()

    def changes(self) -> list[Change]:
        # A service that started after this world may have written.
        if self._held and not self._runtime.recorder.recording:
            self._current()
        return []

    def tables(self) -> list[Table]:
        """Return the primary's tables, so that a table which has yet to arrive does not count as dropped."""
        return self._primary.tables()

    def rows(self, table: str) -> Iterator[Row]:
        return self._readable().rows(table)

    def count(self, table: str) -> int:
        return self._readable().count(table)

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        return self._current().query(text, params, limits)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise WorldUsageError(f"this world is a replica, and so is read-only. Write to {self._of} instead.")

    insert = update = delete = execute = load = _refuse

    # The canaries write on the primary, and look for the result here.
    def mark(self, token: str) -> None:
        self._primary.mark(token)

    def marks(self) -> list[str]:
        return self._current().marks()

    def empty(self) -> None:
        self._primary.empty()

    def counters(self) -> Mapping[str, Any]:
        return self._primary.counters()

    def freeze(self, folder: Path) -> None:
        """The primary's baseline is all that it needs."""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stack.close()
