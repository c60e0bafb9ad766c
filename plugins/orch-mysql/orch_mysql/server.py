"""A server from the installed binaries or from an image, and connections to it."""

import os
import secrets
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import pymysql

from orchestrator.plugin import Host, Server, WorldUnavailable, WorldUsageError

_START_TIME = 120.0
# Nothing here has to survive a crash. A server passes over a `loose` setting that it does not know.
_FLAGS = [
    "--skip-name-resolve",
    "--skip-log-bin",
    "--character-set-server=utf8mb4",
    "--default-time-zone=+00:00",
    "--max-connections=1000",
    "--max-allowed-packet=1G",
    "--event-scheduler=OFF",
    "--performance-schema=OFF",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-file-per-table=OFF",
    "--innodb-stats-persistent=OFF",
    "--loose-innodb-doublewrite=OFF",
    "--loose-innodb-log-file-size=16M",
    "--loose-debug-no-sync",
]
# Too many connections, shutting down, a full disk, a lock that is not given up, and a killed connection.
_NOT_THE_CALLERS = {1040, 1053, 1021, 1114, 1205, 1927}


def _binary(name: str) -> str:
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/libexec"]))
    if found:
        return found
    raise WorldUnavailable(
        f"a mysql world needs a server, and {name} is not installed. Do one of:\n"
        "    install it, such as with:  apt install mariadb-server\n"
        "    use a container:           give the world `image: mariadb:11`, and use --sandbox docker"
    )


def describe_installed() -> str:
    _binary("mariadb-install-db")
    argv = [_binary("mariadbd"), "--no-defaults", "--version"]
    version = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    return f"{version.partition('Ver ')[2].partition(' ')[0]} at {argv[0]}"


@dataclass(frozen=True, eq=False)
class RunningServer:
    process: Server
    address: str | tuple[str, int]
    password: str

    def socket(self) -> socket.socket:
        made = socket.socket(socket.AF_UNIX if isinstance(self.address, str) else socket.AF_INET)
        try:
            made.connect(self.address)
        except OSError:
            made.close()
            raise
        return made

    def follows_clock(self) -> bool:
        """Put its clock a day ahead for a moment, and see whether it takes notice."""
        self.process.set_clock(timedelta(days=1))
        with Session(self) as admin:
            told = int(admin.run("SELECT UNIX_TIMESTAMP()")[0][0])
        self.process.set_clock(timedelta())
        return told > time.time() + 3600


class Session:
    """One connection, which is never opened again. With no user, it is the administrator's."""

    def __init__(
        self, server: RunningServer, user: str | None = None, database: str | None = None, **options: Any
    ) -> None:
        self._server = server
        if isinstance(server.address, str):
            options.update(unix_socket=server.address, ssl_disabled=True)
        else:
            options.update(host=server.address[0], port=server.address[1])
        options.update(user=user or "root", password="" if user else server.password, database=database)
        try:
            self.connection: Any = pymysql.connect(autocommit=True, max_allowed_packet=1 << 30, **options)
        except pymysql.Error as error:
            raise self._unavailable(error) from None
        self.is_mariadb = "MariaDB" in self.connection.get_server_info()

    def _unavailable(self, error: Exception) -> WorldUnavailable:
        ended = "" if self._server.process.alive() else f"\nIt has ended:\n{self._server.process.log()}"
        return WorldUnavailable(f"the MySQL server does not answer: {error}{ended}")

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
            if not code or code in _NOT_THE_CALLERS or 2000 <= code < 3000:
                raise self._unavailable(error) from error
            raise WorldUsageError(error.args[-1]) from error

    def run(self, sql: str) -> list[Any]:
        """Run SQL, and return the first result's rows. A dump's raw bytes stand in the text as surrogates."""
        with self.blaming(), self.connection.cursor() as cursor:
            data: Any = sql.encode(errors="surrogateescape")
            cursor.execute(data)
            return list(cursor.fetchall())

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Supervisor(ExitStack):
    """Keeps one server running. One that has died is replaced."""

    def __init__(self, host: Host, image: str | None) -> None:
        super().__init__()
        self._host, self._image = host, image
        self._running: RunningServer | None = None
        self._lock = threading.Lock()

    def running(self) -> RunningServer:
        with self._lock:
            if self._running:
                with suppress(WorldUnavailable), Session(self._running):
                    return self._running
            self._running = None
            self.close()
            self._running = self._contained(self._image) if self._image else self._installed()
            return self._running

    def _contained(self, image: str) -> RunningServer:
        password = secrets.token_hex(16)
        env = {"MYSQL_ROOT_PASSWORD": password, "MYSQL_ROOT_HOST": "%"}
        started = self._host.container(
            image, port=3306, env=env, command=_FLAGS, scratch=["/var/lib/mysql"], clock=True
        )
        container = self.enter_context(started)
        return _ready(RunningServer(container, container.address, password))

    def _installed(self) -> RunningServer:
        """Start the installed server, which listens only on a socket in a private folder."""
        binary, installer = _binary("mariadbd"), _binary("mariadb-install-db")
        folder = self.enter_context(self._host.server_folder())
        path = str(folder.path / "mysql.sock")
        flags = ["--no-defaults", f"--datadir={folder.path}/data", f"--tmpdir={folder.path}", *_FLAGS]
        folder.run([installer, *flags, "--auth-root-authentication-method=normal", "--skip-test-db"])
        process = folder.start([binary, *flags, "--skip-networking", f"--socket={path}"], clock=True)
        server = _ready(RunningServer(process, path, ""))
        password = secrets.token_hex(16)
        with Session(server) as admin:  # a client can ask to change its user once it is past the gateway
            admin.run(f"ALTER USER root@localhost IDENTIFIED BY '{password}'")
        return replace(server, password=password)


def _ready(server: RunningServer) -> RunningServer:
    end = time.monotonic() + _START_TIME
    while True:
        try:
            with Session(server):
                return server
        except WorldUnavailable:
            if not server.process.alive() or time.monotonic() > end:
                raise WorldUnavailable(f"the MySQL server did not start:\n{server.process.log()}") from None
            time.sleep(0.02)
