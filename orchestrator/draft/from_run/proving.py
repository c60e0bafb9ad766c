"""Prove a scenario that was made from a trial, and check that its solution makes that trial's changes."""

from dataclasses import replace
from pathlib import Path

from orchestrator.contract.scenario import load_scenarios
from orchestrator.errors import InputError
from orchestrator.grading.comparison.outcome import describe
from orchestrator.grading.comparison.settling import Settler
from orchestrator.grading.proof import prove
from orchestrator.grading.reference import Reference
from orchestrator.grading.stored import as_stored
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Trial


class NotProved(Exception):
    """The trial cannot be made a scenario. The message says why."""


def require_proved(testbed: SandboxTestbed, name: str, path: Path, text: str, trial: Trial | None = None) -> None:
    """Raise `NotProved` unless the text passes the strict proof, and reproduces `trial` if that is given."""
    try:
        (scenario,) = load_scenarios(name, path, testbed.contract, text)
    except InputError as error:
        raise NotProved(f"it would not be valid: {error}") from None
    proved = prove(testbed, scenario, strict=True)
    # This comes first: a solution that lacks the trial's changes is often vacuous too, which is not the cause.
    if trial and proved.references:
        reference = proved.references[0]
        if not reference.run.problem and not reference.run.set_up.unready:
            _require_reproduced(reference, trial)
    report = proved.report
    if report.proof != "proved":
        raise NotProved("\n".join([f"it would be {report.proof}: {report.detail}", *report.weak]))


def _require_reproduced(reference: Reference, trial: Trial) -> None:
    run = as_stored(replace(reference.run, is_trial=True, changes_by_turn={}), trial)
    explained = Settler(reference.replays, run, (), run.ignore).settle()
    if explained.findings:
        difference = describe(explained.findings, len(reference.run.trial.changes))
        raise NotProved(
            f"its calls, made again, do not bring about its changes\n{difference}\n"
            "An agent that writes around its tools cannot be turned into a scenario: list what it writes with "
            "under `tools`. If the repo or the day has changed since, run the agent again."
        )
