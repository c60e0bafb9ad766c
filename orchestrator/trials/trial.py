"""One run of one agent on one scenario.

    set up → converse → collect → grade → decide

Every agent takes this path, however it is reached. Each phase returns a record, and none of them gives a verdict: what
they find is gathered in `Findings`, from which `decide` alone does. A trial that breaks down halfway is decided in the
same way, and keeps what its phases had returned by then.
"""

import time
import traceback
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from orchestrator.agents.choose import driver_for
from orchestrator.agents.conversation import converse
from orchestrator.errors import OrchError, WorldUnavailable
from orchestrator.grading.collecting import WorldsLost, collect
from orchestrator.grading.grade import Grades, grade, grade_unsettled_watches
from orchestrator.grading.reference import saved_by
from orchestrator.grading.run import Run, SetUp
from orchestrator.grading.setting_up import set_up
from orchestrator.grading.stray_write import stray_write
from orchestrator.grading.verdict import Breakdown, Findings, decide, ending_of
from orchestrator.lease.lease import Lease
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import Trial

from .invalid_calls import count_invalid_calls
from .jobs import Job
from .models import TrialModels, agent_setup_for
from .secrets import secret_names, without_secrets
from .surroundings import surround, surroundings_after
from .trajectory import Tell, Trajectory


def run_trial(testbed: Testbed, job: Job, tell: Tell | None = None) -> Trial:
    """Whatever happens, the trial that is returned has a verdict, and no secret. `tell` gets each event as it comes."""
    began = time.monotonic()
    scenario = job.proved.scenario
    secrets = secret_names(testbed.contract, job.agent)
    phases = _Phases(testbed, job, Trajectory(job.key, secrets, tell))
    try:
        with testbed.lease(scenario.scope, scenario.limits, agent_setup_for(testbed, job)) as lease:
            phases.run(lease)
        phases.keep_recording()
    except Exception as error:
        phases.break_down(error)
    phases.note_model_turns()

    decision = decide(phases.findings)
    trial = phases.trial.model_copy(
        update={
            "verdict": decision.verdict,
            "code": decision.code,
            "reason": decision.reason,
            "stopped": decision.stopped,
            "log": "" if decision.verdict == "passed" else phases.trial.log,
            "seconds": round(time.monotonic() - began, 3),
        }
    )
    phases.trajectory.graded(trial)
    return without_secrets(trial, secrets)


class _Phases:
    """Takes a trial through its phases. `trial` and `findings` hold what those have returned so far."""

    def __init__(self, testbed: Testbed, job: Job, trajectory: Trajectory) -> None:
        self.trial = job.blank_trial().model_copy(update={"started": datetime.now(UTC)})
        self.findings = Findings()
        self.trajectory = trajectory
        self._testbed = testbed
        self._job = job
        self._scenario = job.proved.scenario
        self._references = job.proved.references
        self._models: TrialModels | None = None

    def run(self, lease: Lease) -> None:
        models = TrialModels(lease, self._job, self.trajectory)
        self._models = models
        prepared = set_up(lease, self._scenario, self.trial)
        if prepared.unready:
            reason = f"the set-up that was proved did not hold this time: {prepared.unready[0].detail}"
            self._find(breakdown=Breakdown("setup_failed", reason))
            return
        self._converse(lease, models)
        run = self._collect(lease, prepared)
        if run and ending_of(self.findings).verdict != "error":
            self._grade(lease, run, models)

    def note_model_turns(self) -> None:
        """A stream that the agent left may end only with the lease, so the turns are whole only after that."""
        if self._models:
            self._note(turns=self._models.turns, usage=self._models.usage)

    def keep_recording(self) -> None:
        """A trial that did not test the agent must not replace the recording of one that did."""
        if self._models and not self.findings.breakdown and decide(self.findings).verdict != "error":
            self._models.save_recording()

    def break_down(self, error: Exception) -> None:
        if isinstance(error, WorldUnavailable):
            self._find(breakdown=Breakdown("world_unavailable", str(error)))
        elif isinstance(error, OrchError):
            self._find(breakdown=Breakdown("not_run", str(error)))
        else:
            reason = f"a fault in orch or a plugin: {type(error).__name__}: {error}"
            self._find(breakdown=Breakdown("internal_error", reason))
            self._note(log="".join(traceback.format_exception(error)))

    def _converse(self, lease: Lease, models: TrialModels) -> None:
        driver = driver_for(lease, self._job.agent)
        others = surround(lease, self._job, self.trajectory)
        try:
            conversation = converse(driver, models.user(), self._scenario.waits, self.trajectory.add)
        finally:
            self._note(calls=lease.recorder.calls)  # also if a world has just died
        self._find(
            conversation=conversation,
            models=models.findings(conversation),
            surroundings=surroundings_after(lease, others, conversation),
        )
        self._note(
            messages=list(conversation.messages),
            replies=list(conversation.replies),
            reply=conversation.replies[-1] if conversation.replies else "",
            claim=conversation.claim,
            log=conversation.log,
            stopped=ending_of(self.findings).stopped,
        )
        self.note_model_turns()
        invalid = count_invalid_calls(lease, self._testbed.toolbox, models.gateway)
        self._note(unknown_tools=invalid.unknown_tools, malformed_arguments=invalid.malformed_arguments)

    def _collect(self, lease: Lease, prepared: SetUp) -> Run | None:
        """Return None if the worlds were lost while a check was watching them, which leaves the trial unknown."""
        try:
            run = collect(lease, self._scenario, prepared, self.trial, saved_by(self._references), is_trial=True)
        except WorldsLost as lost:
            grades = grade_unsettled_watches(lease, self._scenario, self._references, lost.run)
            if not grades.checks:
                raise
            self.trial = lost.run.trial
            self._note_grades(grades)
            first = grades.checks[0]
            self._find(breakdown=Breakdown("world_unreadable", f"{first.name}: {first.detail}"))
            return None
        self.trial = run.trial
        self._find(changed_the_world=bool(run.trial.changes), stray_write=stray_write(self._references, run.trial))
        return replace(run, shows_calls=self.findings.conversation.shows_calls)

    def _grade(self, lease: Lease, run: Run, models: TrialModels) -> None:
        # No answer of a judge's could save an agent that broke off, so none is paid for.
        judge = models.judge() if ending_of(self.findings).verdict == "passed" else None
        self._note_grades(grade(lease, self._scenario, self._references, run, judge))
        self._find(models=replace(self.findings.models, unanswered_judge=models.unanswered_judge))

    def _note_grades(self, grades: Grades) -> None:
        self._note(checks=list(grades.checks), outcomes=list(grades.outcomes))
        self._find(checks=grades.checks)

    def _note(self, **fields: Any) -> None:
        self.trial = self.trial.model_copy(update=fields)

    def _find(self, **fields: Any) -> None:
        self.findings = replace(self.findings, **fields)
