"""One server for a run, and the roles and databases that orch makes on it.

All their names start with one random prefix. On a server that is somebody else's, those are all that orch touches,
and the janitor needs only the prefix to remove them.
"""

import itertools
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, Self

import psycopg

from orchestrator.plugin import Host, WorldUnavailable

from .background import BackgroundTasks
from .servers import Source, container_source, describe_installed, installed_source, shared_source

Connection = psycopg.Connection[tuple[Any, ...]]
OLDEST = 14


class FailureWithLog(WorldUnavailable):
    """A failure whose message already ends with the server's log."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def connect(params: dict[str, str]) -> Connection:
    try:
        options: dict[str, Any] = {**params, "client_encoding": "UTF8", "application_name": "orch"}
        return psycopg.connect(**options, autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor)
    except psycopg.Error as error:
        raise WorldUnavailable(f"the Postgres server does not answer: {' '.join(str(error).split())}") from None


def check_rights(connection: Connection) -> tuple[bool, bool]:
    """Raise an error if the server is too old, or if the role may not create databases and roles.

    Return whether it is a superuser, and whether it can make a role that bypasses row-level security.
    """
    version = connection.info.server_version // 10000
    if version < OLDEST:
        raise WorldUnavailable(f"the server is PostgreSQL {version}, and orch needs {OLDEST} or later")
    sql = (
        "SELECT rolname, rolsuper, rolcreatedb, rolcreaterole, rolbypassrls FROM pg_roles WHERE rolname = current_user"
    )
    name, superuser, databases, roles, bypass = connection.execute(sql).fetchall()[0]
    missing = [right for right, held in (("CREATEDB", databases), ("CREATEROLE", roles)) if not (held or superuser)]
    if missing:
        raise WorldUnavailable(
            f"the role in ORCH_POSTGRES_URL lacks {' and '.join(missing)}: each world is a database with a role of its "
            f"own. Have a superuser run:\n    ALTER ROLE {quoted(name)} {' '.join(missing)};"
        )
    return superuser, superuser or (bypass and version >= 16)


def _has_clock_library(superuser: Connection) -> bool:
    with suppress(psycopg.errors.UndefinedFile, psycopg.errors.InsufficientPrivilege):
        maps = superuser.execute("SELECT pg_read_binary_file('/proc/self/maps')").fetchall()[0][0]
        return b"/orch-clock" in maps
    return False


def describe_source() -> str:
    """Describe the server that the local sandbox would use, for `orch doctor`."""
    if not os.environ.get("ORCH_POSTGRES_URL"):
        return describe_installed()
    with connect(shared_source().params) as connection:
        check_rights(connection)
        return f"PostgreSQL {connection.info.server_version // 10000} at ORCH_POSTGRES_URL"


def end_sessions(connection: Connection, condition: str, params: list[Any]) -> None:
    """End the sessions that meet a condition. This polls, as the server's own waits sleep 100 ms at a time."""
    sql = (
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND {condition}"
    )
    end = time.monotonic() + 30
    while connection.execute(sql, params).fetchall():
        if time.monotonic() > end:
            raise WorldUnavailable("a session on the Postgres server will not end")
        time.sleep(0.001)


def _address(params: dict[str, str]) -> str:
    return f"{params.get('host', 'the default host')}:{params.get('port', 5432)}"


def remove_run(prefix: str, server: str) -> None:
    """Drop a run's databases and roles, for the janitor.

    The URL has a password in it, so it comes from the environment and not from the ledger.
    """
    params = shared_source().params if os.environ.get("ORCH_POSTGRES_URL") else None
    if params is None or _address(params) != server:
        raise WorldUnavailable(f"set ORCH_POSTGRES_URL to the server at {server} to remove {prefix}*")
    with connect(params) as connection:
        for (name,) in connection.execute(
            "SELECT datname FROM pg_database WHERE starts_with(datname, $1)", [prefix]
        ).fetchall():
            connection.execute(f"DROP DATABASE IF EXISTS {quoted(name)} WITH (FORCE)")
        for (name,) in connection.execute(
            "SELECT rolname FROM pg_roles WHERE starts_with(rolname, $1)", [prefix]
        ).fetchall():
            connection.execute(f"DROP ROLE IF EXISTS {quoted(name)}")


