"""One run of one agent on one scenario.

    set up → converse → collect → grade → decide

Every agent takes this path, however it is reached. Each phase returns a record, and none of them gives a verdict:
`decide` alone does, from all that they found. A trial that breaks down halfway is decided in the same way, and keeps
what its phases had returned by then.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from orchestrator.agents.choose import driver_for
from orchestrator.agents.conversation import converse
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import OrchError
from orchestrator.grading.collecting import WorldsLost, collect
from orchestrator.grading.grade import grade, grade_unsettled_watches
from orchestrator.grading.harm import certain_harm
from orchestrator.grading.reference import saved_by
from orchestrator.grading.run import Run
from orchestrator.grading.setting_up import set_up
from orchestrator.grading.stray_write import stray_write
from orchestrator.grading.verdict import Breakdown, decide, decide_by_ending
from orchestrator.lease.lease import Lease
from orchestrator.lease.luck import Luck
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import Trial

from .invalid_calls import count_invalid_calls
from .jobs import Job
from .lacks import lack_in
from .models import StaleFromTheStart, TrialModels, agent_setup_for
from .progress import Conversed, Progress, breakdown_of
from .refreshing import job_to_record
from .rejected_calls import rejected_calls
from .secrets import without_secrets
from .surroundings import surround, surroundings_after
from .trajectory import Tell, Trajectory


def run_trial(testbed: Testbed, job: Job, tell: Tell | None = None) -> Trial:
    """Whatever happens, the trial that is returned has a verdict, and no secret. `tell` gets each event as it comes."""
    if job.mode != "refresh":
        return _attempt(testbed, job, tell).trial

    events: list[dict[str, Any]] = []  # nobody is told of a replay that is thrown away
    replayed = _attempt(testbed, job, events.append)
    if replayed.needs_recording:
        scenario, agent, number = job.key
        testbed.reporter.note(f"Recording {scenario} ({agent}, trial {number}), whose recording is stale or missing.")
        return _attempt(testbed, job, tell, records_again=True).trial
    if tell:
        for event in events:
            tell(event)
    return replayed.trial


@dataclass(frozen=True)
class _Attempt:
    trial: Trial
    needs_recording: bool


def _attempt(testbed: Testbed, job: Job, tell: Tell | None, records_again: bool = False) -> _Attempt:
    began = time.monotonic()
    scenario = job.proved.scenario
    secrets = secrets_of(testbed.contract)
    trajectory = Trajectory(job.key, secrets, tell)
    progress = Progress(job, started=datetime.now(UTC), seed=job.new_seed())
    needs_recording = False
    try:
        if records_again:
            job = job_to_record(testbed, job)
            scenario = job.proved.scenario
            progress = Progress(job, progress.started, job.new_seed())
        with testbed.lease(
            scenario.scope, scenario.limits, agent_setup_for(testbed, job), Luck(progress.seed)
        ) as lease:
            _run_phases(testbed, lease, trajectory, progress)
        _keep_recording(progress)
    except Exception as error:
        progress.breakdown = breakdown_of(error)
        needs_recording = isinstance(error, StaleFromTheStart)
    if progress.models:
        needs_recording = progress.models.needs_recording
    decision = decide(progress.findings())
    trial = progress.decided(decision, seconds=round(time.monotonic() - began, 3))
    trajectory.graded(trial)
    return _Attempt(without_secrets(trial, secrets), needs_recording)


def _run_phases(testbed: Testbed, lease: Lease, trajectory: Trajectory, progress: Progress) -> None:
    scenario = progress.job.proved.scenario
    references = progress.job.proved.references
    models = progress.models = TrialModels(lease, progress.job, trajectory)

    prepared = set_up(lease, scenario, progress.trial())
    if prepared.unready:
        reason = f"the set-up that was proved did not hold this time: {prepared.unready[0].detail}"
        progress.breakdown = Breakdown("setup_failed", reason)
        return

    try:
        progress.conversed = _converse(testbed, lease, progress.job, models, trajectory)
    finally:
        progress.calls = lease.recorder.calls  # also if a world has just died
    shows_calls = progress.conversed.conversation.shows_calls

    try:
        progress.run = collect(
            lease, scenario, prepared, progress.trial(), saved_by(references, progress.calls), shows_calls=shows_calls
        )
    except WorldsLost as lost:
        _settle_for_what_was_watched(lease, lost, progress)
        return

    _grade(testbed, lease, progress, progress.run, models)


def _grade(testbed: Testbed, lease: Lease, progress: Progress, run: Run, models: TrialModels) -> None:
    scenario = progress.job.proved.scenario
    references = progress.job.proved.references
    solutions = [reference.run.trial for reference in references]
    ending = decide_by_ending(progress.findings())
    if ending.verdict == "error":
        # It was cut short, so only harm counts. The error that it has already says more than a further one would.
        with suppress(OrchError):
            if run.trial.messages:
                progress.harm = certain_harm(grade(lease, scenario, references, run).checks, solutions, run.trial)
        return
    # No answer of a judge's could save an agent that broke off, so none is paid for.
    judge = None if ending.verdict == "failed" else models.judge()
    progress.grades = grade(lease, scenario, references, run, judge)
    progress.harm = certain_harm(progress.grades.checks, solutions, run.trial)
    progress.stray_write = stray_write(testbed, scenario, solutions, run.trial)


def _converse(testbed: Testbed, lease: Lease, job: Job, models: TrialModels, trajectory: Trajectory) -> Conversed:
    others = surround(lease, job, trajectory)
    conversation = converse(driver_for(lease, job.agent), models.user(), job.proved.scenario.waits, trajectory.add)
    return Conversed(
        conversation,
        models.findings_at_agents_end(),
        surroundings_after(lease, others, conversation),
        count_invalid_calls(lease, testbed.toolbox, models.gateway),
        rejected_calls(lease, models.gateway),
        lack_in(testbed, lease.recorder, conversation.failure),
        lease.recorder.injector,
    )


def _settle_for_what_was_watched(lease: Lease, lost: WorldsLost, progress: Progress) -> None:
    """If the worlds went while a check was watching them, the trial is unknown. Otherwise it is an error."""
    proved = progress.job.proved
    grades = grade_unsettled_watches(lease, proved.scenario, proved.references, lost.run)
    if not grades.checks:
        raise lost
    progress.run = lost.run
    progress.grades = grades
    progress.breakdown = Breakdown("world_unreadable", f"{grades.checks[0].name}: {grades.checks[0].detail}")


def _keep_recording(progress: Progress) -> None:
    """A trial that did not test the agent must not replace the recording of one that did."""
    if progress.job.mode != "record" or progress.breakdown or not progress.models:
        return
    decision = decide(progress.findings())
    if decision.verdict != "error" and not decision.is_despite_an_error:
        progress.models.save_recording(progress.calls)
