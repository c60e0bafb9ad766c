"""One use of a slot, from the baseline."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.contract.cases import CellInteger, CellReal
from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.model import AgentEntry
from orchestrator.contract.scope import Scope
from orchestrator.plugin.data import Call, Change, Table
from orchestrator.plugin.diff import between
from orchestrator.plugin.errors import WorldUnavailable, WorldUsageError
from orchestrator.plugin.kinds import Kind, QueryLimits, Store
from orchestrator.plugin.text import suggest
from orchestrator.plugin.values import jsonable
from orchestrator.plugin.world import World
from orchestrator.sandbox.channel import Channel
from orchestrator.worker import wire

from .egress import Egress, EgressRecorder
from .endings import Ending, describe_exception, python_ending
from .processes import Died, Limit, OverLimit, ask_worker, deadline
from .slot import Slot, WorldRuntime
from .state import Differ, graded
from .tapping import Taps

PLACEHOLDER = "orch-placeholder"
IMPORT_TIME = 60.0  # at least this long, as importing is not the work that the limits are for
Shape = dict[tuple[str, str], Table]


@dataclass(frozen=True)
class Worlds:
    """What leases start from. While the baseline is being built, there is no `folder`."""

    kinds: Mapping[str, Kind[Any]]
    folder: Path | None = None
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    differ: Differ = field(default_factory=Differ)


@dataclass(frozen=True)
class Cast:
    """The agent of a trial, and where the tools' bodies are, so that its calls are recorded."""

    agent: AgentEntry
    sites: Sequence[Mapping[str, Any]]


