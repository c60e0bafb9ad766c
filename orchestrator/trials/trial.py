"""One run of one agent on one scenario, and whose fault it is if it does not pass."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from orchestrator.agents.conversation import converse
from orchestrator.contract.document import shown
from orchestrator.errors import InputError, OrchError, WorldUnavailable
from orchestrator.grading.grade import grade, judge_outcome
from orchestrator.grading.play import Run, set_up
from orchestrator.grading.proof import Proved
from orchestrator.grading.reference import saved_by
from orchestrator.grading.verdict import verdict_of
from orchestrator.lease.full_disk import full_disk
from orchestrator.lease.injection import Injector
from orchestrator.lease.lease import Lease
from orchestrator.lease.others import Others
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.faults import Fault
from orchestrator.records.data import Call
from orchestrator.records.results import Trial, Verdict

from .invalid_calls import count_slips
from .jobs import Job
from .models import (
    agent_setup_of,
    hard_coded_url,
    judged,
    lasting_outage,
    lay_blame,
    open_gateway,
    secret_names,
    user_of,
)
from .secrets import without_secrets
from .trajectory import Tell, Trajectory


def run_trial(testbed: SandboxTestbed, job: Job, tell: Tell | None = None) -> Trial:
    return conducted(job, secret_names(testbed.contract), tell, partial(_run, testbed, job))


def conducted(
    job: Job, secrets: Sequence[str], tell: Tell | None, run: Callable[[Trial, Trajectory], tuple[Verdict, str]]
) -> Trial:
    """Whatever happens in `run`, the trial has a verdict, and none of these variables' values."""
    trial = Trial(scenario=job.proved.scenario.name, agent=job.agent, number=job.number, overlay=job.overlay.label)
    trial.started = datetime.now(UTC)
    started = time.monotonic()
    trajectory = Trajectory(trial, secrets, tell)
    try:
        trial.verdict, trial.reason = run(trial, trajectory)
    except OrchError as error:
        trial.verdict, trial.reason = "error", str(error)
    except Exception as error:
        trial.verdict, trial.reason = "error", f"a fault in orch or a plugin: {type(error).__name__}: {error}"
        trial.log = traceback.format_exc()
    trial.seconds = round(time.monotonic() - started, 3)
    trajectory.add("grade", **trial.model_dump(include={"verdict", "reason", "checks"}))
    return without_secrets(trial, secrets)


def _surround(lease: Lease, job: Job, trajectory: Trajectory) -> Others:
    scenario, recorder = job.proved.scenario, lease.recorder
    faults = [*job.overlay.faults, *(fault.resolve(lease.scope) for fault in scenario.file.faults)]
    named = [one.tool for one in faults if isinstance(one, Fault)] + [one.preview.after for one in scenario.file.others]
    if complaint := next(filter(None, map(lease.tools.unknown, named)), None):
        raise InputError(f"{shown(scenario.path)}: in faults or others, {complaint}")
    proved = [call for one in job.proved.references for call in one.run.trial.calls]
    recorder.injector, others = (
        Injector(faults, [scenario.name, job.number], proved),
        Others(lease, scenario.file.others, job.proved.references[0].late_writes),
    )

    def ended(call: Call) -> None:
        trajectory.add(
            "result", **{key: value for key, value in asdict(call).items() if key not in ("args", "started")}
        )
        others.call_ended(call)

    recorder.on_begin = lambda ticket: trajectory.add("call", turn=ticket.turn, tool=ticket.tool, args=ticket.args)
    recorder.on_call = ended
    return others


def _run(testbed: SandboxTestbed, job: Job, trial: Trial, trajectory: Trajectory) -> tuple[Verdict, str]:
    proved, scenario, agent = job.proved, job.proved.scenario, testbed.contract.file.agents[trial.agent]
    agent_setup = agent_setup_of(testbed, job)
    with testbed.lease(scenario.scope, scenario.limits, agent_setup) as lease:
        gateway = open_gateway(lease, job, trial, trajectory)
        trial.turns, trial.usage = gateway.meter.turns, gateway.meter.usage
        run = set_up(lease, scenario, trial)
        if run.unready:
            return "error", f"the set-up that was proved did not hold this time: {run.unready[0].detail}"
        others, user = _surround(lease, job, trajectory), user_of(scenario, gateway, lease)
        try:
            conversation = converse(lease, agent, user, scenario.has_outcome, trajectory.add)
        finally:
            trial.calls = lease.recorder.calls  # also if a world has just died
        trial.messages, trial.claim, trial.log = conversation.messages, conversation.claim, conversation.log
        lay_blame(gateway, conversation)
        conversation.error = others.problem or conversation.error
        if testbed.sandbox.isolation != "container":  # whose folders are the agent's own to fill
            conversation.error = conversation.error or full_disk("the trial", trial.calls, conversation.failure)
        trial.stopped = None if conversation.error else conversation.stopped
        count_slips(testbed, lease, gateway, trial)
        try:
            run.finish(conversation.replies, saved_by(proved.references), is_trial=True)
        except WorldUnavailable:
            if unverified := _failed_readback(proved, run):
                return "unknown", unverified
            raise
        if not conversation.error:
            trial.checks = grade(scenario, proved.references, run, patient=True)
        if not (conversation.error or conversation.failure):
            trial.checks += judged(job, lease, gateway, trial)
    verdict, reason = verdict_of(proved, trial, conversation)
    if cause := lasting_outage(gateway, verdict, trial):
        verdict, reason, trial.stopped = "error", cause, None
    if (verdict != "passed" or not gateway.last) and (cause := hard_coded_url(lease, gateway, conversation)):
        verdict, reason, trial.stopped = "error", cause, None
    if gateway.recording and verdict != "error":
        gateway.recording.save()
    if verdict == "passed":
        trial.log = ""
    return verdict, reason


def _failed_readback(proved: Proved, run: Run) -> str:
    """The world cannot be read at all. If that has left an outcome unknown, so is the trial."""
    failed = [index for index, watch in run.watches.items() if watch.state == "unknown"]
    run.trial.checks = [judge_outcome(proved.references, run, index, True) for index in failed]
    return next((f"{result.name}: {result.detail}" for result in run.trial.checks), "")
