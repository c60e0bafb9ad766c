"""A scenario as a test.

pytest calls a fault in the set-up an error, and one in the test a failure. So the trials run in the set-up, which
raises unless the agent got a fair verdict, and the test itself only reads that verdict.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .repos import Repo

if TYPE_CHECKING:
    from orchestrator import ScenarioInfo
    from orchestrator.plugin import Report

_AGENT_FAILED = 1
_VERDICTS_WORST_FIRST = ("error", "unknown", "failed", "passed")


def _test_name(scenario: str, agent: str | None) -> str:
    """Add the agent to the scenario's name, in the way that pytest adds a parameter."""
    if agent is None:
        return scenario
    if scenario.endswith("]"):
        return f"{scenario[:-1]}-{agent}]"
    return f"{scenario}[{agent}]"


def _headline(report: Report) -> str:
    """Return the first line of a failure, which is all that pytest's short summary shows."""
    if report.gate == "failed":
        return "the gate failed"
    if not report.trials:
        for change in report.scenarios[0].tool_changes[:1]:
            return f"the scenario is blocked: {change.tool or 'a tool'} no longer does what its snapshot pins"
        return f"the scenario is blocked: {report.scenarios[0].proof}"
    worst = min(report.trials, key=lambda trial: _VERDICTS_WORST_FIRST.index(trial.verdict))
    first_line = worst.reason.partition("\n")[0][:200]
    reason = "".join(char if char.isprintable() else " " for char in first_line)
    if worst.verdict != "failed":
        reason = f"{worst.verdict}: {reason}"
    return reason.replace("##", "# #")  # an agent's text must not become a command to CI


class ScenarioFile(pytest.File):
    """A scenario's file. It gives a test for each of its cases and each chosen agent."""

    def __init__(self, *, repo: Repo, **others: Any) -> None:
        super().__init__(**others)
        self._repo = repo

    def collect(self) -> Iterator[ScenarioItem]:
        for scenario in self._repo.scenarios_in(self.path):
            for agent in dict.fromkeys(self.config.getoption("orch_agent") or [None]):
                name = _test_name(scenario.name, agent)
                yield ScenarioItem.from_parent(self, name=name, repo=self._repo, scenario=scenario, agent=agent)


class ScenarioItem(pytest.Item):
    """One agent's trials of one scenario. With no `agent`, it is the contract's first."""

    def __init__(self, *, repo: Repo, scenario: ScenarioInfo, agent: str | None, **others: Any) -> None:
        super().__init__(**others)
        self.scenario = scenario
        self._repo = repo
        self._agents = [] if agent is None else [agent]
        self._failure = ""
        self.add_marker("orch")
        self.extra_keyword_matches.update(scenario.tags)

    def _run(self, output: io.StringIO) -> Report:
        project = self._repo.open_project()  # this comes first, as it checks that orch can be imported
        from orchestrator import OrchError

        try:
            return project.run(
                [self.scenario],
                agents=self._agents,
                trials=self.config.getoption("orch_trials"),
                model=self.config.getoption("orch_model"),
                min_pass_rate=self.config.getoption("orch_min_pass_rate"),
                update_snapshots=self.config.getoption("orch_update_snapshots"),
                output=output,
            )
        except BaseException as error:
            self._repo.close()  # a run that is broken off stops its sandboxes, so the next test opens new ones
            if not isinstance(error, OrchError):
                raise
            problem = str(error)
        pytest.fail(problem, pytrace=False)

    def setup(self) -> None:
        if self.config.getoption("setuponly", False):  # it promises to run no test, and a live model costs money
            return
        output = io.StringIO()
        report = self._run(output)
        self._add_properties(report)
        if not report.exit_status:
            self.add_report_section("call", "orch", output.getvalue())
            self._failure = ""  # from an earlier attempt, if a plugin reruns the test
            return
        self._failure = f"{_headline(report)}\n\n{output.getvalue().rstrip()}"
        if report.exit_status > _AGENT_FAILED:
            pytest.fail(self._failure, pytrace=False)

    def _add_properties(self, report: Report) -> None:
        if report.state_verified:
            self.user_properties.append(("orch sandbox", f"{report.sandbox} ({report.isolation})"))
        else:
            self.user_properties.append(("orch state", "not verified: the trials act on the real deployment"))
        for probe in report.probes:
            if probe.status == "waived":
                self.user_properties.append(("orch waived", f"{probe.id}: {probe.waiver}"))
        passes = [trial for trial in report.trials if trial.verdict == "passed"]
        for agent, fault in dict.fromkeys((trial.agent, fault) for trial in passes for fault in trial.unstruck_faults):
            self.user_properties.append(("orch fault never struck", f"{agent}: {fault}"))
            self.warn(pytest.PytestWarning(f"{agent} passed a trial in which the fault {fault} never struck"))

    def runtest(self) -> None:
        if self._failure:
            pytest.fail(self._failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
