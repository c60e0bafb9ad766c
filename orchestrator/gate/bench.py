"""The `Bench` that probe suites are given."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, TypeVar

from orchestrator.contract import model
from orchestrator.contract.entrypoints import ToolEntry
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError
from orchestrator.grading.checking import run_check
from orchestrator.lease.lease import Lease
from orchestrator.lease.recorder import Recorder
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.plugin.catalog import Catalog
from orchestrator.plugin.kinds import Store
from orchestrator.plugin.probes import Played, Tool
from orchestrator.plugin.world import World
from orchestrator.records.data import Ending
from orchestrator.records.results import Trial

T = TypeVar("T")
U = TypeVar("U")


def covers(waiver: str, probe_id: str) -> bool:
    return waiver == probe_id or fnmatchcase(probe_id, waiver)


class _WorldListener:
    """All worlds report to one recorder, so that a tool may fail in one and recover in another."""

    def __init__(self, recorder: Recorder, world: str) -> None:
        self._recorder = recorder
        self._world = world

    def failed(self, error: str) -> None:
        self._recorder.world_error = f"the world {self._world} answered: {error}"

    def succeeded(self) -> None:
        self._recorder.world_error = ""


class SandboxBench:
    def __init__(self, testbed: SandboxTestbed, suite: str) -> None:
        self._testbed = testbed
        self._suite = suite
        self.worlds = list(testbed.contract.file.worlds)
        self.stand_ins = testbed.contract.stand_ins
        self.strict = testbed.contract.file.probes.strict
        self.once = testbed.once

    @contextmanager
    def _lease(self) -> Iterator[Lease]:
        """A tool whose world has died only seems to refuse or crash, and that must not become a probe's result."""
        with self._testbed.lease() as lease:
            lease.excuses.new_definitions = True
            for name, store in lease.stores.items():
                store.listen(_WorldListener(lease.recorder, name))
            yield lease
            if any(call.changes is None for call in lease.recorder.calls):
                lease.kill()  # if the tool only held a lock, the world can now be read
                lease.changes()

    def is_waived(self, probe_id: str) -> bool:
        return any(covers(pattern, probe_id) for pattern in self._testbed.contract.file.probes.waive)

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return self.once("tools", self._tools)

    def _tools(self) -> dict[str, Tool]:
        loaded = self._testbed.toolbox.found
        with self._lease() as lease:
            scope = lease.scope
        tools = self.each(lambda name: self._tool(name, loaded[name], scope), loaded)
        return {tool.name: tool for tool in tools}

    def _tool(self, name: str, found: Mapping[str, Any], scope: Scope) -> Tool:
        listed = self._testbed.contract.file.tools.get(name) or ToolEntry(world=found["world"])
        required_steps = self._testbed.contract.requires(name)
        unmet = None
        if required_steps and "unreachable" not in found:
            with self._lease() as lease:
                try:
                    run_steps(lease, required_steps)
                    unmet = ""
                    scope = lease.scope  # the example may use what those steps saved
                except StepFailed as failure:
                    unmet = str(failure)
        example = listed.example.resolve(scope) if listed.example and not unmet else None
        is_python_with_given_schema = listed.schema_ and not listed.world
        return Tool(
            name,
            found.get("schema", {}),
            example,
            listed.writes,
            listed.refusal_may_change,
            found.get("unreachable", ""),
            listed.world,
            unmet,
            listed.dispatch,
            found.get("defaulted", ()) if is_python_with_given_schema else None,
        )

    @property
    def catalog(self) -> Catalog:
        return self._testbed.catalog

    @contextmanager
    def lease(self, tool: str | None = None) -> Iterator[World]:
        with self._lease() as lease:
            try:
                run_steps(lease, self._testbed.contract.requires(tool or ""))
            except StepFailed as failure:
                raise InputError(f"what {tool} requires worked once, and then did not: {failure}") from None
            yield lease.world

    def call_unknown(self, tool: str, name: str) -> Ending:
        with self._lease() as lease:
            return lease.tools.call_unknown(tool, name)

    def store(self, world: World) -> Store:
        return world._store

    def each(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return self._testbed.each(work, items, f"{self._suite} probes")

    def sequences(self) -> Sequence[Played]:
        sequences = self._testbed.contract.file.probes.sequences
        return self.once("sequences", lambda: [self._play(sequence) for sequence in sequences])

    def _play(self, sequence: model.Sequence) -> Played:
        with self._lease() as lease:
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
