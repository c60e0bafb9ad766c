"""The stages that differ between a sandbox and a connection to external agents."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.grading.proof import Proved, prove
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Mode, Trial
from orchestrator.runs.regrade import regrade_trial
from orchestrator.trials.jobs import Job
from orchestrator.trials.trajectory import Tell
from orchestrator.trials.trial import run_trial

if TYPE_CHECKING:
    from orchestrator.external.visit import Connection

Stage: TypeAlias = "SandboxTestbed | Connection"


def refuse_for_external(model: Mode | None, faults: Sequence[str] = (), scheduler: str | None = None) -> None:
    for given, flag, why in (
        (model not in (None, "live"), f"--model {model}", "orch does not stand between it and its model"),
        (faults, "--fault", "orch does not stand between it and its tools"),
        (scheduler is not None, "--scheduler", "its trials need no workers, and --jobs sets how many run at once"),
    ):
        if given:
            raise InputError(f"{flag} does not go with an external agent: {why}. Leave it out.")


def proof_on(stage: Stage, scenario: Scenario, strict: bool, to_run: bool) -> Proved:
    if isinstance(stage, SandboxTestbed):
        return prove(stage, scenario, strict, to_run)
    from orchestrator.external.proof import prove_unaided

    return prove_unaided(stage, scenario)


def trial_on(stage: Stage, job: Job, tell: Tell | None = None) -> Trial:
    if isinstance(stage, SandboxTestbed):
        return run_trial(stage, job, tell)
    from orchestrator.external.trial import run_external_trial

    return run_external_trial(stage, job, tell)


def regraded_on(stage: Stage, proved: Proved, stored: Trial) -> Trial:
    if isinstance(stage, SandboxTestbed):
        return regrade_trial(stage, proved, stored)
    from orchestrator.external.trial import regrade_external_trial

    return regrade_external_trial(stage, proved, stored)
