"""Runs for a program that keeps a project open and asks many times: the gate is passed once, and nothing is stored."""

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import TextIO

from orchestrator.contract.scenario import Scenario
from orchestrator.lease.testbed import Testbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Mode, Report, RunPlan
from orchestrator.report.terminal import Terminal
from orchestrator.runs.exit_status import exit_status
from orchestrator.runs.summary import conclude
from orchestrator.sandbox.disk import locked, state_folder
from orchestrator.trials.jobs import plan_jobs
from orchestrator.trials.trial import run_trial

from .gating import GateResult, gate
from .instants import jobs_at_their_instants
from .pipeline import prove_all
from .snapshots import SnapshotStage
from .workspace import Workspace


def run_unstored(
    workspace: Workspace,
    testbed: Testbed,
    scenarios: Sequence[Scenario],
    plan: RunPlan,
    mode: Mode,
    min_pass_rate: float | None,
    update_snapshots: bool,
) -> Report:
    report = Report(command="run", started=datetime.now(UTC), plan=plan, model=mode, min_pass_rate=min_pass_rate)
    testbed.once("gate", lambda: _gate_in_turn(testbed)).add_to(report, testbed)
    proofs = prove_all(testbed, scenarios, False, report, SnapshotStage(workspace, update_snapshots))
    if proofs:
        jobs = plan_jobs(testbed, proofs, plan.agents, plan.trials, (), mode)
        testbed.warn_of_side_effects()
        report.planned = len(jobs)
        with closing(jobs_at_their_instants(workspace, testbed, jobs)) as groups:
            for own_testbed, group in groups:
                report.trials += own_testbed.each(partial(run_trial, own_testbed), group, "trials")
        conclude(report, plan.agents)
    report.exit_status = exit_status(report)
    return report


def _gate_in_turn(testbed: Testbed) -> GateResult:
    """Of several processes that start together, one probes and the others find its result in the cache."""
    with locked(state_folder(testbed.contract.repo) / "cache" / "gate.lock"):
        return gate(testbed)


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
