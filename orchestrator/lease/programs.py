"""The processes of a lease that run the repo's code, and the environment that they get."""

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
from .luck import Luck
from .processes import Died, Limit, OverLimit, ask_worker, deadline, held_to
from .slot import Slot

PLACEHOLDER = "orch-placeholder"
IMPORT_TIME = 60.0  # at least this long, as importing is not the work that the limits are for

GatewayVariables = Callable[[Contract, int, Mapping[str, str], Sequence[int]], dict[str, str]]
"""Given the gateway's port, a process's variables and the worlds' ports: the variables that lead it to the gateway."""


@dataclass(frozen=True)
class AgentSetup:
    """How a lease is prepared for a trial's agent."""

    agent: AgentEntry
    sites: Sequence[Mapping[str, Any]]
    """Where the tools' bodies are, so that the agent's calls to them are recorded."""
    live: bool = True
    """Whether `pass_env` has its real values and `allow_hosts` is open."""
    gateway_variables: GatewayVariables | None = None


@dataclass(frozen=True)
class SandboxAccess:
    """What a lease has of a sandbox."""

    slot: Slot
    containers: Services
    agent_setup: AgentSetup | None
    """None unless the lease is for a trial."""
    shares_the_disk: bool
    """False for a container, whose folders are the agent's own to fill."""
    luck: Luck
    passed_variables: Mapping[str, str]
    """Real values for `pass_env`, in a lease that has no agent."""


class ModelRoute(Protocol):
    """The model gateway, as a lease sees it."""

    @property
    def waited(self) -> float: ...
    def serve(self, channel: Channel) -> None: ...
    def exceeded(self) -> str: ...


