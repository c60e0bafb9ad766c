"""The `Bench` that probe suites are given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from orchestrator.contract import model
from orchestrator.contract.entrypoints import ToolEntry
from orchestrator.lease.checking import run_check
from orchestrator.lease.lab import Lab
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.plugin.catalog import Catalog
from orchestrator.plugin.kinds import Store
from orchestrator.plugin.probes import Played, Tool
from orchestrator.plugin.results import Trial
from orchestrator.plugin.world import World

T = TypeVar("T")
U = TypeVar("U")


class LabBench:
    def __init__(self, lab: Lab, suite: str) -> None:
        self._lab = lab
        self._suite = suite
        self.worlds = list(lab.contract.file.worlds)
        self.stand_ins = [name for name, one in lab.contract.file.worlds.items() if one.kind.stands_in(one.options)]
        self.strict = lab.contract.file.probes.strict
        self.once = lab.once

    @cached_property
    def tools(self) -> dict[str, Tool]:
        tools, loaded = {}, self._lab.toolbox.found
        with self._lab.lease() as lease:
            for name, found in loaded.items():
                listed = self._lab.contract.file.tools.get(name) or ToolEntry(world=found["world"])
                tools[name] = Tool(
                    name,
                    found.get("schema", {}),
                    listed.example.resolve(lease.scope) if listed.example else None,
                    listed.writes,
                    listed.refusal_may_change,
                    found.get("unreachable", ""),
                    listed.world,
                )
        return tools

    @property
    def catalog(self) -> Catalog:
        return self._lab.catalog

    @contextmanager
    def lease(self) -> Iterator[World]:
        with self._lab.lease() as lease:
            yield lease.world

    def store(self, world: World) -> Store:
        return world._store

    def each(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return self._lab.each(work, items, f"{self._suite} probes")

    def sequences(self) -> Sequence[Played]:
        return self.once("sequences", lambda: [self._play(one) for one in self._lab.contract.file.probes.sequences])

    def _play(self, sequence: model.Sequence) -> Played:
        with self._lab.lease() as lease:
            try:
                run_steps(lease, sequence.calls)
            except StepFailed as failure:
                return Played(sequence.name, lease.recorder.calls, str(failure))
            lease.kill()
            problem = ""
            if sequence.state:
                nobody = Trial(scenario=sequence.name, agent="", number=1)
                problem = run_check(lease, sequence.state, nobody, lease.scope, sequence.world).detail
            return Played(sequence.name, lease.recorder.calls, problem)
