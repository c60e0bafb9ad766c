"""One use of the worlds, from the baseline.

Changes are always read against the baseline. Those of one call, or of the agent after the set-up, are the difference
between two such readings, so a kind needs no notion of a checkpoint.

A lease for a deployed agent has no worlds and no sandbox. All that reads the worlds then finds nothing, which is what
lets such an agent take the same path through a trial as any other.
"""

import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUnavailable, WorldUsageError
from orchestrator.plugin.kinds import Kind, QueryLimits, Store
from orchestrator.plugin.world import World
from orchestrator.records.data import Call, Change, Table
from orchestrator.records.diff import between

from .background import Background, Unfinished
from .changes import Differ, graded, names_cover
from .egress import EgressRecorder
from .excuses import Excuses
from .history import History
from .luck import Luck, fresh_seed, seed_for
from .programs import Programs, SandboxAccess
from .recorder import Recorder
from .runtime import WorldRuntime
from .slot import Slot
from .start_up import StartUps
from .taps import Taps
from .tools import Tools
from .world_clock import WorldClock

Shape = dict[tuple[str, str], Table]
"""The tables of a lease, by their world and name."""


@dataclass(frozen=True)
class Worlds:
    """What leases start from."""

    kinds: Mapping[str, Kind[Any]]
    """Each after those that it uses."""
    folder: Path | None = None
    """The frozen baseline. None while it is being built."""
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """How many rows each table of each world has in the baseline."""
    differ: Differ = field(default_factory=Differ)
    clock_can_be_set: bool = False
    built: datetime | None = None
    """The instant at which the baseline's build began."""
    build_span: tuple[datetime, datetime] | None = None
    """The instants that lie before the end of that build, back to the run's own."""

    def start_for(self, instant: datetime) -> datetime:
        """Time ran on during the build. A lease starts after that, or its rows would look older than the seed's."""
        if self.build_span and self.build_span[0] <= instant < self.build_span[1]:
            return self.build_span[1]
        return instant