class Programs:
    """Starts and ends the worker, commands and services of one lease."""

    def __init__(self, contract: Contract, sandbox: SandboxAccess, limits: Limits, scope: Callable[[], Scope]) -> None:
        """`scope` gives the lease's scope as it then stands."""
        self.contract = contract
        self.slot = sandbox.slot
        self.containers = sandbox.containers
        self.agent_setup = sandbox.agent_setup
        self.shares_the_disk = sandbox.shares_the_disk
        self.limits = limits
        self.egress = Egress(contract.file.runtime.allow_hosts)
        self.model: ModelRoute | None = None
        self.ports: list[int] = []
        self.routes: dict[int, Callable[[Channel], None]] = {}
        self.world_ports: dict[str, list[int]] = {}
        self.intercepts: list[dict[str, Any]] = []
        self.names = _hard_coded_host_names(contract)
        self.log = ""
        """The end of what the worker printed, once it has been stopped."""
        self.running = False
        """Whether the worker or a command may be running."""
        self.busy = False
        """Whether the worker has a request that it has not answered."""
        self.may_have_background_work = False
        """Whether the worker had any other thread, task or process when it last answered."""
        self.aside: Future[Channel] = Future()
        """The worker's second channel, which it opens once it has loaded a kind's modules."""
        self.aside_lock = threading.Lock()
        self._luck = sandbox.luck
        self._passed_variables = sandbox.passed_variables
        self._scope = scope
        self._variables = jsonable(dict(scope().values))
        self._proxy_port = 0
        self._gateway_port = 0
        self._service_channels: list[int] = []
        self._worker: Channel | None = None
        self._has_sent_taps = False
        self._start_requests: list[dict[str, Any]] = []
        self._has_open_factories = False
        self.slot.link.routes["aside"] = self._hold_aside
        self.slot.keep("limits", lambda: held_to(self.slot.link, contract.file.limits))

    @property
    def scope(self) -> Scope:
        return self._scope()

    def untapped(self, scope: Callable[[], Scope]) -> "Programs":
        """Return programs for steps beside a running agent. What they start is killed with the agent."""
        other = copy(self)
        other.agent_setup = None
        other._scope = scope
        other._worker = None
        other._proxy_port = 0
        other._has_sent_taps = True
        return other

    def listen(self, serve: Callable[[Channel], None], port: int = 0) -> int:
        bound = self.slot.listen(serve, port)
        self.ports.append(bound)
        self.routes[bound] = serve
        return bound

    def open_gateway(self) -> None:
        """Open the gateway's port before the worlds: a kind may start a service, which must not get a real key."""
        if self.agent_setup and self.agent_setup.gateway_variables:
            self._gateway_port = self.listen(self._serve_model)

    def route_models_to(self, gateway: ModelRoute) -> None:
        """Say who answers on that port. A gateway is made from the open lease, so it cannot be given sooner."""
        self.model = gateway

    def open_proxy(self) -> None:
        if self._is_live and self.contract.file.runtime.allow_hosts:
            self._proxy_port = self.listen(self.egress.serve)

    def variables(self, agent: AgentEntry | None = None) -> dict[str, str]:
        """Return the contract's variables, with those that lead to the gateway and the proxy."""
        env = self.contract_variables(agent, keys=self._is_live)
        if self.agent_setup and self.agent_setup.gateway_variables:
            world_ports = [port for ports in self.world_ports.values() for port in ports]
            env |= self.agent_setup.gateway_variables(self.contract, self._gateway_port, env, world_ports)
        if self._proxy_port:
            direct_ports = [port for port in self.ports if port != self._proxy_port]
            env |= self.egress.environment(self._proxy_port, self.names, direct_ports)
        return env

    def contract_variables(self, agent: AgentEntry | None, *, keys: bool) -> dict[str, str]:
        """Return the variables that the contract sets. Without `keys`, those of `pass_env` are placeholders."""
        file = self.contract.file
        env = dict(self.contract.file_env)
        if file.runtime.env:
            env |= file.runtime.env.resolve(self.scope)
        for name in file.runtime.pass_env:
            real_value = os.environ.get(name) if keys else self._passed_variables.get(name)
            env[name] = real_value or PLACEHOLDER
        if agent and agent.env:
            env |= agent.env.resolve(self.scope)
        for name, world in file.worlds.items():
            if world.keys.env:
                env |= world.keys.env.resolve(self.scope.plus(self.scope.values[name]))
        return env

    def run_at_start(self, request: dict[str, Any]) -> None:
        """Have each later worker and Python service carry out a helper's request as it starts."""
        self._start_requests.append(request)
        self.slot.link.put(self._start_file, [wire.encode(self._start_requests)])

    def spawn(self, role: str, argv: Sequence[str] = ()) -> Channel:
        self._send_taps()
        self.running = True
        return self.slot.link.spawn(role, self._environment(self.agent_setup), self.slot.root, argv)

    def spawn_service(self, command: str, env: Mapping[str, str], world: str) -> Channel:
        """Start a world's service. If the trial's agent lives in it, it is tapped as any agent is."""
        agent_setup = None
        if self.agent_setup and self.agent_setup.agent.world == world:
            agent_setup = self.agent_setup
            self._send_taps()
        whole_env = {**self._environment(agent_setup), **env}
        if agent_setup is None:  # the sitecustomize then only lets the core wait for background work
            whole_env["PYTHONPATH"] = f"{self.slot.layout.slot}:{whole_env['PYTHONPATH']}"
            whole_env[wire.SERVICE_OF] = world
        channel = self.slot.link.spawn("command", whole_env, self.slot.root, ["/bin/sh", "-c", command])
        self._service_channels.append(channel.number)
        return channel

    @property
    def worker(self) -> Channel:
        """The one process that imports the repo's code. It starts on first use."""
        if self._worker is None:
            self._worker = self.spawn("worker")
        return self._worker

    def ask(self, limit: Limit, op: str, **args: Any) -> dict[str, Any]:
        """Send the worker a request, and return its reply. After `OverLimit` or `Died`, the caller must `kill`."""
        started = time.monotonic()
        self.busy = True
        reply = ask_worker(self.slot.link, self.worker, {"op": op, "vars": self._variables, **args}, limit)
        self.busy = False
        self._has_open_factories = reply["has_endings"]
        self.may_have_background_work = reply["may_have_background_work"]
        if op == "call":  # the recorder adds a call's own setbacks
            return reply
        setback = self.egress.setback(started)
        return {**reply, "setback": setback.note if setback else ""}

    def end_factories(self) -> None:
        """Let the factories of `inject` run their clean-up, which may commit."""
        if self._has_open_factories and not self.busy:
            with suppress(OverLimit, Died):
                self.ask(deadline(self.limits.tool_time, "limits.tool_time"), "end")

    def kill(self) -> None:
        """End every process but the worlds' services and helpers."""
        self.slot.link.request("kill", keep=[*self.slot.helper_channels(), *self._service_channels])
        if self._worker and self._worker.ended:
            self.log = self._worker.ended.log
        self._worker = None
        self.aside = Future()
        self.running = False
        self.busy = False
        self.may_have_background_work = False
        self._has_open_factories = False

    @property
    def _is_live(self) -> bool:
        return self.agent_setup is not None and self.agent_setup.live

    @property
    def _start_file(self) -> str:
        return f"{self.slot.layout.lease}/at-start.json"

    def _serve_model(self, channel: Channel) -> None:
        if self.model:
            self.model.serve(channel)

    def _hold_aside(self, channel: Channel) -> None:
        self.aside.set_result(channel)
        channel.wait_closed(None)

    def _environment(self, agent_setup: AgentSetup | None) -> dict[str, str]:
        layout = self.slot.layout
        agent = agent_setup.agent if agent_setup else None
        env = {**layout.env, **self.variables(agent)}
        if self._start_requests:
            env[wire.AT_START] = self._start_file
        paths = []
        if agent_setup:
            paths.append(layout.slot)  # it has the sitecustomize that taps the tools
        paths.append(self.slot.root)
        if env.get("PYTHONPATH"):
            paths.append(env["PYTHONPATH"])
        paths += layout.import_paths
        return {**env, "PYTHONPATH": ":".join(dict.fromkeys(paths))}

    def _send_taps(self) -> None:
        """Write the file from which each Python process in the sandbox learns what to tap."""
        if self._has_sent_taps:
            return
        taps: dict[str, Any] = {
            "sites": self.agent_setup.sites if self.agent_setup else self._luck.sites,
            "seed": self._luck.process_seed,
            "ports": self.ports,
            "names": self.names,
            "intercepts": self.intercepts,
            "in_trial": self.agent_setup is not None,
        }
        self.slot.link.put(f"{self.slot.layout.lease}/taps.json", [wire.encode(taps)])
        self._has_sent_taps = True


def _hard_coded_host_names(contract: Contract) -> list[str]:
    names = []
    for world in contract.file.worlds.values():
        for address in world.kind.addresses(world.options):
            names.append(address.rpartition(":")[0].lower())
    return names
