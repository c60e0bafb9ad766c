"""A server from the installed binary or from an image, and connections to it."""

import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import redis

from orchestrator.plugin import Host, Server, WorldError, WorldUnavailable, WorldUsageError

ADMIN, AGENT, READER = "orch", "default", "reader"
_RIGHTS = {
    ADMIN: "+@all",
    # The server runs outside the sandbox, so the agent must not make it write files or open connections.
    AGENT: "+@all -@admin -migrate +config|get +client|list",
    READER: "+@read +select",
}
_START_TIME, _ANSWER_TIME, _BATCH = 60.0, 60.0, 1000
Command = Sequence[Any]


def _binary() -> str:
    found = shutil.which("redis-server") or shutil.which("valkey-server")
    if found:
        return found
    raise WorldUnavailable(
        "a redis world needs a server, and none is installed. Do one of:\n"
        "    install it, such as with:  apt install redis-server\n"
        "    use a container:           give the world `image: redis:7`, and use --sandbox docker"
    )


def describe_installed() -> str:
    version = subprocess.run([_binary(), "--version"], capture_output=True, text=True, check=False).stdout
    return f"{version.partition(' sha=')[0].strip()} at {_binary()}"


class Session:
    """One connection, which gives the server's replies as they are."""

    def __init__(self, server: "RunningServer", user: str, seconds: float = _ANSWER_TIME) -> None:
        self._server = server
        options: dict[str, Any] = {"username": user, "password": server.passwords[user], "protocol": 2}
        make: Any
        if isinstance(server.address, str):
            make, place = redis.UnixDomainSocketConnection, [server.address]
        else:
            make, place = redis.Connection, [server.address[0], str(server.address[1])]
        self._connection = make(*place, socket_timeout=seconds, **options)

    def run(self, *command: Any) -> Any:
        return self.run_all([command])[0]

    def run_all(self, commands: Iterable[Command]) -> list[Any]:
        waiting, replies = list(commands), []
        with self._blaming():
            for start in range(0, len(waiting), _BATCH):
                batch = waiting[start : start + _BATCH]
                self._connection.send_packed_command(self._connection.pack_commands(batch))
                replies += [self._connection.read_response() for _ in batch]
        return replies

    def pushed(self) -> list[bytes]:
        """Return the lines that the server has sent unasked. The answer to a PING marks their end."""
        with self._blaming():
            self._connection.send_command("PING")
            return list(iter(self._connection.read_response, b"PONG"))

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            self.close()  # replies may be left unread
            if isinstance(error, redis.ResponseError) and not str(error).startswith("BUSY "):
                raise WorldUsageError(str(error)) from error
            ended = "" if self._server.process.alive() else f"\nIt has ended:\n{self._server.process.log()}"
            raise WorldUnavailable(f"the Redis server does not answer: {error}{ended}") from error

    def close(self) -> None:
        self._connection.disconnect()


@dataclass(frozen=True)
class RunningServer:
    process: Server
    address: str | tuple[str, int]
    passwords: dict[str, str]

    def socket(self) -> socket.socket:
        made = socket.socket(socket.AF_UNIX if isinstance(self.address, str) else socket.AF_INET)
        try:
            made.connect(self.address)
        except OSError:
            made.close()
            raise
        return made

    def follows_clock(self) -> bool:
        """Put its clock a day ahead, and see whether it takes notice."""
        self.process.set_clock(timedelta(days=1))
        with closing(Session(self, ADMIN)) as admin:
            return int(admin.run("TIME")[0]) > time.time() + 3600

    def end_sessions(self) -> None:
        """A script that is still running holds up every other command, so it goes first."""
        with closing(Session(self, ADMIN)) as admin:
            with suppress(WorldUsageError):
                admin.run("SCRIPT", "KILL")
            admin.run("CLIENT", "KILL", "USER", AGENT)


class Supervisor(ExitStack):
    """A sandbox's server. One that has died, or that cannot be wiped, is replaced."""

    def __init__(self, host: Host, image: str | None) -> None:
        super().__init__()
        self._host, self._image = host, image
        self._running: RunningServer | None = None

    def wiped(self) -> RunningServer:
        if self._running:
            with suppress(WorldError), closing(Session(self._running, ADMIN)) as admin:
                self._running.end_sessions()
                admin.run_all([["FLUSHALL"], ["SCRIPT", "FLUSH"], ["FUNCTION", "FLUSH"], ["CONFIG", "RESETSTAT"]])
                return self._running
        self._running = None
        self.close()
        self._running = _ready(self._start())
        return self._running

    def _start(self) -> RunningServer:
        passwords = {user: secrets.token_hex(16) for user in _RIGHTS}
        flags = ["--save", "", "--appendonly", "no"]
        for user, rights in _RIGHTS.items():
            flags += ["--user", user, "on", f">{passwords[user]}", "~*", "&*", *rights.split()]
        if self._image:
            container = self.enter_context(
                self._host.container(self._image, port=6379, command=flags, scratch=["/data"], clock=True)
            )
            return RunningServer(container, container.address, passwords)
        binary, folder = _binary(), self.enter_context(self._host.server_folder())
        path = str(folder.path / "redis.sock")
        process = folder.start([binary, "--port", "0", "--unixsocket", path, *flags], clock=True)
        return RunningServer(process, path, passwords)


def _ready(server: RunningServer) -> RunningServer:
    end = time.monotonic() + _START_TIME
    while True:
        try:
            with closing(Session(server, ADMIN)) as admin:
                admin.run("PING")
            return server
        except WorldUnavailable:
            if not server.process.alive() or time.monotonic() > end:
                raise WorldUnavailable(
                    f"the Redis server did not start. It has to be version 7 or later.\n{server.process.log()}"
                ) from None
            time.sleep(0.005)
