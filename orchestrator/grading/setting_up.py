"""The set-up phase: a scenario's `setup` steps and `ready` checks, on a fresh lease."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.lease.lease import Lease
from orchestrator.lease.steps import DIRECT_ACTIONS, StepFailed, run_steps
from orchestrator.records.data import Change
from orchestrator.records.results import CheckResult, Trial

from .checking import run_check
from .comparison.sides import row_name
from .run import SetUp


def set_up(lease: Lease, scenario: Scenario, trial: Trial) -> SetUp:
    """Whatever changes after this is no longer the set-up's. `trial` is the blank one that `ready` checks see."""
    started = lease.clock.now()
    try:
        _run_setup(lease, scenario.file.setup)
    except StepFailed as failure:
        _begin(lease, scenario)
        failed_step = CheckResult(name="setup", status="failed", code="setup_failed", detail=str(failure))
        return SetUp(started, unready=[failed_step], made=[], shape=lease.shape())
    made = []
    if scenario.file.setup:
        lease.start()
        made = [change for change in lease.all_changes() if change.op == "insert"]
    _begin(lease, scenario)
    results = [run_check(lease, written, trial, lease.scope) for written in scenario.file.ready]
    unready = [result for result in results if result.status != "passed"]
    return SetUp(started, unready, made, lease.shape())


def _run_setup(lease: Lease, steps: Sequence[Written[Step]]) -> None:
    """Rows go in before the services start, as one may read its store only then. If one wipes it, they go in again."""
    seeds = list(takewhile(lambda step: step.preview.action in DIRECT_ACTIONS, steps))
    run_steps(lease, seeds)
    if seeds and lease.contract.has_services:
        seeded = lease.all_changes()
        lease.start()
        if _were_wiped(seeded, lease.all_changes()):
            run_steps(lease, seeds)
    run_steps(lease, steps[len(seeds) :])


def _were_wiped(seeded: Sequence[Change], now: Sequence[Change]) -> bool:
    """A service that takes the rows as jobs removes them too, but it has something to show for them."""
    counts = Counter(change.op for change in now)
    touched = {row_name(change) for change in now if change.after}
    are_gone = not any(row_name(change) in touched for change in seeded)
    return bool(seeded) and are_gone and counts["insert"] <= counts["delete"] and not counts["update"]


def _begin(lease: Lease, scenario: Scenario) -> None:
    lease.begin()
    if scenario.waits or scenario.file.others:
        lease.keep_history()
