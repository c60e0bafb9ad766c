"""The processes of a lease that run the repo's code, and what they are told."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.docker.services import Services
from orchestrator.values import jsonable
from orchestrator.worker import wire

from .egress import Egress
from .processes import Died, Limit, OverLimit, ask_worker, deadline, held_to
from .slot import Slot

PLACEHOLDER = "orch-placeholder"
IMPORT_TIME = 60.0  # at least this long, as importing is not the work that the limits are for


@dataclass(frozen=True)
class AgentSetup:
    """The agent of a trial, and where the tools' bodies are, so that its calls are recorded."""

    agent: AgentEntry
    sites: Sequence[Mapping[str, Any]]
    live: bool = True
    """Whether `pass_env` is real and `allow_hosts` open."""
    to_gateway: Callable[[Contract, int, Mapping[str, str], Sequence[int]], dict[str, str]] | None = None
    """Given the gateway's port, a process's variables and the worlds' ports: the variables that lead it there."""


class ModelRoute(Protocol):
    @property
    def waited(self) -> float: ...
    def serve(self, channel: Channel) -> None: ...
    def exceeded(self) -> str: ...


class Programs:
    containers: Services
    """Set by the testbed before the worlds open."""

    def __init__(
        self, contract: Contract, slot: Slot, scope: Scope, limits: Limits, agent_setup: AgentSetup | None
    ) -> None:
        self.contract, self.slot, self.scope, self.limits, self.agent_setup = contract, slot, scope, limits, agent_setup
        self.egress = Egress(contract.file.runtime.allow_hosts)
        self.model: ModelRoute | None = None
        self.ports: list[int] = []
        self.routes: dict[int, Callable[[Channel], None]] = {}
        self.world_ports: dict[str, list[int]] = {}
        self.intercepts: list[dict[str, Any]] = []
        self.log = ""
        """The end of what the worker printed, once it has been stopped."""
        self.running = False
        """Whether the worker or a command may be."""
        self.busy = False
        """Whether the worker has a request that it has not answered."""
        self.aside: Future[Channel] = Future()
        """The worker's second channel, which it opens once it has a resident."""
        self.aside_lock = threading.Lock()
        worlds = contract.file.worlds.values()
        self.names = [one.rpartition(":")[0].lower() for world in worlds for one in world.kind.addresses(world.options)]
        self._variables = jsonable(dict(scope.values))
        self._proxy = self._gateway = 0
        self._services: list[int] = []
        self._worker: Channel | None = None
        self._prepared = self._has_endings = False
        slot.link.routes["aside"] = self._hold_aside
        slot.keep("limits", lambda: held_to(slot.link, contract.file.limits))

    def _hold_aside(self, channel: Channel) -> None:
        self.aside.set_result(channel)
        channel.wait_closed(None)

    def untapped(self) -> "Programs":
        """For steps beside a running agent. What they start is killed with it."""
        other = copy(self)
        other.agent_setup, other._worker, other._proxy, other._prepared = None, None, 0, True
        return other

    def listen(self, serve: Callable[[Channel], None], port: int = 0) -> int:
        bound = self.slot.listen(serve, port)
        self.ports.append(bound)
        self.routes[bound] = serve
        return bound

    def open_gateway(self) -> None:
        """Before the worlds open, as a kind may start a service then, which must not get a real key."""
        if self.agent_setup and self.agent_setup.to_gateway:
            self._gateway = self.listen(lambda channel: self.model.serve(channel) if self.model else None)

    def open_proxy(self) -> None:
        if self.agent_setup and self.agent_setup.live and self.contract.file.runtime.allow_hosts:
            self._proxy = self.listen(self.egress.serve)

    def variables(self, agent: AgentEntry | None = None) -> dict[str, str]:
        env = self.contract_variables(agent, keys=bool(self.agent_setup and self.agent_setup.live))
        if self.agent_setup and self.agent_setup.to_gateway:
            worlds = [port for ports in self.world_ports.values() for port in ports]
            env |= self.agent_setup.to_gateway(self.contract, self._gateway, env, worlds)
        direct = [port for port in self.ports if port != self._proxy]
        return env | (self.egress.environment(self._proxy, self.names, direct) if self._proxy else {})

    def contract_variables(self, agent: AgentEntry | None, *, keys: bool) -> dict[str, str]:
        file, env = self.contract.file, dict(self.contract.file_env)
        env |= file.runtime.env.resolve(self.scope) if file.runtime.env else {}
        for name in file.runtime.pass_env:
            env[name] = (keys and os.environ.get(name)) or PLACEHOLDER
        env |= agent.env.resolve(self.scope) if agent and agent.env else {}
        for name, world in file.worlds.items():
            env |= world.keys.env.resolve(self.scope.plus(self.scope.values[name])) if world.keys.env else {}
        return env

    def _environment(self, agent_setup: AgentSetup | None) -> dict[str, str]:
        layout = self.slot.layout
        env = {**layout.env, **self.variables(agent_setup.agent if agent_setup else None)}
        tapping = [layout.slot] if agent_setup else []
        paths = [*tapping, self.slot.root, *filter(None, [env.get("PYTHONPATH")]), *layout.import_paths]
        return {**env, "PYTHONPATH": ":".join(dict.fromkeys(paths))}

    def _prepare(self) -> None:
        if not self._prepared:
            sites = self.agent_setup.sites if self.agent_setup else []
            taps: dict[str, Any] = {
                "sites": sites,
                "ports": self.ports,
                "names": self.names,
                "intercepts": self.intercepts,
            }
            taps["in_trial"] = bool(self.agent_setup)
            self.slot.link.put(f"{self.slot.layout.lease}/taps.json", [wire.encode(taps)])
        self._prepared = True

    def spawn(self, role: str, argv: Sequence[str] = ()) -> Channel:
        self._prepare()
        self.running = True
        return self.slot.link.spawn(role, self._environment(self.agent_setup), self.slot.root, argv)

    def spawn_service(self, command: str, env: Mapping[str, str], world: str) -> Channel:
        """A service in which the trial's agent lives is tapped, as any agent is."""
        agent_setup = self.agent_setup if self.agent_setup and self.agent_setup.agent.world == world else None
        if agent_setup:
            self._prepare()
        argv = ["/bin/sh", "-c", command]
        channel = self.slot.link.spawn("command", {**self._environment(agent_setup), **env}, self.slot.root, argv)
        self._services.append(channel.number)
        return channel

    @property
    def worker(self) -> Channel:
        """It starts on first use."""
        self._worker = self._worker or self.spawn("worker")
        return self._worker

    def ask(self, limit: Limit, op: str, **args: Any) -> dict[str, Any]:
        """After `OverLimit` or `Died`, the caller must `kill`."""
        started, self.busy = time.monotonic(), True
        reply = ask_worker(self.slot.link, self.worker, {"op": op, "vars": self._variables, **args}, limit)
        self.busy, self._has_endings = False, reply["has_endings"]
        # A call's own setbacks are added by the recorder.
        return reply if op == "call" else {**reply, "setback": self.egress.setback(started)}

    def end_factories(self) -> None:
        if self._has_endings and not self.busy:
            with suppress(OverLimit, Died):
                self.ask(deadline(self.limits.tool_time, "limits.tool_time"), "end")

    def kill(self) -> None:
        """End them all, but for the worlds' services."""
        self.slot.link.request("kill", keep=[*self.slot.helper_channels(), *self._services])
        if self._worker and self._worker.ended:
            self.log = self._worker.ended.log
        self._worker, self.aside = None, Future()
        self.running = self.busy = self._has_endings = False
