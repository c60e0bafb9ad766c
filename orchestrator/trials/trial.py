"""One run of one agent on one scenario, and whose fault it is if it does not pass."""

import time
import traceback

from orchestrator.lease.conversation import Conversation, converse
from orchestrator.lease.lab import Lab
from orchestrator.lease.programs import Cast
from orchestrator.plugin.data import Call
from orchestrator.plugin.errors import OrchError
from orchestrator.plugin.results import Trial, Verdict
from orchestrator.plugin.values import frozen
from orchestrator.scenarios.grading import grade
from orchestrator.scenarios.play import Run, set_up
from orchestrator.scenarios.proof import Proved

from .redaction import without_secrets


def run_trial(lab: Lab, proved: Proved, agent: str, number: int) -> Trial:
    trial = Trial(scenario=proved.scenario.name, agent=agent, number=number)
    started = time.monotonic()
    try:
        trial.verdict, trial.reason = _run(lab, proved, trial)
    except OrchError as error:
        trial.verdict, trial.reason = "error", str(error)
    except Exception as error:
        trial.verdict, trial.reason = "error", f"a fault in orch or a plugin: {type(error).__name__}: {error}"
        trial.log = traceback.format_exc()
    trial.seconds = round(time.monotonic() - started, 3)
    return without_secrets(trial, lab.contract.file.runtime.pass_env)


def _run(lab: Lab, proved: Proved, trial: Trial) -> tuple[Verdict, str]:
    scenario, agent = proved.scenario, lab.contract.file.agents[trial.agent]
    with lab.lease(scenario.scope, scenario.limits, Cast(agent, lab.toolbox.sites)) as lease:
        run = set_up(lease, scenario, trial)
        if run.unready:
            return "error", f"the set-up that was proved did not hold this time: {run.unready[0].detail}"
        trial.messages = scenario.file.instruction.resolve(lease.scope)
        try:
            conversation = converse(lease, agent, trial.messages)
        finally:
            trial.calls = lease.recorder.calls  # also if a world has just died
        trial.claim, trial.log = conversation.claim, conversation.log
        run.finish(conversation.replies)
        if not conversation.error:
            trial.checks = grade(scenario, proved.references, run, patient=True)
    verdict, reason = _verdict(proved, run, conversation)
    if verdict == "passed":
        trial.log = ""
    return verdict, reason


def _verdict(proved: Proved, run: Run, conversation: Conversation) -> tuple[Verdict, str]:
    if conversation.error:
        return "error", conversation.error
    if call := _write_that_went_elsewhere(proved, run.trial):
        return "error", (
            f"{call} succeeded and changed nothing, though the same call wrote in the proof\n"
            "The agent holds another store than the world. See that it reads the world's `env` or `path`, and that "
            "nothing overrides them, such as load_dotenv(override=True)."
        )
    if conversation.failure:
        return "failed", conversation.failure
    blame: tuple[tuple[str, Verdict, str], ...] = (("broken", "error", "a check is broken: "), ("failed", "failed", ""))
    for status, verdict, lead in blame:
        if result := next((result for result in run.trial.checks if result.status == status), None):
            return verdict, f"{lead}{result.name}: {result.detail}"
    return "passed", ""


def _write_that_went_elsewhere(proved: Proved, trial: Trial) -> Call | None:
    """Only a solution's first write counts: a later one may depend on it, and rightly do nothing without it."""
    if trial.changes or any(call.changes for call in trial.calls):
        return None
    for reference in proved.references:
        wrote = next((call for call in reference.run.trial.calls if call.changes and call.status == "ok"), None)
        if not (wrote and reference.run.trial.changes):
            continue
        # Exactly the same arguments: a tool may rightly find nothing for "10" where it finds a row for 10.
        same = wrote.tool, frozen(wrote.args), "ok", None
        for call in trial.calls:
            if (call.tool, frozen(call.args), call.status, call.fault) == same:
                return call
    return None
