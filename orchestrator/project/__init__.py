"""A repository with its contract: the way in for Python programs, and what the commands are made of."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TextIO, get_args

from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError, WorldUsageError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.world import World
from orchestrator.records.results import Mode, Report, RunPlan

from .embedded import Notes, run_unstored
from .staging import Stage, refuse_for_external
from .workspace import Workspace


@dataclass(frozen=True)
class ScenarioInfo:
    """A scenario, or one of its cases, as `Project.scenarios` lists it."""

    name: str
    path: Path
    tags: tuple[str, ...]


class Project:
    """A repository's worlds and scenarios. Opening it builds the baseline if that is stale; it needs no gate.

    With an external agent in the contract, that waits until a lease or another agent needs it.
    `sandbox` is as `--sandbox` takes it. Leases may nest, and may be taken from several threads.
    """

    def __init__(self, repo: str | os.PathLike[str] = ".", *, sandbox: str | None = None) -> None:
        self._workspace = Workspace(repo, sandbox)
        self._stack = ExitStack()
        self._testbed: SandboxTestbed | None = None
        self._is_open, self._opening = False, threading.Lock()
        self._notes = Notes()
        self._listed: dict[ScenarioInfo, Scenario] = {}

    def __enter__(self) -> Self:
        if self._is_open:
            raise WorldUsageError("this project is already open")
        if not any(agent.external for agent in self._workspace.contract.file.agents.values()):
            self._built()
        self._is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self._testbed, self._is_open = None, False
        self._stack.close()

    def _require_open(self) -> None:
        if not self._is_open:
            raise WorldUsageError("open the project first:  with orchestrator.Project(repo) as project:")

    def _built(self) -> SandboxTestbed:
        with self._opening:
            if not self._testbed:
                with ExitStack() as stack:
                    self._testbed = self._workspace.open(stack, self._notes)
                    self._stack = stack.pop_all()
            return self._testbed

    @contextmanager
    def lease(self) -> Iterator[World]:
        """Fresh worlds, from the baseline. The handle is the first one's."""
        self._require_open()
        with self._built().lease() as lease:
            yield lease.world

    def scenarios(self, *names: str) -> list[ScenarioInfo]:
        """Those that `orch run NAME…` would take; by default all. The project need not be open."""
        found = {ScenarioInfo(one.name, one.path, tuple(one.tags)): one for one in self._workspace.scenarios(names, ())}
        self._listed |= found
        return list(found)

    def run(
        self,
        scenarios: Iterable[ScenarioInfo] | None = None,
        *,
        agents: Sequence[str] = (),
        trials: int = 1,
        model: Mode | None = None,
        min_pass_rate: float | None = None,
        output: TextIO | None = None,
    ) -> Report:
        """As `orch run`, but the run is not stored. At its end, `output` gets what the command would have printed.

        A failed gate, a blocked scenario and every verdict are in the report. Whatever else stops a run is raised.
        """
        self._require_open()
        wanted = list(dict.fromkeys(self.scenarios() if scenarios is None else scenarios))
        for wrong, problem in (
            (not wanted, "there is no scenario to run"),
            (any(one not in self._listed for one in wanted), "give what this project's scenarios(NAME) returns"),
            (isinstance(agents, str), f"agents is a list, such as [{agents!r}]"),
            (trials < 1, f"trials is at least 1, not {trials}"),
            (model not in (None, *get_args(Mode)), f"model is one of {', '.join(get_args(Mode))}, not {model}"),
            (not 0 <= (min_pass_rate or 0) <= 1, f"min_pass_rate is from 0 to 1, not {min_pass_rate}"),
        ):
            if wrong:
                raise InputError(f"Project.run: {problem}")
        plan = RunPlan(scenarios=[one.name for one in wanted], agents=self._workspace.agents(agents), trials=trials)
        testbed: Stage
        if self._workspace.are_external(plan.agents):
            refuse_for_external(model)
            notes, model = Notes(), "live"
            testbed = self._workspace.connect(plan.agents, notes)
        else:
            notes, testbed = self._notes, self._built()
        asked = Report(plan=plan, model=model or testbed.contract.file.model.mode, min_pass_rate=min_pass_rate)
        report = run_unstored(testbed, [self._listed[one] for one in wanted], asked)
        if output:
            notes.write(report, output)
        return report
