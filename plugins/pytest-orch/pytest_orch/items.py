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


def _name(scenario: str, agent: str | None) -> str:
    """As pytest names a test with two parameters."""
    if agent is None:
        return scenario
    return f"{scenario[:-1]}-{agent}]" if scenario.endswith("]") else f"{scenario}[{agent}]"


def _headline(report: Report) -> str:
    """pytest's short summary shows only this."""
    if report.gate == "failed":
        return "the gate failed"
    if not report.trials:
        return f"the scenario is blocked: {report.scenarios[0].proof}"
    worst = min(report.trials, key=lambda one: ("error", "unknown", "failed", "passed").index(one.verdict))
    reason = "".join(char if char.isprintable() else " " for char in worst.reason.partition("\n")[0][:200])
    reason = reason if worst.verdict == "failed" else f"{worst.verdict}: {reason}"
    return reason.replace("##", "# #")  # an agent's text must not become a command to CI


class ScenarioFile(pytest.File):
    def __init__(self, *, repo: Repo, **others: Any) -> None:
        super().__init__(**others)
        self._repo = repo

    def collect(self) -> Iterator[ScenarioItem]:
        for scenario in self._repo.scenarios_in(self.path):
            for agent in dict.fromkeys(self.config.getoption("orch_agent") or [None]):
                name = _name(scenario.name, agent)
                yield ScenarioItem.from_parent(self, name=name, repo=self._repo, scenario=scenario, agent=agent)


class ScenarioItem(pytest.Item):
    def __init__(self, *, repo: Repo, scenario: ScenarioInfo, agent: str | None, **others: Any) -> None:
        super().__init__(**others)
        self.scenario = scenario
        self._repo, self._agents = repo, [] if agent is None else [agent]
        self._failure = ""
        self.add_marker("orch")
        self.extra_keyword_matches.update(scenario.tags)

    def _run(self, output: io.StringIO) -> Report:
        project, option = self._repo.opened(), self.config.getoption
        from orchestrator import OrchError

        try:
            return project.run(
                [self.scenario],
                agents=self._agents,
                trials=option("orch_trials"),
                model=option("orch_model"),
                min_pass_rate=option("orch_min_pass_rate"),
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
        report = self._run(output := io.StringIO())
        if report.state_verified:
            self.user_properties.append(("orch sandbox", f"{report.sandbox} ({report.isolation})"))
        else:
            self.user_properties.append(("orch state", "not verified: the trials act on the real deployment"))
        waived = [probe for probe in report.probes if probe.status == "waived"]
        self.user_properties += [("orch waived", f"{probe.id}: {probe.waiver}") for probe in waived]
        self._failure = f"{_headline(report)}\n\n{output.getvalue().rstrip()}" if report.exit_status else ""
        if report.exit_status > _AGENT_FAILED:
            pytest.fail(self._failure, pytrace=False)
        if not self._failure:
            self.add_report_section("call", "orch", output.getvalue())

    def runtest(self) -> None:
        if self._failure:
            pytest.fail(self._failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
