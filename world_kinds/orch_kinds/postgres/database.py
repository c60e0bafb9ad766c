"""One database with the role that owns it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg

from . import build_rights
from .clock import move_replay_time
from .cluster import Connection, RunningServer, end_sessions, literal
from .loading import Loader, mistake
from .values import PINNED

LOCK_TIME = "5s"
_INSPECTOR = {**PINNED, "row_security": "off", "lock_timeout": LOCK_TIME, "statement_timeout": "0"}
_INSPECTOR |= {"default_transaction_read_only": "off", "standard_conforming_strings": "on", "idle_session_timeout": "0"}
_INSPECTOR |= {"idle_in_transaction_session_timeout": "0", "default_transaction_isolation": "read committed"}
INSPECTOR_SETTINGS = "; ".join(f"SET {name} = {literal(value)}" for name, value in _INSPECTOR.items())


@dataclass(frozen=True)
class Database:
    server: RunningServer
    name: str
    """The name of both the database and its role."""

    @classmethod
    def empty(cls, server: RunningServer) -> "Database":
        """Create an empty database for a build.

        In a container of orch's its role is a superuser, as the repo's scripts often assume. On the host it never is.
        """
        role_options = ""
        if build_rights.is_needed(server):
            role_options = build_rights.ROLE_OPTIONS
        elif server.private:
            role_options = "SUPERUSER"
        database = cls._create(server, "base", role_options, "TEMPLATE template0 ENCODING 'UTF8'")
        if build_rights.is_needed(server):
            build_rights.grant(server, database.name)
        if server.private and server.follows_clock:  # only such a server can have a replica
            with server.connect(database.name) as superuser, database.blaming(superuser):
                move_replay_time(superuser)
        return database

    def clone(self) -> "Database":
        options = f"TEMPLATE {self.name}"
        # Copying files needs two checkpoints, which are cheap only where nothing is synced.
        if self.server.private and self.server.version >= 15:
            options += " STRATEGY FILE_COPY"
        return self._create(self.server, "world", f"IN ROLE {self.name}", options)

    @classmethod
    def _create(cls, server: RunningServer, what: str, role_options: str, options: str) -> "Database":
        name = server.name(what)
        with server.admin() as admin:
            server.create_role(admin, name, role_options, server.inspector)
            admin.execute(f"CREATE DATABASE {name} OWNER {name} {options}")
            admin.execute(f"REVOKE ALL ON DATABASE {name} FROM PUBLIC")
        return cls(server, name)

    def inspector(self) -> Connection:
        """Open a connection that sees every row, or fails where row-level security would hide one."""
        connection = self.server.connect(self.name, self.server.inspector)
        with self.blaming(connection):
            connection.execute(INSPECTOR_SETTINGS)
        return connection

    @contextmanager
    def blaming(self, connection: Connection, where: str = "") -> Iterator[None]:
        """Turn psycopg's errors into orch's own, which say whether the caller or the server is at fault."""
        with self.server.watched():
            try:
                yield
            except psycopg.Error as error:
                raise mistake(error, connection, where) from None

    @contextmanager
    def loader(self) -> Iterator[Loader]:
        """Open a session for one script. Each has its own, as a dump empties `search_path`."""
        with self.server.connect(self.name, self.name) as connection, self.blaming(connection):
            # A tool's idle transaction can hold a lock, and no one would end it while this waits.
            connection.execute(f"SET lock_timeout = {literal(LOCK_TIME)}")
            yield Loader(self.server, connection, self.name, lambda: self.server.connect(self.name))

    def end_sessions(self) -> None:
        with self.server.admin() as admin:
            end_sessions(admin, "datname = $1", [self.name])

    def drop(self) -> None:
        if self.server.lost and self.server.private:
            return
        self.end_sessions()
        with self.server.admin() as admin:
            admin.execute(f"DROP DATABASE {self.name}")
            admin.execute(f"DROP ROLE {self.name}")
