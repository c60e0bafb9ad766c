"""Plays a scenario with no agent: its set-up, then a solution, a mutant of one, or nothing."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from orchestrator.contract.outcomes import Outcome
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError, WorldQueryRejected, WorldUsageError
from orchestrator.lease.lease import Lease, Shape
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import StepFailed, resolved, run_step, run_steps
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Trial

from .checking import broken, run_check, underlying
from .claims import claim_in
from .outcomes.readback import Readback
from .outcomes.watching import Watch, watch_all

Tamper = Callable[[int, Step], Sequence[Step] | None]
"""Given a step and its index: the calls to make in its place, however they end; or None to leave it."""


@dataclass
class Run:
    """What was done on a lease since its set-up."""

    lease: Lease
    scenario: Scenario
    trial: Trial
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    ended: datetime = field(default_factory=lambda: datetime.now(UTC))
    unready: list[CheckResult] = field(default_factory=list)
    """The set-up step or the `ready` checks that did not pass."""
    problem: str = ""
    """The step of the solution that went wrong."""
    made: list[Change] = field(default_factory=list)
    """The rows that the set-up inserted."""
    graded_before: list[CheckResult] = field(default_factory=list)
    """The results that a stored trial had."""
    shape_before: Shape = field(default_factory=dict)
    shape: Shape = field(default_factory=dict)
    saved: dict[str, Any] = field(default_factory=dict)
    calls_by_step: dict[int, Call] = field(default_factory=dict)
    watches: dict[int, Watch] = field(default_factory=dict)
    """What was seen of each outcome, by its place among the checks."""
    settled: dict[int, CheckResult] = field(default_factory=dict)
    """The checks whose results are known before grading, such as an outcome that is broken."""

    def finish(self, replies: Sequence[str], saved: Mapping[str, Any], *, is_trial: bool) -> None:
        """Kill whatever still runs, so that nothing changes while it is graded, and note the evidence."""
        lease, trial = self.lease, self.trial
        trial.replies, trial.reply = list(replies), replies[-1] if replies else ""
        agent = lease.contract.file.agents.get(trial.agent) if is_trial else None
        own = self.scenario.file.claims
        claims = own.resolve(lease.scope.plus(saved)) if own else (agent and agent.claims) or lease.contract.file.claims
        trial.claim = trial.claim or (claim_in(trial.reply, claims, lease.limits.check_time) if claims else None)
        if self.scenario.has_outcome:
            lease.kill(spare_services=True)
            self._watch(saved, is_trial)
        lease.kill()
        self.ended = datetime.now(UTC)
        self.shape = lease.shape()
        lease.close_accounts()
        trial.calls, trial.changes = lease.recorder.calls, lease.changes()
        if history := lease.recorder.history:
            trial.others = [event.change for event in history.events if event.origin != "agent"]

    def as_stored(self, stored: Trial, missed: Collection[tuple[str, str]]) -> None:
        """The worlds were only brought back to this state. In the `missed` tables, not even that."""
        trial = self.trial
        trial.changes = [one for one in trial.changes if (one.world, one.table) not in missed]
        trial.changes += [one for one in stored.changes if (one.world, one.table) in missed]
        self.lease.count_as_agents(trial.changes)
        trial.calls, trial.changes, self.started = stored.calls, self.lease.changes(), stored.started or self.started
        self.ended, self.graded_before = self.started + timedelta(seconds=stored.seconds), stored.checks

    def _watch(self, saved: Mapping[str, Any], is_trial: bool) -> None:
        lease = self.lease
        for index, written in enumerate(self.scenario.file.checks):
            target = underlying(lease, written)
            if isinstance(target.preview, Outcome) and index not in self.settled:
                try:
                    outcome = target.resolve(lease.scope.plus(saved))
                    assert isinstance(outcome, Outcome)
                    world = written.preview.world or outcome.world
                    readback = Readback(lease, outcome, world, self.shape_before, in_proof=not is_trial)
                    self.watches[index] = Watch(lease, readback, patient=is_trial)
                except (InputError, WorldUsageError, WorldQueryRejected) as error:
                    self.settled[index] = broken(lease, written, error)
        watch_all(lease, list(self.watches.values()))


def set_up(lease: Lease, scenario: Scenario, trial: Trial) -> Run:
    run = Run(lease, scenario, trial)
    try:
        run_steps(lease, scenario.file.setup)
    except StepFailed as failure:
        run.unready.append(CheckResult(name="setup", status="failed", detail=str(failure)))
    if scenario.file.setup and not run.unready:
        lease.start()
        run.made = [change for change in lease.all_changes() if change.op == "insert"]
    lease.begin()
    if scenario.has_outcome or scenario.file.others:
        lease.keep_history()
    if not run.unready:
        results = [run_check(lease, check, trial, lease.scope) for check in scenario.file.ready]
        run.unready = [result for result in results if result.status != "passed"]
    run.shape_before = lease.shape()
    return run


@contextmanager
def play(
    testbed: SandboxTestbed,
    scenario: Scenario,
    steps: Sequence[Written[Step]],
    tamper: Tamper | None = None,
    saved: Mapping[str, Any] = {},
) -> Iterator[Run]:
    """`saved` are the results of a solution, which the checks may name."""
    with testbed.lease(scenario.scope, scenario.limits) as lease:
        trial = Trial(scenario=scenario.name, agent="solution", number=1)
        run = set_up(lease, scenario, trial)
        with suppress(InputError):  # it may name a result of a set-up that failed
            trial.messages = scenario.messages(lease.scope, steps)
        if testbed.toolbox.import_changes:  # an agent imports them all, so the solution has to as well
            for tool in testbed.toolbox.found:
                lease.tools.load(tool)
        replies, known = [], set(lease.scope.values)
        for index, written in enumerate(steps):
            if written.preview.action in ("model_call", "model_says"):
                continue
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
        run.finish(replies + [""] * (len(trial.messages) - len(replies)), {**run.saved, **saved}, is_trial=False)
        yield run


def _call_anyway(lease: Lease, steps: Sequence[Step]) -> None:
    for step in steps:
        result = lease.call(step.call or "", step.args).result
        lease.scope = lease.scope.plus({step.save: result} if step.save else {})
