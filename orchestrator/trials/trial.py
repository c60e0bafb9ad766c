"""One run of one agent on one scenario, and whose fault it is if it does not pass."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from orchestrator.contract.document import shown
from orchestrator.lease.conversation import converse
from orchestrator.lease.full_disk import full_disk
from orchestrator.lease.injection import Injector
from orchestrator.lease.lab import Lab
from orchestrator.lease.lease import Lease
from orchestrator.lease.others import Others
from orchestrator.plugin.data import Call
from orchestrator.plugin.errors import InputError, OrchError, WorldUnavailable
from orchestrator.plugin.faults import Fault
from orchestrator.plugin.results import Trial, Verdict
from orchestrator.scenarios.grading import grade, judge_outcome
from orchestrator.scenarios.play import Run, set_up
from orchestrator.scenarios.proof import Proved
from orchestrator.scenarios.reference import saved_by

from .jobs import Job
from .modelling import cast_of, hard_coded_url, judged, lasting_outage, lay_blame, open_gateway, secret_names, user_of
from .redaction import without_secrets
from .slips import count_slips
from .trajectory import Tell, Trajectory
from .verdicts import verdict_of


def run_trial(lab: Lab, job: Job, tell: Tell | None = None) -> Trial:
    return conducted(job, secret_names(lab.contract), tell, partial(_run, lab, job))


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


def _run(lab: Lab, job: Job, trial: Trial, trajectory: Trajectory) -> tuple[Verdict, str]:
    proved, scenario, agent = job.proved, job.proved.scenario, lab.contract.file.agents[trial.agent]
    cast = cast_of(lab, job)
    with lab.lease(scenario.scope, scenario.limits, cast) as lease:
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
        if lab.sandbox.isolation != "container":  # whose folders are the agent's own to fill
            conversation.error = conversation.error or full_disk("the trial", trial.calls, conversation.failure)
        trial.stopped = None if conversation.error else conversation.stopped
        count_slips(lab, lease, gateway, trial)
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
