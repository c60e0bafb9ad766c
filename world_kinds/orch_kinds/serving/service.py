"""A service of the repo's, however it is started."""

import re
import socket
import time
from collections.abc import Callable
from typing import Protocol

from orchestrator.plugin import Process, Runtime, WorldUnavailable

from .client import fetch
from .messages import Request

_DENIED_A_PORT = re.compile(r"(?is)\b(bind|listen)\b.{0,200}permission denied")
_OWN_PORT = "Under Landlock, a service can listen only on ${port}. Start it on that, or use bubblewrap or Docker."
_LOG_LINES = 30


class Service(Protocol):
    def start(self) -> None:
        """Launch it, unless that has been done. It may not be ready yet."""

    def connect(self) -> socket.socket:
        """A connection to its port. Raises `ConnectionError` if nothing listens there."""

    @property
    def exit_status(self) -> int | None:
        """None until it has been started and has ended."""

    def log(self) -> str:
        """The end of what it printed."""

    def stop(self) -> None: ...


class CommandService:
    """A shell command in the agent's runtime. A function for `command` is asked at the start, when `${…}` is known."""

    def __init__(self, runtime: Runtime, command: str | Callable[[], str], port: int) -> None:
        self._runtime, self._command, self._port = runtime, command, port
        self._process: Process | None = None

    def start(self) -> None:
        if self._process is None:
            command = self._command if isinstance(self._command, str) else self._command()
            # Nobody reads its standard output, so that goes to the log: a full pipe would block the service.
            env = {"PORT": str(self._port), "PYTHONUNBUFFERED": "1"}
            self._process = self._runtime.spawn(f"exec >&2; {command}", env)

    def connect(self) -> socket.socket:
        return self._runtime.connect(self._port)

    @property
    def exit_status(self) -> int | None:
        return self._process.exit_status if self._process else None

    def log(self) -> str:
        return self._process.log() if self._process else ""

    def stop(self) -> None:
        if self._process:
            self._process.stop()


def with_log(complaint: str, log: str) -> str:
    lines = "".join(f"\n  {line}" for line in log.strip().splitlines()[-_LOG_LINES:])
    return f"{complaint}\nIts log ends:{lines}" if lines else f"{complaint}\nIt printed nothing."


def death(status: int | None) -> str:
    """How a process ended. Empty if it has not."""
    if status is None:
        return ""
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def unavailable(service: Service, complaint: str) -> WorldUnavailable:
    """An error that shows the end of the service's log."""
    return WorldUnavailable(with_log(complaint, service.log()))


def require_running(service: Service, world: str, when: str = "") -> None:
    if how := death(service.exit_status):
        error = unavailable(service, f"the service of the world {world} {how} {when}".rstrip())
        raise WorldUnavailable(f"{error}\n{_OWN_PORT}") if _DENIED_A_PORT.search(str(error)) else error


def wait_healthy(service: Service, world: str, health: Request | None, seconds: float) -> None:
    """Start it, and wait until `health` gets a status under 400. With None, any answer in HTTP will do."""
    service.start()
    started = time.monotonic()
    while True:
        require_running(service, world, "before it was ready")
        try:
            left = max(started + seconds - time.monotonic(), 0.1)
            status = fetch(service.connect, health or Request("OPTIONS", "/"), min(left, 5)).status
            if health is None or status < 400:
                return
            why = f"{health.method} {health.target} answers {status}. Check `health`"
        except ConnectionRefusedError:
            why = "nothing listens on its port. Have it listen on 127.0.0.1 at ${port}, or give its own as `port`"
        except OSError as error:
            why = f"it gives no answer in HTTP ({error}). Check its port"
        waited = time.monotonic() - started
        if waited > seconds:
            complaint = f"the service of the world {world} was not ready in {seconds:g}s: {why}."
            raise unavailable(service, f"{complaint} If it is only slow, raise `start_time`.")
        time.sleep(min(0.01 + waited / 20, 0.25))
