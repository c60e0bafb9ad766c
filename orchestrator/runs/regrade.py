"""A stored trial, brought back without its agent: the set-up is run again, and the stored changes are written."""

from orchestrator.agents.conversation import Conversation
from orchestrator.contract.checks import Judge
from orchestrator.contract.outcomes import Outcome
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import OrchError
from orchestrator.grading.checking import digest_of, located, name_and_goal, underlying
from orchestrator.grading.grade import COLLATERAL, grade
from orchestrator.grading.play import Run, set_up
from orchestrator.grading.proof import Proved
from orchestrator.grading.reference import saved_by
from orchestrator.grading.verdict import verdict_of
from orchestrator.lease.lease import Lease
from orchestrator.lease.restore import restore
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import CheckResult, Trial


def _set_up(lease: Lease, scenario: Scenario, trial: Trial) -> Run:
    run = set_up(lease, scenario, trial)
    if run.unready:
        raise OrchError(f"the set-up of {scenario.name} does not hold now: {run.unready[0].detail}")
    return run


def end_state(lease: Lease, scenario: Scenario, stored: Trial) -> set[tuple[str, str]]:
    """With other actors' changes. Gives each world and table that could not be brought back."""
    _set_up(lease, scenario, stored)
    added = [change for change in stored.others if change.op == "insert"]
    missed = set()
    for changes in (added, stored.changes, *([change] for change in stored.others if change.op != "insert")):
        missed |= restore(lease, changes)
        lease.begin()
    return missed


def _settle_what_cannot_be_rerun(run: Run, stored: Trial, missed: set[tuple[str, str]]) -> None:
    """Such a check keeps its stored result if it has not been edited."""
    lease, scenario = run.lease, run.scenario
    eventful = bool(stored.others or lease.has_services or any(one.state == "unknown" for one in stored.outcomes))
    unrestored = f"{', '.join(sorted(table for _, table in missed))} cannot be brought back from a stored run"
    for index, written in enumerate(scenario.file.checks):
        check, (name, goal) = underlying(lease, written).preview, name_and_goal(lease, written)
        kept = next((one for one in stored.checks if one.digest == digest_of(lease, written)), None)
        if isinstance(check, Judge):
            why = "no model is asked in a regrade"
        elif isinstance(check, Outcome) and (eventful or check.as_of or missed or (kept and not scenario.file.claims)):
            why = "what happened after the agent cannot be watched again"
        elif missed and getattr(check, "reads_world", False) and getattr(check, "reads_rows", False):
            why = unrestored
        else:
            continue
        detail = f"this check is new, and {why}. Run the agent again."
        fresh = CheckResult(name=name, status="unknown", detail=detail, goal=goal, judged=isinstance(check, Judge))
        run.settled[index] = located(lease, written, kept or fresh)
        run.trial.outcomes += [one for one in stored.outcomes if kept and one.name == kept.name]


def regrade_trial(testbed: SandboxTestbed, proved: Proved, stored: Trial) -> Trial:
    if not (stored.stopped and stored.checks):  # it was never graded, through no fault of a check
        return stored
    if stored.verdict == "unknown" and stored.outcomes and all(one.name != COLLATERAL for one in stored.checks):
        return stored  # its worlds could not be read at its end, so its changes are not known
    scenario, trial = proved.scenario, stored.model_copy(update={"checks": [], "outcomes": [], "others": []})
    try:
        with testbed.lease(scenario.scope, scenario.limits) as lease:
            run = _set_up(lease, scenario, trial)
            missed = restore(lease, stored.changes)
            _settle_what_cannot_be_rerun(run, stored, missed)
            run.finish(stored.replies, saved_by(proved.references), is_trial=True)
            run.as_stored(stored, missed)
            trial.checks = grade(scenario, proved.references, run, patient=True)
    except OrchError as error:
        return stored.model_copy(update={"verdict": "error", "reason": f"it cannot be regraded: {error}"})
    # Rows do not tell of a table that was dropped, nor of a change that may have been another actor's.
    for old in stored.checks:
        doubted = old.status == "unknown" and not old.digest
        if doubted or (old.name == COLLATERAL and " was dropped" in old.detail):
            trial.checks = [old if one.name == old.name else one for one in trial.checks]
    broke_off = stored.stopped not in ("answered", "no_answer") or len(stored.replies) < len(stored.messages)
    trial.others = stored.others
    trial.verdict, trial.reason = verdict_of(proved, trial, Conversation(failure=stored.reason * broke_off))
    return trial
