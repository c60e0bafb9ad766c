"""Plays a scenario with no agent: its set-up, then a solution, a mutant of one, or nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.lease.checking import run_check
from orchestrator.lease.lab import Lab
from orchestrator.lease.lease import Lease, Shape
from orchestrator.lease.steps import StepFailed, resolved, run_step, run_steps
from orchestrator.plugin.data import Call
from orchestrator.plugin.results import CheckResult, Trial

Tamper = Callable[[int, Step], Sequence[Step] | None]
"""Given a step and its index: the calls to make in its place, however they end; or None to leave it."""


@dataclass
class Run:
    """What was done on a lease since its set-up."""

    lease: Lease
    trial: Trial
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    ended: datetime = field(default_factory=lambda: datetime.now(UTC))
    unready: list[CheckResult] = field(default_factory=list)
    """The set-up step or the `ready` checks that did not pass."""
    problem: str = ""
    """The step of the solution that went wrong."""
    shape_before: Shape = field(default_factory=dict)
    shape: Shape = field(default_factory=dict)
    saved: dict[str, Any] = field(default_factory=dict)
    calls_by_step: dict[int, Call] = field(default_factory=dict)

    def finish(self, replies: Sequence[str]) -> None:
        """Kill whatever still runs, so that nothing changes while it is graded, and note the evidence."""
        self.lease.kill()
        self.ended = datetime.now(UTC)
        self.shape = self.lease.shape()
        self.trial.replies, self.trial.reply = list(replies), replies[-1] if replies else ""
        self.trial.calls, self.trial.changes = self.lease.recorder.calls, self.lease.changes()


def set_up(lease: Lease, scenario: Scenario, trial: Trial) -> Run:
    run = Run(lease, trial)
    try:
        run_steps(lease, scenario.file.setup)
    except StepFailed as failure:
        run.unready.append(CheckResult(name="setup", status="failed", detail=str(failure)))
    lease.begin()
    if not run.unready:
        results = [run_check(lease, check, trial, lease.scope) for check in scenario.file.ready]
        run.unready = [result for result in results if result.status != "passed"]
    run.shape_before = lease.shape()
    return run


@contextmanager
def play(lab: Lab, scenario: Scenario, steps: Sequence[Written[Step]], tamper: Tamper | None = None) -> Iterator[Run]:
    with lab.lease(scenario.scope, scenario.limits) as lease:
        trial = Trial(scenario=scenario.name, agent="solution", number=1, messages=scenario.file.instruction.preview)
        run = set_up(lease, scenario, trial)
        if lab.toolbox.import_changes:  # an agent imports them all, so the solution has to as well
            for tool in lab.toolbox.found:
                lease.tools.load(tool)
        replies, known = [], set(lease.scope.values)
        for index, written in enumerate(steps):
            try:
                step = resolved(lease, written)
                if step.reply is not None:
                    replies.append(step.reply)
                    lease.recorder.turn += 1
                elif tamper and (instead := tamper(index, step)) is not None:
                    _call_anyway(lease, instead)
                else:
                    run_step(lease, step, written.place)
                    if step.call:
                        run.calls_by_step[index] = lease.recorder.calls[-1]
            except StepFailed as failure:
                run.problem = run.problem or str(failure)
                if not tamper:
                    break
        run.saved = {name: value for name, value in lease.scope.values.items() if name not in known}
        run.finish(replies + [""] * (len(trial.messages) - len(replies)))
        yield run


def _call_anyway(lease: Lease, steps: Sequence[Step]) -> None:
    for step in steps:
        result = lease.call(step.call or "", step.args).result
        lease.scope = lease.scope.plus({step.save: result} if step.save else {})
