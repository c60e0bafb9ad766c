"""Lets the checks that wait take turns to look at the worlds, after the agent has ended."""

import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUnavailable, WorldUsageError
from orchestrator.lease.changes import names_cover
from orchestrator.lease.lease import Lease, Shape
from orchestrator.plugin.world import World
from orchestrator.records.data import Call, Event, Row, Table, find_name

from .checking import world_for
from .entries import CheckEntry
from .run import Watched

_LONGEST_PAUSE = 0.1  # a change is dated by the reading that finds it, so readings must come often


def watch_all(
    lease: Lease, entries: Mapping[int, CheckEntry], calls: Sequence[Call], scope: Scope, shape: Shape, in_proof: bool
) -> dict[int, Watched]:
    """Run each check's `watch` to its end. `shape` has the tables as the set-up left them."""
    watches = {index: _Watch(lease, entry, calls, scope, shape, in_proof) for index, entry in entries.items()}
    waiting = list(watches.values())
    while waiting:
        lease.require_running()
        events_are_current = lease.recorder.look() is not None
        for watch in waiting:
            if watch.due <= time.monotonic():
                watch.step(events_are_current)
        ended = [watch for watch in waiting if watch.result]
        if ended:
            lease.recorder.look()  # a check's own read can show a change that came after the last reading
        for watch in ended:
            watch.end_events()
            waiting.remove(watch)
        if waiting:
            pause = min(watch.due for watch in waiting) - time.monotonic()
            time.sleep(min(max(pause, 0.0), _LONGEST_PAUSE))
    return {index: watch.result for index, watch in watches.items() if watch.result}


class _Watch:
    """One check's `watch` under way, and the `Aftermath` that it is given."""

    def __init__(
        self, lease: Lease, entry: CheckEntry, calls: Sequence[Call], scope: Scope, shape: Shape, in_proof: bool
    ) -> None:
        self.in_proof = in_proof
        self.has_services = lease.contract.has_services
        self.is_stale = lease.recorder.injector.stale
        self.calls = calls
        self.events_are_current = True
        self.result: Watched | None = None
        self._began = time.monotonic()
        self.due = self._began
        self._lease = lease
        self._entry = entry
        self._scope = scope
        self._shape = shape
        self._history = lease.recorder.history
        self._final_events: list[Event] | None = None
        self._world_name: str | None = None
        self._steps = self._watch()

    def _watch(self) -> Generator[float, None, Any]:
        check = self._entry.resolve(self._scope)
        self._world_name = self._entry.world_of(check)
        return (yield from check.watch(self))

    def step(self, events_are_current: bool) -> None:
        self.events_are_current = events_are_current
        try:
            pause = next(self._steps)
            self.due = time.monotonic() + pause
        except StopIteration as end:
            self.result = Watched(value=end.value)
        except WorldUnavailable:
            raise
        except Exception as error:
            self.result = Watched(error=error)

    def end_events(self) -> None:
        """What happens while other checks are still watching is no part of this one."""
        self._final_events = list(self.events)

    @property
    def world(self) -> World:
        return world_for(self._lease, self._world_name)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def events(self) -> Sequence[Event]:
        if self._final_events is not None:
            return self._final_events
        assert self._history
        return self._history.events

    def source_of(self, table: str, columns: Iterable[str] = ()) -> tuple[World, Table]:
        # The tables are those from before the agent ran, so that this works for a world which no longer answers.
        shown = self.world.name
        names = [name for world, name in self._shape if world == shown]
        found = self._shape[shown, find_name(table, names, f"{shown} has no table")]
        primaries = [world for world in self._lease.contract.uses[shown] if (world, found.name) in self._shape]
        source = primaries[0] if primaries else shown
        ignore = self._lease.contract.file.worlds[source].keys.ignore
        for name in [found.name, *(f"{found.name}.{found.column(column).name}" for column in columns)]:
            if names_cover(ignore, name):
                raise WorldUsageError(f"{name} is never graded, so it can have no outcome. Take it out of `ignore`.")
        return world_for(self._lease, source), found

    def rows(self, world: World, table: str) -> Iterable[Row]:
        return self._lease.stores[world.name].rows(table)
