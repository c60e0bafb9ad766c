"""The `Runtime` that a kind is given: one slot, for one world and one lease."""

import errno
import posixpath
import socket
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.contract.load import Contract
from orchestrator.errors import InputError, WorldUnavailable
from orchestrator.formats.input_files import open_input
from orchestrator.plugin.annex import Annex, Neighbour
from orchestrator.plugin.runtime import Address, Peer, Wiretap
from orchestrator.records.data import Ending
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.helper_process import loading
from orchestrator.sandbox.link import Link

from .endings import served_ending
from .programs import Programs
from .recorder import Recorder, Ticket
from .worker_helper import WorkerHelper
from .world_clock import WorldClock

T = TypeVar("T")
Serve = Callable[[Peer], socket.socket | None]
_ADVICE: dict[int | None, str] = {
    errno.EADDRINUSE: ". All hard-coded names lead to one address, so each world needs a port of its own.",
    errno.EACCES: ". This sandbox cannot give a port under 1024. Choose a higher one, or use --sandbox docker.",
}


class Service:
    """The `Process` that `spawn` gives."""

    def __init__(self, link: Link, channel: Channel) -> None:
        self._link = link
        self._channel = channel
        self.recv = channel.recv
        self.sendall = channel.sendall

    @property
    def exit_status(self) -> int | None:
        if not self._link.alive:
            raise self._link.unavailable()
        return self._channel.ended.code if self._channel.ended else None

    def log(self) -> str:
        return self._link.log(self._channel)

    def stop(self) -> None:
        with suppress(WorldUnavailable):
            self._link.request("stop", number=self._channel.number)


def _beside(contract: Contract, world: str) -> list[str]:
    """Return the worlds that are known not to call this one."""
    if world in contract.stand_ins:  # any service may call one without `uses`, but a stand-in runs no code
        return contract.stand_ins
    callers = {world}
    for name in contract.order:
        if callers.intersection(contract.uses[name]):
            callers.add(name)
    return [name for name in contract.order if name not in callers]


class WorldRecorder:
    """The `Recorder` that a kind is given, which reports calls as that world's."""

    def __init__(self, recorder: Recorder, world: str, contract: Contract) -> None:
        self._recorder = recorder
        self._world = world
        self._refusals = contract.refusals
        self._beside = _beside(contract, world)

    @property
    def recording(self) -> bool:
        return self._recorder.recording

    def before(self, tool: str, args: dict[str, Any]) -> Ticket | None:
        return self._recorder.before(tool, args, via=self._world, beside=self._beside)

    def after(self, ticket: Any, ending: Ending) -> None:
        self._recorder.after_classifying(ticket, partial(served_ending, ending, self._refusals(ticket.tool)))


class WorldRuntime:
    def __init__(self, programs: Programs, recorder: Recorder, clock: WorldClock, world: str) -> None:
        self._programs = programs
        self._slot = programs.slot
        self._world = world
        self._services: list[Service] = []
        self._annexes = ExitStack()
        self._make_wiretap: Callable[[], Wiretap] | None = None
        contract = programs.contract
        self.folder = f"{self._slot.layout.slot}/_worlds/{world}"
        self.tools = {name: tool.http for name, tool in contract.file.tools.items() if tool.world == world}
        given = {name: contract.file.tools[name].schema_ for name in self.tools}
        self.schemas = {name: schema for name, schema in given.items() if isinstance(schema, dict)}
        self.recorder = WorldRecorder(recorder, world, contract)
        self.tool_time = programs.limits.tool_time
        self.follow_clock = clock.add_follower
        self.helper = self._slot.helper
        self.connect = self._slot.link.connect

    def options(self, **own: Any) -> Any:
        return self._programs.contract.file.worlds[self._world].written_options.resolve(self._programs.scope.plus(own))

    def in_repo(self, path: str) -> str:
        inside = posixpath.normpath(posixpath.join(self._slot.root, path))
        if not f"{inside}/".startswith(f"{self._slot.layout.repo}/"):
            raise InputError(f"the world {self._world}: {path} is outside the repo. Give a path under runtime.root.")
        return inside

    def put(self, path: str, source: Path | bytes) -> None:
        if isinstance(source, bytes):
            self._slot.link.put(path, [source])
            return
        inputs = self._programs.contract.inputs
        is_users_file = inputs.has_copy(inputs.located(source))
        with open_input(source) if is_users_file else source.open("rb") as file:
            self._slot.link.put(path, iter(partial(file.read, 4 << 20), b""))

    def get(self, path: str, target: Path) -> None:
        self._slot.link.get(path, target)

    def resident(self, *sources: Path) -> WorkerHelper:
        return WorkerHelper(self._programs, self._world, sources)

    def run_at_start(self, source: Path, /, **args: Any) -> None:
        self._programs.run_at_start({**loading([source]), "function": "begin", "args": args})

    def spawn(self, command: str, env: Mapping[str, str] | None = None) -> Service:
        service = Service(self._slot.link, self._programs.spawn_service(command, env or {}, self._world))
        self._services.append(service)
        return service

    def free_port(self) -> int:
        port: int = self._slot.link.request("reserve")
        self._programs.ports.append(port)
        return port

    def route(self, serve: Serve, address: Address | None = None) -> int:
        port = self._listen(serve, address)
        self._programs.world_ports.setdefault(self._world, []).append(port)
        return port

    def wiretap(self, make: Callable[[], Wiretap]) -> None:
        self._make_wiretap = make

    def _listen(self, serve: Serve, address: Address | None = None) -> int:
        def connected(channel: Channel) -> None:
            onward = serve(channel)
            if onward:
                channel.join(onward, self._make_wiretap() if self._make_wiretap else None)

        try:
            return self._programs.listen(connected, int(address.rpartition(":")[2]) if address else 0)
        except OSError as error:
            advice = _ADVICE.get(error.errno, "") if address else ""
            raise WorldUnavailable(
                f"the world {self._world} cannot listen at {address or 'any port'}: {error.strerror}{advice}"
            ) from None

    def intercept(self, command: str, serve: Serve) -> None:
        self._programs.intercepts.append({"command": command, "port": self._listen(serve)})

    @contextmanager
    def annex(self, names: Sequence[str]) -> Iterator[Annex]:
        containers = self._programs.containers
        link, container = self.keep(("annex", *names), lambda: containers.launch(names))
        with closing(containers.annex(link, container, self._programs.routes)) as annex:
            self._annexes.callback(annex.close)
            yield annex

    def neighbours(self) -> dict[str, Neighbour]:
        values = self._programs.scope.values
        ports = self._programs.world_ports
        return {
            name: Neighbour(world.kind.id, values[name], ports.get(name, []), world.kind.addresses(world.options))
            for name, world in self._programs.contract.file.worlds.items()
            if name != self._world and name in values
        }

    def installed_kinds(self) -> Collection[str]:
        return self._programs.contract.reading.registry.kinds

    def variables(self) -> dict[str, str]:
        return self._programs.contract_variables(None, keys=False)

    def keep(self, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        return self._slot.keep((self._world, key), make)

    def stop_services(self) -> None:
        while self._services:
            self._services.pop().stop()
        self._annexes.close()
