"""A database with its three users: an owner, a reader for the guard, and an inspector for orch's own work on its rows.

A column's default or expression is the repo's SQL, and runs as whoever touches the row. So root touches none.
"""

import secrets
import time
from contextlib import suppress
from typing import Any

from orchestrator.plugin import WorldError, WorldUnavailable, WorldUsageError

from .server import RunningServer, Session

_ROLLBACK_TIME = 60.0


class Database:
    """The users have no passwords. Their random names are the secret."""

    def __init__(self, server: RunningServer, template: str | None = None) -> None:
        """`template` is the database from which this one will be copied, and with which it is compared."""
        self.server = server
        # With no underscore, which GRANT takes as a wildcard.
        self.name, self.reader, self._inspector = (f"orch{secrets.token_hex(12)}" for _ in range(3))
        with Session(server) as admin:
            admin.run(f"CREATE DATABASE {self.name}")
            admin.run(f"CREATE USER {self.name}, {self.reader}, {self._inspector}")
            admin.run(f"GRANT ALL ON {self.name}.* TO {self.name}, {self._inspector}")
            if template:
                admin.run(f"GRANT SELECT ON {template}.* TO {self._inspector}")
            admin.run(f"GRANT SELECT, EXECUTE, SHOW VIEW ON {self.name}.* TO {self.reader}")

    def owner(self) -> Session:
        """Connect as the owner. Waits for locks are short, or a transaction that a tool left open would cost a day."""
        return Session(self.server, self.name, self.name, init_command="SET lock_wait_timeout = 10")

    def inspector(self, **options: Any) -> Session:
        return Session(self.server, self._inspector, self.name, **options)

    def end_sessions(self) -> None:
        """End the sessions of the owner and the reader, and return once their open transactions are rolled back."""
        end = time.monotonic() + _ROLLBACK_TIME
        listing = f"SELECT id FROM information_schema.processlist WHERE user IN ('{self.name}', '{self.reader}')"
        with Session(self.server) as admin:
            while sessions := admin.run(listing):
                if time.monotonic() > end:
                    raise WorldUnavailable(f"the agent's MySQL sessions did not end within {_ROLLBACK_TIME:g}s")
                for (session,) in sessions:
                    with suppress(WorldUsageError):  # it has ended by itself
                        admin.run(f"KILL {session}")
                time.sleep(0.002)

    def drop(self) -> None:
        """Drop the database and its users. What cannot be dropped goes with the server."""
        with suppress(WorldError), Session(self.server) as admin:
            self.end_sessions()
            admin.run("SET lock_wait_timeout = 2, innodb_lock_wait_timeout = 2, foreign_key_checks = 0")
            admin.run(f"DROP USER {self.name}, {self.reader}, {self._inspector}")
            admin.run(f"DROP DATABASE IF EXISTS {self.name}")
