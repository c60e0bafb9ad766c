"""The Postgres reset and diff alone, beside the plain ways on the same server."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from orch_kinds.postgres.database import Database
from orch_kinds.postgres.store import PostgresStore

from .plain import opened

_WRITE = "UPDATE accounts SET cents = cents - 250 WHERE id = 7"


@dataclass(frozen=True)
class Resets:
    """Seconds for each."""

    ours: float
    """A lease, a write, the changes and the lease's end."""
    bare: float
    """CREATE DATABASE and DROP DATABASE, and nothing else."""
    plain: float
    """A clone, the write, a read of the whole table and a drop."""


def resets(repo: Path, rounds: int = 3, times: int = 12) -> Resets:
    """The three take turns. Each one's time runs until the work that it left in the background is done."""
    with opened(repo) as testbed:

        def ours() -> PostgresStore:
            with testbed.lease() as lease:
                store = lease.stores["db"]
                assert isinstance(store, PostgresStore)
                store.update("accounts", {"id": 7}, {"cents": 750})
                assert len(lease.changes()) == 1
                return store

        server = ours().database.server
        with server.admin() as admin:
            found = "SELECT datname FROM pg_database WHERE starts_with(datname, $1)"
            ((template,),) = admin.execute(found, [f"{server.prefix}base"]).fetchall()
        name = server.name("bare")
        strategy = "STRATEGY FILE_COPY" if server.private and server.version >= 15 else ""

        def cloned(use: Callable[[], object]) -> None:
            with server.admin() as admin:
                admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
                use()
                admin.execute(f"DROP DATABASE {name}")

        def read_all() -> None:
            with server.connect(name) as connection:
                connection.execute(_WRITE)
                connection.execute("TABLE accounts").fetchall()
            Database(server, name).end_sessions()  # DROP DATABASE would wait 100 ms for it

        def mean(work: Callable[[], object]) -> float:
            server.background.wait()
            began = time.perf_counter()
            for _ in range(times):
                work()
            server.background.wait()
            return (time.perf_counter() - began) / times

        ways = (ours, lambda: cloned(lambda: None), lambda: cloned(read_all))
        return Resets(*map(median, zip(*([mean(way) for way in ways] for _ in range(rounds)), strict=True)))
