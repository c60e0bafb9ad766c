"""The records that a trial's phases have returned so far, and the `Findings` and the `Trial` that they add up to."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from orchestrator.errors import OrchError, WorldUnavailable
from orchestrator.grading.collecting import WreckedByAgent
from orchestrator.grading.grade import Grades
from orchestrator.grading.run import Run
from orchestrator.grading.stored import set_up_rows
from orchestrator.grading.verdict import (
    Breakdown,
    Decision,
    Findings,
    Lack,
    ModelFindings,
    Surroundings,
    decide_by_ending,
)
from orchestrator.lease.injection import Injector
from orchestrator.records.conversation import Conversation
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Trial

from .invalid_calls import InvalidCalls
from .jobs import Job
from .models import TrialModels


@dataclass(frozen=True)
class Conversed:
    """A conversation, with what happened around it."""

    conversation: Conversation
    models: ModelFindings
    surroundings: Surroundings
    invalid_calls: InvalidCalls
    rejected_calls: Sequence[Call]
    lack: Lack | None
    injector: Injector


@dataclass
class Progress:
    """A field keeps its default until the phase that gives it has returned."""

    job: Job
    started: datetime
    seed: str
    models: TrialModels | None = None
    conversed: Conversed | None = None
    calls: Sequence[Call] = ()
    run: Run | None = None
    grades: Grades = field(default_factory=Grades)
    harm: Sequence[CheckResult] = ()
    stray_write: Call | None = None
    breakdown: Breakdown | None = None

    def findings(self) -> Findings:
        if not (self.conversed and self.models):
            return Findings(breakdown=self.breakdown)
        conversation = self.conversed.conversation
        return Findings(
            conversation=conversation,
            surroundings=self.conversed.surroundings,
            models=self.models.with_later_findings(self.conversed.models, conversation),
            checks=self.grades.checks,
            changed_the_world=bool(self.run and self.run.trial.changes),
            harm=self.harm,
            lack=self.conversed.lack,
            stray_write=self.stray_write,
            breakdown=self.breakdown,
        )

    def trial(self) -> Trial:
        """Return the trial as far as it has come, with no verdict."""
        trial = self.job.blank_trial()
        trial.started = self.started
        trial.seed = self.seed
        trial.calls = list(self.calls)
        if self.models:  # read each time, as a stream that the agent left may end only with the lease
            trial.turns = self.models.turns
            trial.usage = self.models.usage
        if self.conversed:
            conversation = self.conversed.conversation
            trial.messages = list(conversation.messages)
            trial.replies = list(conversation.replies)
            trial.reply = conversation.replies[-1] if conversation.replies else ""
            trial.claim = conversation.claim
            trial.log = conversation.log
            trial.stopped = decide_by_ending(
                Findings(conversation, self.conversed.surroundings, self.conversed.models)
            ).stopped
            trial.unstruck_faults = self.conversed.injector.unstruck([turn.fault for turn in trial.turns])
            trial.rejected_calls = list(self.conversed.rejected_calls)
            trial.unknown_tools = self.conversed.invalid_calls.unknown_tools
            trial.malformed_arguments = self.conversed.invalid_calls.malformed_arguments
        if self.run:
            trial.claim = self.run.trial.claim
            trial.calls = self.run.trial.calls
            trial.changes = self.run.trial.changes
            trial.others = self.run.trial.others
            trial.set_up_rows = set_up_rows(self.job.proved.references[0].run, self.run)
        trial.checks = list(self.grades.checks)
        trial.masked = list(self.grades.masked)
        trial.outcomes = list(self.grades.outcomes)
        return trial

    def decided(self, decision: Decision, seconds: float) -> Trial:
        trial = self.trial()
        trial.verdict = decision.verdict
        trial.code = decision.code
        trial.reason = decision.reason
        trial.stopped = decision.stopped
        trial.seconds = seconds
        if decision.is_despite_an_error:  # the other checks may have failed for work that the agent never got to
            trial.checks = list(self.harm)
            trial.outcomes = []
        if decision.verdict == "passed":
            trial.log = ""
        elif self.breakdown and self.breakdown.traceback:
            trial.log = self.breakdown.traceback
        return trial


def breakdown_of(error: Exception) -> Breakdown:
    if isinstance(error, WreckedByAgent):
        return Breakdown("world_wrecked", str(error))
    if isinstance(error, WorldUnavailable):
        return Breakdown("world_unavailable", str(error))
    if isinstance(error, OrchError):
        return Breakdown("not_run", str(error))
    reason = f"a fault in orch or a plugin: {type(error).__name__}: {error}"
    return Breakdown("internal_error", reason, "".join(traceback.format_exception(error)))
