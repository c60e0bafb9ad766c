"""A database with its two users: an owner, and a reader for the guard."""

import secrets
import time
from contextlib import suppress

from orchestrator.plugin import WorldError, WorldUnavailable, WorldUsageError

from .server import RunningServer, Session

_ROLLBACK_TIME = 60.0


class Database:
    """The users have no passwords. Their random names are the secret."""

    def __init__(self, server: RunningServer) -> None:
        self.server = server
        # With no underscore, which GRANT takes as a wildcard.
        self.name, self.reader = f"orch{secrets.token_hex(12)}", f"orch{secrets.token_hex(12)}"
        with Session(server) as admin:
            admin.run(f"CREATE DATABASE {self.name}")
            admin.run(f"CREATE USER {self.name}, {self.reader}")
            admin.run(f"GRANT ALL ON {self.name}.* TO {self.name}")
            admin.run(f"GRANT SELECT, EXECUTE, SHOW VIEW ON {self.name}.* TO {self.reader}")

    def owner(self) -> Session:
        """Connect as the owner. Waits for locks are short, or a transaction that a tool left open would cost a day."""
        return Session(self.server, self.name, self.name, init_command="SET lock_wait_timeout = 10")

    def end_sessions(self) -> None:
        """End the sessions of both users, and return once their open transactions are rolled back."""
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
            admin.run(f"DROP USER {self.name}, {self.reader}")
            admin.run(f"DROP DATABASE IF EXISTS {self.name}")