class Lease:
    def __init__(self, contract: Contract, worlds: Worlds, slot: Slot, scope: Scope, limits: Limits) -> None:
        self.contract = contract
        self.slot = slot
        self.scope = scope
        self.limits = limits
        self.query_limits = QueryLimits(limits.query_time, limits.query_rows)
        self._egress = Egress(contract.file.runtime.allow_hosts)
        self.recorder = EgressRecorder(limits, self._net_changes, self._egress)
        self.taps = Taps(self.recorder, {name: tool.refusals for name, tool in contract.file.tools.items()})
        self.world = World(self)
        self.cast: Cast | None = None
        self.log = ""
        """The end of what the worker printed, once it has been stopped."""
        self.also_read: list[Path] = []
        """The files that `file` steps led to, besides their own."""
        self._worlds = worlds
        self._stores: dict[str, Store] | None = {}
        self._ports: list[int] = []
        addresses = [address for kind in worlds.kinds.values() for address in kind.addresses(kind.options)]
        self._names = [address.rpartition(":")[0].lower() for address in addresses]
        self._proxy_env: dict[str, str] = {}
        self._latest: Channel | None = None
        self._start: list[Change] = []
        self._worker: Channel | None = None
        self._loaded: dict[str, dict[str, Any]] = {}
        self._prepared = self._spawned = self._raised = False
        self._calling = threading.Lock()

    def open(self, stack: ExitStack) -> None:
        stack.callback(setattr, self, "_stores", None)
        for name, kind in self._worlds.kinds.items():
            baseline = self._worlds.folder and self._worlds.folder / name
            store = self.stores[name] = kind.open(WorldRuntime(self.slot, name, self._ports), baseline)
            stack.callback(store.close)
            self._worlds.differ.opened(name, store)
            self.scope = self.scope.plus({name: dict(store.placeholders)})
        if self.cast and self.contract.file.runtime.allow_hosts:
            port = self.slot.listen(self._egress.serve)
            self._proxy_env = self._egress.environment(port, self._names, self._ports)
            self._ports.append(port)
        stack.callback(self.kill)

    @property
    def stores(self) -> dict[str, Store]:
        if self._stores is None:
            raise WorldUsageError("this handle's lease has ended. Use it inside its `with` block.")
        return self._stores

    def oversize(self, world: str, table: str) -> str | None:
        rows = self._worlds.counts.get(world, {}).get(table, 0)
        if rows <= self.limits.state_rows:
            return None
        return (
            f"{table} has {rows:,} rows, and limits.state_rows is {self.limits.state_rows:,}. "
            "Use query() or changes(), or raise the limit."
        )

    def _graded(self, changes: Any) -> list[Change]:
        worlds = self.contract.file.worlds
        return [change for change in changes if graded(change, worlds[change.world].keys.ignore)]

    def _net_changes(self) -> list[Change]:
        return self._graded(self._worlds.differ.changes(self.stores)) if self._worlds.folder else []

    def changes(self) -> list[Change]:
        return self._graded(between(self._start, self._net_changes()))

    def shape(self) -> Shape:
        return {(name, table.name): table for name in self.stores for table in self.world[name].tables()}

    def begin(self) -> None:
        """What has happened so far was the set-up, and is not the agent's."""
        self._start = self._net_changes()
        self.recorder.forget()

    def environment(self) -> dict[str, str]:
        file, layout = self.contract.file, self.slot.layout
        env = {**layout.env, **self.contract.file_env}
        env |= file.runtime.env.resolve(self.scope) if file.runtime.env else {}
        for name in file.runtime.pass_env:
            env[name] = (self.cast and os.environ.get(name)) or PLACEHOLDER
        env |= self.cast.agent.env.resolve(self.scope) if self.cast and self.cast.agent.env else {}
        for name, world in file.worlds.items():
            env |= world.keys.env.resolve(self.scope.plus(self.stores[name].placeholders)) if world.keys.env else {}
        tapping = [layout.slot] if self.cast else []
        paths = [*tapping, self.slot.root, *filter(None, [env.get("PYTHONPATH")]), *layout.import_paths]
        return {**env, **self._proxy_env, "PYTHONPATH": ":".join(dict.fromkeys(paths))}

    def spawn(self, role: str, argv: Sequence[str] = ()) -> Channel:
        if not self._prepared:
            self.slot.link.routes["recorder"] = self.taps.serve
            taps = {"sites": self.cast.sites if self.cast else [], "ports": self._ports, "names": self._names}
            self.slot.link.put(f"{self.slot.layout.lease}/taps.json", [wire.encode(taps)])
        self._prepared = self._spawned = True
        self._latest = self.slot.link.spawn(role, self.environment(), self.slot.root, argv)
        return self._latest

    def ask(self, limit: Limit, op: str, **args: Any) -> dict[str, Any]:
        """Ask the worker, which starts on first use. After `OverLimit` or `Died`, the caller must `kill`."""
        self._worker = self._worker or self.spawn("worker")
        started, self._raised = time.monotonic(), False
        reply = ask_worker(self.slot.link, self._worker, {"op": op, **args}, limit)
        self._raised = "raised" in reply
        # A call's own setbacks are added by the recorder.
        return reply if op == "call" else {**reply, "setback": self._egress.setback(started)}

    def kill(self) -> None:
        """End every process that runs the repo's code, and then its sessions with the worlds.

        Raises `WorldUnavailable` if the agent crashed while an allowed host was out of reach: that is not its fault.
        """
        if not self._spawned or not self.slot.link.alive:
            return
        self._spawned = False
        crashed = self._raised or bool(self._latest and self._latest.ended and self._latest.ended.code)
        self.slot.link.request("kill", keep=self.slot.helper_channels())
        if self._worker and self._worker.ended:
            self.log = self._worker.ended.log
        self._worker, self._loaded = None, {}
        for store in self.stores.values():
            store.settle()
        if crashed and self.taps.killing and (outage := self._egress.outage()):
            raise WorldUnavailable(outage)

    def load_tool(self, name: str) -> dict[str, Any]:
        """What the worker finds out about a tool, or why it is `unreachable`."""
        if name not in self._loaded:
            limit = deadline(max(IMPORT_TIME, self.limits.tool_time), "limits.tool_time")
            try:
                reply = self.ask(limit, "load_tool", name=name, entry=self.contract.file.tools[name].entry)
            except (OverLimit, Died) as stop:
                self.kill()
                return {"unreachable": f"importing it failed: {stop}"}
            if "raised" in reply:
                reply["unreachable"] = f"importing it failed: {describe_exception(reply)}"
            self._loaded[name] = reply.get("result", reply)
        return self._loaded[name]

    def call(self, tool: str, args: dict[str, Any]) -> Call:
        """A call that orch makes itself. The tool is imported first, so that importing is no part of the call."""
        tools = self.contract.file.tools
        if tool not in tools:
            return Call(tool, args, "refused", detail=f"the contract has no tool {tool}. {suggest(tool, tools)}")
        with self._calling:
            found = self.load_tool(tool)
            args = _as_sent(args, found.get("schema", {}))
            ticket = self.recorder.before(tool, args, limited=False)
            assert ticket
            try:
                reply = (
                    found if "unreachable" in found else self.ask(self.recorder.exceeded, "call", name=tool, args=args)
                )
            except (OverLimit, Died) as stop:
                self.kill()
                return self.recorder.after(
                    ticket, Ending("crashed" if isinstance(stop, Died) else "timeout", None, str(stop))
                )
            return self.recorder.after(ticket, python_ending(reply, tools[tool].refusals))


def _as_sent(args: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments as a model would give them: JSON values."""

    def wants_text(name: str) -> bool:
        declared = schema.get("properties", {}).get(name, {})
        return {option.get("type") for option in declared.get("anyOf", [declared])} - {"null"} == {"string"}

    def sent(name: str, value: Any) -> Any:
        if isinstance(value, CellInteger | CellReal) and wants_text(name):
            return str(value)
        return value if isinstance(value, bytes) else jsonable(value)

    return {name: sent(name, value) for name, value in args.items()}
