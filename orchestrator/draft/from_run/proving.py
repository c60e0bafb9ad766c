"""Prove a scenario that was made from a trial, and check that its solution makes that trial's changes."""

import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from orchestrator.contract.scenario import load_scenarios
from orchestrator.errors import InputError
from orchestrator.grading.compare import compare
from orchestrator.grading.proof import prove
from orchestrator.grading.reference import Reference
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
    # Stored rows are JSON, so the solution's rows are compared as they would have been stored.
    as_stored = Trial.model_validate(reference.run.trial.model_dump(mode="json"))
    solution_run = replace(reference.run, trial=as_stored)
    started = trial.started or solution_run.started
    agents_run = replace(solution_run, trial=trial, started=started, ended=started + timedelta(seconds=trial.seconds))

    comparison = compare(solution_run, agents_run, reference.masks, ())
    if comparison.differences:
        # Another run of the solution may show that the values which differ vary from run to run.
        if any(difference.expected for difference in comparison.differences):
            time.sleep(1.05)  # two runs within one second agree on a value that comes from the clock
        reference.rerun()
        comparison = compare(solution_run, agents_run, reference.masks, ())
    if comparison.differences:
        raise NotProved(
            f"its calls, made again, do not bring about its changes\n{comparison.describe()}\n"
            "An agent that writes around its tools cannot be turned into a scenario: list what it writes with "
            "under `tools`. If the repo or the day has changed since, run the agent again."
        )
