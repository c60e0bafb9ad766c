"""A Compose service and those that it depends on, for one lease."""

import socket
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext

from orchestrator.formats.shortening import end_of
from orchestrator.plugin import Annex, Guest, Host, Runtime, WorldUnavailable, WorldUsageError

from .definition import Definition
from .rendering import renderer
from .wiring import Wiring

_DEPENDENCY_TIMEOUT = 120  # seconds
_HEALTH_TEST_TIMEOUT = 30  # seconds


class Stack:
    """The containers of the service `name` and of its dependencies. They share one private network."""

    def __init__(
        self, host: Host, runtime: Runtime, name: str, file: str | None, uses: Sequence[str], port: int | None
    ) -> None:
        self._host = host
        self._runtime = runtime
        self._name = name
        self._file = file
        self._uses = uses
        self._port = port
        self._cleanup = ExitStack()
        self._lock = threading.Lock()
        self._containers: dict[str, Guest] = {}
        self._endpoint: tuple[Annex, int] | None = None
        worlds = runtime.neighbours()
        for world in uses:
            if not worlds[world].ports:
                raise WorldUsageError(
                    f"the Compose service {name} uses the world {world}, and a container cannot reach a "
                    f"{worlds[world].kind} world, which has no address. Start the service with `run` instead."
                )

    def start(self) -> None:
        with self._lock:
            if self._endpoint is None:
                try:
                    self._endpoint = self._launch()
                except BaseException:
                    self._remove()
                    raise

    def _launch(self) -> tuple[Annex, int]:
        """Start the containers. Return their network, and the port in it at which the main service listens."""
        variables = self._runtime.variables()
        compose = self._host.keep(("compose", self._file), lambda: renderer(self._host, self._file))
        file = compose.render(variables)
        wiring = Wiring(file, self._name, self._runtime.neighbours(), self._uses, self._runtime.installed_kinds())
        port = self._port or _only_port(wiring.main)
        routes = wiring.routes(port)
        images = {service.name: self._image(service) for service in wiring.started}

        host_names: set[str] = set()
        for service in wiring.services.values():
            host_names.update(service.names)
        network = self._cleanup.enter_context(self._runtime.annex(sorted(host_names)))
        self._runtime.follow_clock(network.set_clock)
        for network_port, sandbox_port in routes.items():
            network.expose(network_port, sandbox_port)

        for service in wiring.started:
            for name, condition in service.needs.items():
                if name in self._containers and condition != "service_started":
                    self._await(wiring.services[name], condition)
            env = {**wiring.environment(service), **variables}
            self._containers[service.name] = network.run(service.launch(images[service.name], env, self._host.repo))
        return network, port

    def _image(self, service: Definition) -> str:
        key = "compose image", self._file, service.name, repr(service.build), service.keys.get("image")
        return self._host.keep(key, lambda: nullcontext(service.image(self._host)))

    def _await(self, service: Definition, condition: str) -> None:
        """Wait until a dependency has finished or is healthy, whichever the condition asks for."""
        container = self._containers[service.name]
        deadline = time.monotonic() + _DEPENDENCY_TIMEOUT
        must_finish = condition == "service_completed_successfully"
        while True:
            status = container.exit_status
            if must_finish and status == 0:
                return
            if status is not None:
                raise self._dependency_failed(service, f"exited with status {status}")
            seconds_left = deadline - time.monotonic()
            if seconds_left < 0:
                problem = "had not ended" if must_finish else "was not healthy"
                raise self._dependency_failed(service, f"{problem} after {_DEPENDENCY_TIMEOUT}s")
            if not must_finish and container.healthy(service.health_test, min(seconds_left, _HEALTH_TEST_TIMEOUT)):
                return
            time.sleep(0.1)

    def _dependency_failed(self, service: Definition, problem: str) -> WorldUnavailable:
        return WorldUnavailable(
            f"{service.file.shown}: the service {service.name}, which {self._name} depends on, {problem}. "
            f"Its log ends:\n{self._containers[service.name].log()}"
        )

    def connect(self) -> socket.socket:
        endpoint = self._endpoint  # Another thread may stop the service meanwhile.
        if endpoint is None:
            raise ConnectionRefusedError(f"the service {self._name} is not running")
        network, port = endpoint
        return network.connect(port)

    @property
    def exit_status(self) -> int | None:
        container = self._containers.get(self._name)
        return container.exit_status if container else None

    def log(self) -> str:
        """Return the main service's log, followed by the end of the log of each dependency that has failed."""
        containers = dict(self._containers)
        main = containers.pop(self._name, None)
        parts = [main.log()] if main else []
        for name, container in containers.items():
            status = container.exit_status
            if status:
                parts.append(f"{name} exited with status {status}: {end_of(container.log(), 500)}")
        return "\n".join(parts).strip()

    def stop(self) -> None:
        with self._lock:
            self._remove()

    def _remove(self) -> None:
        self._endpoint = None
        self._containers = {}
        self._cleanup.close()


def _only_port(service: Definition) -> int:
    ports = service.ports
    if len(ports) == 1:
        return ports[0]
    problem = "has no `ports` or `expose`"
    if ports:
        problem = "has the ports " + ", ".join(str(port) for port in ports)
    raise service.error(f"{problem}. Give its world the one at which it serves HTTP, as in `port: 8000`.")
