"""Streaming standbys of the run's server.

A delay holds for a whole standby, so each serves one lease at a time: that lease can have it catch up at once without
cutting another's lag short. A base backup is slow, so a standby is kept, with no delay, for the next lease.

A standby knows only the time of the last commit that it replayed. So while one is lent, the primary commits a
heartbeat. That keeps the time moving when nobody writes, and sends off commits that have not been flushed yet.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from orchestrator.plugin import WorldUnavailable

from .cluster import FailureWithLog, RunningServer

_PULSE = 0.05
_CATCH_UP_TIME = 120.0
_ATTEMPTS = 3
# Only a transaction that has written something waits for its commit to be flushed.
_BEAT = "SET LOCAL synchronous_commit = local; SELECT pg_logical_emit_message(true, 'orch', '')"


class Standby:
    def __init__(self, primary: RunningServer, stack: ExitStack) -> None:
        assert primary.source.follow
        self.primary = primary
        primary.background.wait()  # a backup can trip over a database that is being dropped
        slot = primary.name("standby")
        with primary.admin() as admin:
            admin.execute("SELECT pg_create_physical_replication_slot($1, true)", [slot])
        stack.callback(self._drop_slot, slot)
        self.server = RunningServer(stack.enter_context(primary.source.follow(slot)), primary.prefix, primary.password)
        stack.callback(self.server.close)
        self.close = stack.close
        self._delay = 0

    def _drop_slot(self, slot: str) -> None:
        """A slot that nobody reads would keep all the WAL from then on."""
        with suppress(WorldUnavailable), self.primary.admin() as admin:
            admin.execute("SELECT pg_drop_replication_slot($1)", [slot])

    def _beat(self) -> str:
        with self.primary.admin() as admin:
            admin.execute(_BEAT)
            return str(admin.execute("SELECT pg_current_wal_flush_lsn()::text").fetchall()[0][0])

    def _until(self, sql: str, value: object) -> None:
        end = time.monotonic() + _CATCH_UP_TIME
        pause = 0.0005
        with self.server.admin() as admin:
            while not admin.execute(sql, [value]).fetchall()[0][0]:
                if time.monotonic() > end:
                    assert self.server.source.process
                    log = self.server.source.process.log()
                    raise FailureWithLog(f"the Postgres replica does not catch up. Its log ends:\n{log}")
                pause = min(pause * 1.3, 0.05)
                time.sleep(pause)

    def delay(self, seconds: float) -> None:
        milliseconds = round(seconds * 1000)
        if milliseconds == self._delay:
            return
        with self.server.admin() as admin:
            admin.execute(f"ALTER SYSTEM SET recovery_min_apply_delay = {milliseconds}")
            admin.execute("SELECT pg_reload_conf()")
        self._delay = milliseconds
        self._until("SELECT current_setting('recovery_min_apply_delay')::interval = $1::interval", f"{milliseconds} ms")

    def catch_up(self) -> None:
        """Remove the delay, and wait until the standby has all that the primary has committed."""
        self.delay(0)
        self._until("SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn", self._beat())

    @contextmanager
    def beating(self) -> Iterator[None]:
        stop = threading.Event()

        def beat() -> None:
            with suppress(WorldUnavailable):  # the lease finds out for itself that the primary has gone
                while not stop.wait(_PULSE):
                    self._beat()

        thread = threading.Thread(target=beat, name="postgres-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


class Standbys:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Standby] = []
        self._closers: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for close in self._closers:
                stack.callback(close)

    @contextmanager
    def lend(self, primary: RunningServer) -> Iterator[Standby]:
        standby = self._reuse(primary) or self._make(primary)
        try:
            with standby.beating():
                yield standby
        finally:
            with suppress(WorldUnavailable):  # if it has died, the next lease to want it will drop it
                standby.delay(0)
            with self._lock:
                self._idle.append(standby)

    def _reuse(self, primary: RunningServer) -> Standby | None:
        while True:
            with self._lock:
                candidates = [idle for idle in self._idle if idle.primary is primary or idle.primary.lost]
                if not candidates:
                    return None
                standby = candidates[0]
                self._idle.remove(standby)
            if not standby.primary.lost and standby.server.answers():
                return standby
            standby.close()

    def _make(self, primary: RunningServer, attempts: int = _ATTEMPTS) -> Standby:
        stack = ExitStack()
        self._closers.append(stack.close)
        try:
            return Standby(primary, stack)
        except WorldUnavailable:
            stack.close()
            if attempts == 1 or not primary.answers():
                raise
        return self._make(primary, attempts - 1)  # a backup can trip over a database that another lease drops
