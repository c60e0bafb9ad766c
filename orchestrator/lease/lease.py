"""One use of a slot, from the baseline."""

from collections.abc import Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUsageError
from orchestrator.plugin.kinds import Kind, QueryLimits, Store
from orchestrator.plugin.world import World
from orchestrator.records.data import Call, Change, Table
from orchestrator.records.diff import between

from .changes import Differ, graded
from .egress import EgressRecorder
from .history import History
from .programs import AgentSetup, Programs
from .recorder import Recorder
from .runtime import WorldRuntime
from .slot import Slot
from .taps import Taps
from .tools import Tools

Shape = dict[tuple[str, str], Table]


@dataclass(frozen=True)
class Worlds:
    """What leases start from. While the baseline is being built, there is no `folder`."""

    kinds: Mapping[str, Kind[Any]]
    """Each after those that it uses."""
    folder: Path | None = None
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    differ: Differ = field(default_factory=Differ)


class Lease:
    def __init__(
        self,
        contract: Contract,
        worlds: Worlds,
        slot: Slot,
        scope: Scope,
        limits: Limits,
        agent_setup: AgentSetup | None,
    ) -> None:
        self.contract = contract
        self.slot = slot
        self.limits = limits
        self.query_limits = QueryLimits(limits.query_time, limits.query_rows)
        self.programs = Programs(contract, slot, scope, limits, agent_setup)
        self.recorder: Recorder = EgressRecorder(limits, self._net_changes, self.programs.egress)
        self.taps = Taps(self.recorder, contract.refusals, self.programs.egress.blocked)
        self.tools = Tools(self)
        self.world = World(self)
        self.runtimes = {name: WorldRuntime(self.programs, self.recorder, name) for name in worlds.kinds}
        self.built = list(worlds.kinds) if worlds.folder else []
        """The worlds that can be started: during a build, those whose steps have begun."""
        self.also_read: list[Path] = []
        """The files that `file` steps led to, besides their own."""
        self._worlds = worlds
        self._stores: dict[str, Store] | None = {}
        self._start: list[Change] = []
        self._agents_changes: list[Change] | None = None
        self._unsettled = False
        slot.link.routes["recorder"] = self.taps.serve

    @property
    def scope(self) -> Scope:
        return self.programs.scope

    @scope.setter
    def scope(self, scope: Scope) -> None:
        self.programs.scope = scope

    def open(self, stack: ExitStack) -> None:
        stack.callback(setattr, self, "_stores", None)
        self.programs.open_gateway()
        opened = {}
        for name, kind in self._worlds.kinds.items():
            stack.callback(self.runtimes[name].stop_services)
            store = opened[name] = kind.open(self.runtimes[name], self._worlds.folder and self._worlds.folder / name)
            stack.callback(store.close)
            self.scope = self.scope.plus({name: dict(store.placeholders)})
        self._stores = {name: opened[name] for name in self.contract.file.worlds}
        self.programs.open_proxy()
        stack.callback(self._abandon)
        for name, store in opened.items():
            self._worlds.differ.opened(name, store)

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

    def all_changes(self) -> list[Change]:
        """Since the set-up, whoever made them."""
        return self._graded(between(self._start, self._net_changes()))

    def changes(self) -> list[Change]:
        return self.all_changes() if self._agents_changes is None else list(self._agents_changes)

    def keep_history(self) -> None:
        self.recorder.history = History(self._start)

    def close_accounts(self) -> None:
        """From now on, `changes` are the agent's as they stand, so that every check sees the same."""
        net, history = self._net_changes(), self.recorder.history
        if history:
            history.note(net, False, False, len(self.recorder.calls))
        own = history.agents_changes() if history and history.shared else between(self._start, net)
        self._agents_changes = self._graded(own)

    def count_as_agents(self, changes: list[Change]) -> None:
        self._agents_changes = self._graded(changes)

    @property
    def has_services(self) -> bool:
        return any(kind.serves_tools for kind in self._worlds.kinds.values())

    def for_another_actor(self) -> "Lease":
        """The same worlds, with a worker of its own, whose calls are not recorded."""
        other = copy(self)
        other.programs, other.recorder = self.programs.untapped(), Recorder(self.limits, list)
        other.tools, other.world = Tools(other), World(other)
        return other

    def halted(self) -> str:
        """A `Limit` for waits that do not notice by themselves that the sandbox has gone, as it has after Ctrl-C."""
        if not self.slot.link.alive:
            raise self.slot.link.unavailable()
        return ""

    def shape(self) -> Shape:
        return {(name, table.name): table for name in self.stores for table in self.world[name].tables()}

    def start(self) -> None:
        """Get the worlds ready for the repo's code."""
        self._unsettled = True
        for name in self.built:
            self.stores[name].start()

    def begin(self) -> None:
        """What has happened so far, a service's start included, was the set-up, and is not the agent's."""
        self.start()
        self._start = self._net_changes()
        self.recorder.forget()

    def call(self, tool: str, args: dict[str, Any]) -> Call:
        return self.tools.call(tool, args)

    def kill(self, spare_services: bool = False) -> None:
        """End the agent and whatever it started, and then its requests and sessions in the worlds.

        A service's sessions cannot be told from the agent's, so `spare_services` leaves the worlds behind one.
        """
        if not (self.programs.running or self._unsettled) or not self.slot.link.alive:
            return
        services = [name for name, kind in self._worlds.kinds.items() if kind.serves_tools and spare_services]
        spared = {name for service in services for name in self.contract.uses[service]}
        self._unsettled = bool(spared)
        if self.programs.running:
            self.programs.end_factories()
            for store in self.stores.values():
                store.gather()
            self.programs.kill()
            self.tools.forget()
        for name in reversed(list(self._worlds.kinds)):
            if name not in spared or self._worlds.kinds[name].serves_tools:
                self.stores[name].settle()

    def _abandon(self) -> None:
        """Nothing more will be read, so nothing need be gathered or settled."""
        if self.programs.running and self.slot.link.alive:
            self.programs.kill()
