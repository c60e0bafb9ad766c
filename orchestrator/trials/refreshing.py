"""`--model refresh`: a trial is replayed, and is run again with the live model if its recording proves stale."""

from dataclasses import replace

from orchestrator.errors import OrchError
from orchestrator.grading.proof import prove_again
from orchestrator.lease.testbed import Testbed

from .jobs import Job
from .passed_variables import with_passed_variables


def job_to_record(testbed: Testbed, job: Job) -> Job:
    """The scenario was proved as for a replay. A live trial is compared with a solution that has the real variables."""
    proved = job.proved
    scenario = with_passed_variables(testbed.contract, proved.scenario, "record")
    if scenario.passed_variables:
        proved = prove_again(testbed, scenario)
        if proved.report.proof != "proved":
            raise OrchError(f"with the values of pass_env, it is {proved.report.proof}: {proved.report.detail}")
    return replace(job, mode="record", proved=proved)
