"""A service of the repo's, however it is started."""

import re
import socket
import time
from collections.abc import Callable
from typing import Protocol

from orchestrator.net.client import Client
from orchestrator.net.errors import NotConnected
from orchestrator.net.messages import Request
from orchestrator.plugin import Process, Runtime, WorldUnavailable

_DENIED_A_PORT = re.compile(r"(?is)\b(bind|listen)\b.{0,200}permission denied")
_OWN_PORT = "Under Landlock, a service can listen only on ${port}. Start it on that, or use bubblewrap or Docker."
_LOG_LINES = 30
_LONGEST_HEALTH_CHECK = 5


class Service(Protocol):
    def start(self) -> None:
        """Launch it, unless that has been done. It may not be ready yet."""

    def connect(self) -> socket.socket:
        """Return a connection to its port. Raises `ConnectionError` if nothing listens there."""

    @property
    def exit_status(self) -> int | None:
        """Its exit status, which is None until it has been started and has ended."""

    def log(self) -> str:
        """Return the end of what it printed."""

    def stop(self) -> None: ...


class CommandService:
    """A shell command in the agent's runtime. `command` is called at the start, when `${…}` is known."""

    def __init__(self, runtime: Runtime, command: Callable[[], str], port: int) -> None:
        self._runtime = runtime
        self._command = command
        self._port = port
        self._process: Process | None = None

    def start(self) -> None:
        if self._process is None:
            env = {"PORT": str(self._port), "PYTHONUNBUFFERED": "1"}
            # Nobody reads its standard output, so that goes to the log: a full pipe would block the service.
            self._process = self._runtime.spawn(f"exec >&2; {self._command()}", env)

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


def client_for(service: Service) -> Client:
    """Return a client for the requests that orch itself makes of a service."""
    return Client("http://localhost", connect=service.connect)


def with_log(complaint: str, log: str) -> str:
    """Return the complaint, followed by the last lines of the log."""
    lines = log.strip().splitlines()[-_LOG_LINES:]
    if not lines:
        return f"{complaint}\nIt printed nothing."
    return "\n  ".join([f"{complaint}\nIts log ends:", *lines])


def describe_exit(status: int) -> str:
    """Return how a process ended, as the rest of a sentence about it."""
    if status < 0:
        return f"was killed by signal {-status}"
    return f"exited with status {status}"


def unavailable(service: Service, complaint: str) -> WorldUnavailable:
    """Return an error that shows the end of the service's log."""
    return WorldUnavailable(with_log(complaint, service.log()))


def require_running(service: Service, world: str, when: str = "") -> None:
    """Raise `WorldUnavailable` if the service has ended. `when` finishes the sentence that says so."""
    status = service.exit_status
    if status is None:
        return
    message = with_log(f"the service of the world {world} {describe_exit(status)} {when}".rstrip(), service.log())
    if _DENIED_A_PORT.search(message):
        message += f"\n{_OWN_PORT}"
    raise WorldUnavailable(message)


def wait_healthy(service: Service, world: str, health: Request | None, seconds: float) -> None:
    """Start the service, and wait until `health` gets a status under 400. With None, any answer in HTTP will do."""
    service.start()
    client = client_for(service)  # after the start, so that the HTTP library loads while the service does
    started = time.monotonic()
    while True:
        require_running(service, world, "before it was ready")
        time_left = max(started + seconds - time.monotonic(), 0.1)
        problem = _health_problem(client, health, min(time_left, _LONGEST_HEALTH_CHECK))
        if problem is None:
            return
        waited = time.monotonic() - started
        if waited > seconds:
            complaint = f"the service of the world {world} was not ready in {seconds:g}s: {problem}."
            raise unavailable(service, f"{complaint} If it is only slow, raise `start_time`.")
        time.sleep(min(0.01 + waited / 20, 0.25))


def _health_problem(client: Client, health: Request | None, seconds: float) -> str | None:
    """Return why the service is not ready, or None if it is."""
    try:
        response = client.fetch(health or Request("OPTIONS", "/"), seconds=seconds)
    except NotConnected:
        return "nothing listens on its port. Have it listen on 127.0.0.1 at ${port}, or give its own as `port`"
    except OSError as error:
        return f"it gives no answer in HTTP ({error}). Check its port"
    if health and response.status >= 400:
        return f"{health.method} {health.target} answers {response.status}. Check `health`"
    return None