class Lease:
    def __init__(
        self,
        contract: Contract,
        worlds: Worlds,
        scope: Scope,
        limits: Limits,
        sandbox: SandboxAccess | None,
        stopping: threading.Event,
    ) -> None:
        self.contract = contract
        self.scope = scope
        """It gains the worlds' placeholders as they open, and each result that a step saves."""
        self.limits = limits
        self.clock = WorldClock(worlds.start_for(scope.now) if worlds.clock_can_be_set else None)
        self.luck = sandbox.luck if sandbox else Luck(fresh_seed())
        self.query_limits = QueryLimits(limits.query_time, limits.query_rows)
        self.stopping = stopping
        """Set once the command is being broken off."""
        self.built = list(worlds.kinds) if worlds.folder else []
        """The worlds that can be started: during a build, those whose steps have begun."""
        self.also_read: list[Path] = []
        """The files that `file` steps led to, besides their own."""
        self.changes_by_turn: dict[int, list[Change]] = {}
        """The changes since the set-up as each turn ended, if another followed it."""
        self._worlds = worlds
        self._stores: dict[str, Store] | None = {}
        self._changes_at_start: list[Change] = []
        self._agents_changes: list[Change] | None = None
        self._may_have_sessions = False
        self.excuses = Excuses(lambda world: self.stores[world].tables())
        self._calls_at_work: list[dict[str, Any]] = []
        """The arguments of the calls that have run since the last reading that succeeded."""

        self._programs: Programs | None = None
        self._background: Background | None = None
        if sandbox:
            self._programs = Programs(contract, sandbox, limits, lambda: self.scope)
            self._background = Background(self._programs)
            self.recorder: Recorder = EgressRecorder(
                limits, self._net_changes, self.clock, self.luck, self.programs.egress
            )
        else:
            self.recorder = Recorder(limits, self._net_changes, self.clock, self.luck)
        self.recorder.excuse_refusal = self._excuse_refusal
        self.start_ups = StartUps(self.recorder, self.excuses)
        if sandbox:
            taps = Taps(self.recorder, contract.refusals, self.programs.egress.blocked, self.start_ups)
            sandbox.slot.link.routes["recorder"] = taps.serve
        self.runtimes = {name: WorldRuntime(self.programs, self.recorder, self.clock, name) for name in worlds.kinds}
        self.tools = Tools(self)
        self.world = World(self)

    @property
    def has_sandbox(self) -> bool:
        return self._programs is not None

    @property
    def programs(self) -> Programs:
        """The processes in the sandbox."""
        if self._programs is None:
            raise WorldUsageError("this needs a sandbox, and an external agent has none")
        return self._programs

    @property
    def slot(self) -> Slot:
        return self.programs.slot

    @property
    def stores(self) -> dict[str, Store]:
        if self._stores is None:
            raise WorldUsageError("this handle's lease has ended. Use it inside its `with` block.")
        return self._stores

    def open(self, stack: ExitStack) -> None:
        """Open the worlds in the sandbox. Leaving the stack closes them, and ends the lease."""
        stack.callback(self._end)
        self.programs.open_gateway()
        opened = {}
        for name, kind in self._worlds.kinds.items():
            stack.callback(self.runtimes[name].stop_services)
            frozen = self._worlds.folder / name if self._worlds.folder else None
            store = kind.open(self.runtimes[name], frozen)
            stack.callback(store.close)
            opened[name] = store
            self.scope = self.scope.plus({name: dict(store.placeholders)})
        self._stores = {name: opened[name] for name in self.contract.file.worlds}
        self.programs.open_proxy()
        stack.callback(self._abandon)
        for name, store in opened.items():
            self._worlds.differ.opened(name, store)
        if self.clock.start:
            self.clock.move_to(self.clock.start)  # however long the worlds took to open
            self.clock.add_follower(self.slot.set_clock)

    def start(self) -> None:
        """Get the worlds ready for the repo's code."""
        self._may_have_sessions = True
        for name in self.built:
            self.stores[name].start()
        if self._background:
            self._background.wait_for_new_services()

    def begin(self) -> None:
        """End the set-up. What has happened so far, a service's start included, is not the agent's."""
        self.start()
        self._await_work_of_set_up()
        self._changes_at_start = self._net_changes()
        self.recorder.forget()

    def end_agents_start_up(self) -> None:
        """The agent is loaded, and has had no message yet. What it has written is set-up too."""
        self._await_work_of_set_up()
        changes = self.recorder.peek()
        if changes is not None:
            self.start_ups.count_as_set_up(self._changes_at_start, changes)

    def _await_work_of_set_up(self) -> None:
        if self._background:
            has_been_called = bool(self.recorder.calls)
            self._background.wait(has_been_called=has_been_called, for_services=has_been_called)
            self._background.unfinished.clear()

    def await_background(self, spare_services: bool = False) -> None:
        """Wait for the work that tools have left running. What does not end in time is then in `unfinished`."""
        if self._background and self._may_have_sessions:
            self._background.wait(has_been_called=True, for_services=not spare_services)

    @property
    def unfinished(self) -> list[Unfinished]:
        return list(self._background.unfinished) if self._background else []

    def begin_turn(self, turn: int) -> None:
        net = self.recorder.look() if turn > 1 else None
        if net is not None:
            self.changes_by_turn[turn - 1] = list(between(self._changes_at_start, net))
        self.recorder.turn = turn

    def keep_history(self) -> None:
        """From now on, note who makes each change."""
        self.recorder.keep_history(History(self._changes_at_start))

    def call(self, tool: str, args: dict[str, Any]) -> Call:
        return self.tools.call(tool, args)

    def now(self) -> datetime:
        return self.clock.now()

    def shape(self) -> Shape:
        return {(name, table.name): table for name in self.stores for table in self.world[name].tables()}

    def oversize(self, world: str, table: str) -> str | None:
        """Return a complaint if a table is too large for `state()`."""
        rows = self._worlds.counts.get(world, {}).get(table, 0)
        if rows <= self.limits.state_rows:
            return None
        return (
            f"{table} has {rows:,} rows, and limits.state_rows is {self.limits.state_rows:,}. "
            "Use query() or changes(), or raise the limit."
        )

    def all_changes(self) -> list[Change]:
        """Return the changes since the set-up, whoever made them."""
        return self._graded(between(self._changes_at_start, self._net_changes()))

    def changes(self) -> list[Change]:
        """Return the agent's changes once they have been frozen, and until then all since the set-up."""
        if self._agents_changes is None:
            return self.all_changes()
        return list(self._agents_changes)

    def freeze_changes(self) -> None:
        """Take the agent's changes as they stand now, so that every check sees the same."""
        net = self._net_changes()
        history = self.recorder.history
        if history:
            history.note(net, agent=False, other=False, calls=len(self.recorder.calls))
        if history and history.shared:
            self.count_as_agents(history.agents_changes())
        else:
            self.count_as_agents(between(self._changes_at_start, net))

    def count_as_agents(self, changes: Iterable[Change]) -> None:
        self._agents_changes = self._graded(changes)

    def for_another_actor(self) -> "Lease":
        """Return a lease on the same worlds with a worker of its own, whose calls are not recorded."""
        other = copy(self)
        other._programs = self.programs.untapped(lambda: other.scope)
        other.recorder = Recorder(self.limits, list, self.clock, Luck(seed_for(self.luck.seed, "another actor")))
        other._background = None
        other.start_ups = StartUps(other.recorder, self.excuses)
        other.tools = Tools(other)
        other.world = World(other)
        return other

    def require_running(self) -> None:
        """Raise `WorldUnavailable` after Ctrl-C, or once the sandbox has gone. For waits that would not notice."""
        if self.has_sandbox and not self.slot.link.alive:
            raise self.slot.link.unavailable()
        if self.stopping.is_set():
            raise WorldUnavailable("orch is stopping")

    def kill(self, spare_services: bool = False) -> None:
        """End the agent and whatever it started, and then its requests and sessions in the worlds.

        A service's sessions cannot be told from the agent's, so `spare_services` leaves the worlds behind one.
        """
        if not self.has_sandbox or not self.slot.link.alive:
            return
        if not (self.programs.running or self._may_have_sessions):
            return
        spared = self._worlds_behind_services() if spare_services else set()
        self._may_have_sessions = bool(spared)
        if self.programs.running:
            self.programs.end_factories()
            for store in self.stores.values():
                store.gather()
            self.programs.kill()
            self.tools.forget()
        for name, kind in reversed(list(self._worlds.kinds.items())):
            if name not in spared or kind.serves_tools:
                self.stores[name].settle()

    def _worlds_behind_services(self) -> set[str]:
        services = [name for name, kind in self._worlds.kinds.items() if kind.serves_tools]
        return {name for service in services for name in self.contract.uses[service]}

    def _graded(self, changes: Iterable[Change]) -> list[Change]:
        worlds = self.contract.file.worlds
        return [change for change in changes if graded(change, worlds[change.world].keys.ignore)]

    def _net_changes(self) -> list[Change]:
        if not self._worlds.folder:
            return []
        self._calls_at_work += self.recorder.running_arguments
        net = self.excuses.apply(self._graded(self._worlds.differ.changes(self.stores)), self._calls_at_work)
        self._calls_at_work = []
        return net

    def _excuse_refusal(self, tool: str, changes_before: list[Change]) -> None:
        entry = self.contract.file.tools.get(tool)
        if not entry or not entry.refusal_may_change:
            return
        changes_after = self.recorder.peek()
        if changes_after is not None:
            changes = between(changes_before, changes_after)
            self.excuses.count_as_not_made(
                change for change in changes if names_cover(entry.refusal_may_change, change.table)
            )

    def _abandon(self) -> None:
        """Kill what still runs. Nothing more will be read, so nothing need be gathered or settled."""
        if self.programs.running and self.slot.link.alive:
            self.programs.kill()

    def _end(self) -> None:
        self._stores = None
