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
from orchestrator.lease.testbed import Testbed
from orchestrator.plugin.world import World
from orchestrator.records.results import Mode, Report, RunPlan

from .embedded import Notes, run_unstored
from .running import refuse_for_external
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
        self._is_open = False
        self._opening = threading.Lock()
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
        self._testbed = None
        self._is_open = False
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
        found = {
            ScenarioInfo(scenario.name, scenario.path, tuple(scenario.tags)): scenario
            for scenario in self._workspace.scenarios(names, ())
        }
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
        update_snapshots: bool = False,
        output: TextIO | None = None,
    ) -> Report:
        """As `orch run`, but the run is not stored. At its end, `output` gets what the command would have printed.

        A failed gate, a blocked scenario and every verdict are in the report. Whatever else stops a run is raised.
        """
        self._require_open()
        wanted = list(dict.fromkeys(self.scenarios() if scenarios is None else scenarios))
        problem = self._mistake_in(wanted, agents, trials, model, min_pass_rate)
        if problem:
            raise InputError(f"Project.run: {problem}")
        plan = RunPlan(scenarios=[info.name for info in wanted], agents=self._workspace.agents(agents), trials=trials)
        testbed: Testbed
        if self._workspace.are_external(plan.agents):
            refuse_for_external(model)
            model = "live"
            notes = Notes()
            testbed = self._workspace.connect(plan.agents, notes)
        else:
            notes = self._notes
            testbed = self._built()
        mode = model or testbed.contract.file.model.mode
        listed = [self._listed[info] for info in wanted]
        report = run_unstored(self._workspace, testbed, listed, plan, mode, min_pass_rate, update_snapshots)
        if output:
            notes.write(report, output)
        return report

    def _mistake_in(
        self,
        wanted: Sequence[ScenarioInfo],
        agents: Sequence[str],
        trials: int,
        model: object,
        min_pass_rate: float | None,
    ) -> str:
        if not wanted:
            return "there is no scenario to run"
        if any(info not in self._listed for info in wanted):
            return "give what this project's scenarios(NAME) returns"
        if isinstance(agents, str):
            return f"agents is a list, such as [{agents!r}]"
        if trials < 1:
            return f"trials is at least 1, not {trials}"
        if model is not None and model not in get_args(Mode):
            return f"model is one of {', '.join(get_args(Mode))}, not {model}"
        if min_pass_rate is not None and not 0 <= min_pass_rate <= 1:
            return f"min_pass_rate is from 0 to 1, not {min_pass_rate}"
        return ""