class RunningServer:
    """A server that has started. If it dies, all that was made on it is gone, and `Cluster` starts another."""

    def __init__(self, source: Source, prefix: str, password: str) -> None:
        self.source = source
        self.private = source.process is not None
        self.prefix = prefix
        self.password = password
        """The password of every role that orch makes. It never enters a sandbox."""
        self.inspector = f"{prefix}inspector"
        """The role that reads the worlds and owns their journals. It is in each lease's role, and is no superuser."""
        self.lost = False
        self.background = BackgroundTasks()
        self._numbers = itertools.count(1)
        self._idle: list[Connection] = []
        with self.admin() as admin:
            info = admin.info
            self.superuser, self.sees_all_rows = check_rights(admin)
            self.follows_clock = self.superuser and _has_clock_library(admin)
            self.version = info.server_version // 10000
            self.params = {**source.params, "host": info.host, "port": str(info.port), "user": info.user}
            self.encrypted = bool(admin.pgconn.ssl_in_use)
            verifier = admin.pgconn.encrypt_password(self.password.encode(), b"", b"scram-sha-256").decode()
            # The server spends milliseconds on each one that it stores, and on its private socket it asks for none.
            self._verifier = "NULL" if self.private and "password" not in source.params else literal(verifier)
        self.mutes_triggers = self.private and self.version >= 15
        """Whether the inspector may switch triggers off. On a shared server, that would change more than orch owns."""

    def set_up(self) -> None:
        """Create the inspector's role and set the server's rights. A standby gets all this from its primary."""
        with self.admin() as admin:
            self.create_role(admin, self.inspector, "BYPASSRLS" if self.sees_all_rows else "")
            if self.mutes_triggers:
                admin.execute(f"GRANT SET ON PARAMETER session_replication_role TO {self.inspector}")
            if self.private:
                admin.execute("REVOKE CONNECT ON DATABASE postgres, template1 FROM PUBLIC")
                with suppress(psycopg.errors.DuplicateObject):
                    admin.execute("CREATE ROLE postgres")  # migrations grant things to it

    def name(self, what: str) -> str:
        return f"{self.prefix}{what}{next(self._numbers)}"

    def create_role(self, admin: Connection, name: str, options: str, *members: str) -> None:
        # Without superuser, the administrator may only give a database to a role that it is a member of.
        if not self.superuser:
            members += ("CURRENT_USER",)
        inside = f" ROLE {', '.join(members)}" if members else ""
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD {self._verifier} {options}{inside}")

    def reset_password(self, role: str) -> None:
        """Restore a role's password. A role may change its own, and only a superuser can tell whether it has."""
        same = f"SELECT FROM pg_authid WHERE rolname = $1 AND rolpassword IS NOT DISTINCT FROM {self._verifier}"
        with self.admin() as admin:
            if not (self.superuser and admin.execute(same, [role]).rowcount):
                admin.execute(f"ALTER ROLE {role} PASSWORD {self._verifier}")

    def connect(self, database: str, role: str | None = None) -> Connection:
        login = {"user": role, "password": self.password} if role else {}
        with self.watched():
            return connect({**self.params, "dbname": database, **login})

    @contextmanager
    def admin(self) -> Iterator[Connection]:
        with self.watched():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = connect(self.source.params)
            try:
                yield connection
            except psycopg.Error as error:
                self.lost |= connection.broken
                raise WorldUnavailable(f"the Postgres server refused orch's own work: {error}") from None
            finally:
                if not connection.broken:
                    self._idle.append(connection)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Add the server's log to a failure if the server has died."""
        try:
            yield
        except FailureWithLog:
            raise
        except WorldUnavailable:
            log = self.log_if_dead()
            if log:
                raise FailureWithLog(f"the Postgres server has died. Its log ends:\n{log}") from None
            raise

    def log_if_dead(self) -> str:
        """Return the server's log if it has died, and otherwise an empty string.

        A server takes a moment to shut down after a crash, so this waits until it either answers or is gone.
        """
        process = self.source.process
        if process is None:
            return ""
        end = time.monotonic() + 10
        while process.alive() and time.monotonic() < end:
            with suppress(WorldUnavailable):
                connect(self.source.params).close()
                return ""
            time.sleep(0.05)
        self.lost = True
        return process.log() or "(nothing)"

    def answers(self) -> bool:
        with suppress(WorldUnavailable), self.admin() as admin:
            admin.execute("")
        return not self.lost

    def close(self) -> None:
        self.background.close()
        while self._idle:
            self._idle.pop().close()


class Cluster:
    """Provides the run's server, and starts it when it is first needed."""

    def __init__(self, host: Host, image: str) -> None:
        self._host, self._image = host, image
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._running: RunningServer | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._stack.close()

    def running(self) -> RunningServer:
        """Return the server, and start it again if it has died."""
        with self._lock:
            if self._closed:
                raise WorldUnavailable("orch is stopping")
            if self._running is None or not self._running.answers():
                if self._running and self._running.private:  # on a shared one, other leases may still be at work
                    self._stack.close()
                self._running = None
                self._running = self._start()
            return self._running

    def _start(self) -> RunningServer:
        prefix = f"orch_{secrets.token_hex(6)}_"
        if os.environ.get("ORCH_POSTGRES_URL"):
            source = shared_source()
            with connect(source.params) as connection:
                check_rights(connection)
            self._stack.enter_context(self._host.own(remove_run, prefix=prefix, server=_address(source.params)))
        else:
            starting = container_source(self._host, self._image) if self._image else installed_source(self._host)
            source = self._stack.enter_context(starting)
        server = self._stack.enter_context(closing(RunningServer(source, prefix, secrets.token_hex(16))))
        server.set_up()
        return server

    def identity(self) -> str:
        server = self.running()
        return f"{server.version} {server.private} {server.sees_all_rows} {self._image}"
