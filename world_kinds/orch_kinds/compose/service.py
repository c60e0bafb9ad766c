"""A Compose service and those that it depends on, for one lease."""

import socket
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext

from orchestrator.plugin import Annex, Guest, Host, Runtime, WorldUnavailable, WorldUsageError

from .definition import Definition
from .rendering import renderer
from .wiring import Wiring

_PATIENCE = 120  # seconds for a service that another waits for


class Stack:
    def __init__(
        self, host: Host, runtime: Runtime, name: str, file: str | None, uses: Sequence[str], port: int | None
    ) -> None:
        self._host, self._runtime, self._name, self._file = host, runtime, name, file
        self._uses, self._port = uses, port
        self._stack = ExitStack()
        self._lock = threading.Lock()
        self._guests: dict[str, Guest] = {}
        self._door: tuple[Annex, int] | None = None
        worlds = runtime.neighbours()
        for world in uses:
            if not worlds[world].ports:
                raise WorldUsageError(
                    f"the Compose service {name} uses the world {world}, and a container cannot reach a "
                    f"{worlds[world].kind} world, which has no address. Start the service with `run` instead."
                )

    def start(self) -> None:
        with self._lock:
            if self._door is None:
                try:
                    self._door = self._launch()
                except BaseException:
                    self._remove()
                    raise

    def _launch(self) -> tuple[Annex, int]:
        host, runtime, variables = self._host, self._runtime, self._runtime.variables()
        file = host.keep(("compose", self._file), lambda: renderer(host, self._file)).render(variables)
        wiring = Wiring(file, self._name, runtime.neighbours(), self._uses, runtime.installed_kinds())
        port = self._port or _only_port(wiring.main)
        routes = wiring.routes(port)
        images = {service.name: self._image(service) for service in wiring.started}
        names = sorted({name for service in wiring.services.values() for name in service.names})
        annex = self._stack.enter_context(runtime.annex(names))
        for at, route in routes.items():
            annex.expose(at, route)
        for service in wiring.started:
            for name, condition in service.needs.items():
                if name in self._guests:
                    self._await(wiring.services[name], condition)
            env = {**wiring.environment(service), **variables}
            self._guests[service.name] = annex.run(service.launch(images[service.name], env, host.repo))
        return annex, port

    def _image(self, service: Definition) -> str:
        key = "compose image", self._file, service.name, repr(service.build), service.keys.get("image")
        return self._host.keep(key, lambda: nullcontext(service.image(self._host)))

    def _await(self, service: Definition, condition: str) -> None:
        guest, end = self._guests[service.name], time.monotonic() + _PATIENCE
        to_its_end = condition == "service_completed_successfully"
        while condition != "service_started":
            status, left = guest.exit_status, end - time.monotonic()
            if status == 0 if to_its_end else status is None and guest.healthy(service.health_test, min(left, 30)):
                return
            if status is not None or left < 0:
                late = f"{'had not ended' if to_its_end else 'was not healthy'} after {_PATIENCE}s"
                raise WorldUnavailable(
                    f"{service.file.shown}: the service {service.name}, which {self._name} depends on, "
                    f"{late if status is None else f'exited with status {status}'}. Its log ends:\n{guest.log()}"
                )
            time.sleep(0.1)

    def connect(self) -> socket.socket:
        if not (door := self._door):
            raise ConnectionRefusedError(f"the service {self._name} is not running")
        return door[0].connect(door[1])

    @property
    def exit_status(self) -> int | None:
        guest = self._guests.get(self._name)
        return guest.exit_status if guest else None

    def log(self) -> str:
        guests = dict(self._guests)
        main = guests.pop(self._name, None)
        failed = [
            f"{name} exited with status {status}: {guest.log()[-500:]}"
            for name, guest in guests.items()
            if (status := guest.exit_status)
        ]
        return "\n".join([main.log() if main else "", *failed]).strip()

    def stop(self) -> None:
        with self._lock:
            self._remove()

    def _remove(self) -> None:
        self._door, self._guests = None, {}
        self._stack.close()


def _only_port(service: Definition) -> int:
    if len(ports := service.ports) != 1:
        has = f"has the ports {', '.join(map(str, ports))}" if ports else "has no `ports` or `expose`"
        raise service.error(f"{has}. Give its world the one at which it serves HTTP, as in `port: 8000`.")
    return ports[0]
