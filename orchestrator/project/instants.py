"""Runs each trial at its own instant.

A run has one instant, and most have no need of this. But recordings are made on different days, and shards with no
`clock` each start when they do. A recorded answer or a stored row is right only at its own time, on a baseline that
was built at that time. So such trials are grouped by their instant, and each further group gets a testbed of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from orchestrator.contract.clock import Demand, RunClock
from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import OrchError
from orchestrator.grading.proof import Proved, prove_again
from orchestrator.lease.testbed import Testbed
from orchestrator.models.recordings import RecordingFile, recorded_instants
from orchestrator.trials.jobs import Job

from .workspace import Workspace

T = TypeVar("T")
_RECORDED = Demand("a recording has its own time", "Record it again.")


def clock_of_recordings(contract: Contract, scenarios: Sequence[str], agents: Sequence[str]) -> RunClock | None:
    """Return the time at which most of these recordings were made, if there are any."""
    instants = recorded_instants(contract, scenarios, agents)
    if not instants:
        return None
    commonest, _ = Counter(instants.values()).most_common(1)[0]
    return RunClock(commonest, _RECORDED)


def jobs_at_their_instants(
    workspace: Workspace, testbed: Testbed, jobs: Sequence[Job], outputs: Sequence[Path] = ()
) -> Generator[tuple[Testbed, list[Job]], None, None]:
    """Yield the jobs in groups, each with a testbed that is open until the next group is asked for."""
    if not jobs:
        return
    if jobs[0].mode not in ("replay", "refresh"):
        yield testbed, list(jobs)
        return
    folder = workspace.repo / workspace.contract.file.model.recordings
    instants = recorded_instants(workspace.contract, {job.key[0] for job in jobs}, {job.agent for job in jobs})

    def file_of(job: Job) -> RecordingFile:
        return RecordingFile.of(folder, job.blank_trial(), ())

    def clock_of(job: Job) -> RunClock | None:
        instant = instants.get(file_of(job).path)
        if instant is None or testbed.clock_obstacle:
            return None
        return RunClock(instant, _RECORDED)

    seeded = [(job.proved, replace(job, recorded_seed=file_of(job).seed(workspace.contract.inputs))) for job in jobs]
    with closing(at_their_instants(workspace, testbed, seeded, clock_of, outputs)) as groups:
        for own_testbed, group in groups:
            yield own_testbed, [replace(job, proved=proved, instant=own_testbed.instant) for proved, job in group]


def at_their_instants(
    workspace: Workspace,
    testbed: Testbed,
    trials: Sequence[tuple[Proved, T]],
    clock_of: Callable[[T], RunClock | None],
    outputs: Sequence[Path],
) -> Generator[tuple[Testbed, list[tuple[Proved, T]]], None, None]:
    """Yield the trials in groups, each with a testbed at its instant, and with the proofs that belong to that."""
    here = []
    elsewhere: dict[RunClock, list[tuple[Proved, T]]] = defaultdict(list)
    for proved, trial in trials:
        clock = clock_of(trial)
        if clock is None or clock.instant in (testbed.instant, testbed.contract.clock.instant):
            here.append((proved, trial))
        else:
            elsewhere[clock].append((proved, trial))
    if here:
        yield testbed, here
    for clock, group in elsewhere.items():
        moved = workspace.at(clock)
        with ExitStack() as stack:
            other: Testbed
            if testbed.has_sandbox:
                other = moved.open(stack, testbed.reporter, testbed.jobs, outputs)
            else:
                other = moved.connect((), testbed.reporter, testbed.jobs)
            proofs = _proofs_on(other, moved, [proved.scenario for proved, _ in group])
            yield other, [(proofs[proved.scenario.name], trial) for proved, trial in group]


def _proofs_on(testbed: Testbed, workspace: Workspace, originals: Sequence[Scenario]) -> dict[str, Proved]:
    passed = {scenario.name: scenario.passed_variables for scenario in originals}
    loaded = workspace.scenarios_called(list(passed))
    scenarios = [replace(one, passed_variables=passed[one.name]) for one in loaded]
    proofs = testbed.each(lambda scenario: prove_again(testbed, scenario), scenarios, "proving")
    for proved in proofs:
        if proved.report.proof != "proved":
            raise OrchError(
                f"{proved.scenario.name} has a trial from {testbed.instant}, and is {proved.report.proof} at that "
                f"time: {proved.report.detail}\nRun the agent on it again."
            )
    return {proved.scenario.name: proved for proved in proofs}
