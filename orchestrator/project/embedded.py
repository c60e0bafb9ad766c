"""Runs for a program that keeps a project open and asks many times: the gate is passed once, and nothing is stored."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TextIO

from orchestrator.contract.scenario import Scenario
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Report
from orchestrator.report.terminal import Terminal
from orchestrator.runs.summary import conclude
from orchestrator.sandbox.disk import locked, state_folder
from orchestrator.trials.jobs import plan_jobs

from .gating import gate
from .pipeline import prove_all
from .staging import Stage, trial_on


def _gated(testbed: Stage) -> Report:
    """Of several processes that start together, one probes and the others find its result in the cache."""
    with locked(state_folder(testbed.contract.repo) / "cache" / "gate.lock"):
        gate(testbed, report := Report())
    return report


def run_unstored(testbed: Stage, scenarios: Sequence[Scenario], asked: Report) -> Report:
    """`asked` has the plan, the model and the pass rate."""
    plan, mode = asked.plan, asked.model
    assert plan and mode
    started = datetime.now(UTC)
    report = testbed.once("gated", lambda: _gated(testbed)).model_copy(deep=True)
    report.command, report.started = "run", started
    report.plan, report.model, report.min_pass_rate = plan, mode, asked.min_pass_rate
    if report.gate != "failed" and (proofs := prove_all(testbed, scenarios, False, report)):
        jobs = plan_jobs(testbed, proofs, plan.agents, plan.trials, (), mode)
        if not isinstance(testbed, SandboxTestbed):
            testbed.warn()
        report.planned, report.trials = len(jobs), testbed.each(lambda job: trial_on(testbed, job), jobs, "trials")
        conclude(report, plan.agents)
    return report


class Notes(Reporter):
    """A note made as the project opened bears on every run, so each run's text has them all."""

    def __init__(self) -> None:
        self._notes: dict[str, None] = {}

    def note(self, text: str) -> None:
        self._notes[text] = None

    def write(self, report: Report, output: TextIO) -> None:
        terminal = Terminal(output)
        for note in list(self._notes):
            terminal.note(note)
        if report.gate:
            terminal.gated(report)
        if report.scenarios:
            terminal.proved(report)
        terminal.finish(report)
