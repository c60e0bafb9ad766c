"""The set-up phase: a scenario's `setup` steps and `ready` checks, on a fresh lease."""

from itertools import takewhile

from orchestrator.contract.scenario import Scenario
from orchestrator.lease.lease import Lease
from orchestrator.lease.steps import DIRECT_ACTIONS, StepFailed, run_steps
from orchestrator.records.results import CheckResult, Trial

from .checking import run_check
from .run import SetUp
from .seed_steps import run_seed_steps


def set_up(lease: Lease, scenario: Scenario, trial: Trial) -> SetUp:
    """Whatever changes after this is no longer the set-up's. `trial` is the blank one that `ready` checks see."""
    started = lease.clock.now()
    steps = scenario.file.setup
    seeds = list(takewhile(lambda step: step.preview.action in DIRECT_ACTIONS, steps))
    try:
        run_seed_steps(lease, seeds)
        run_steps(lease, steps[len(seeds) :])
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


def _begin(lease: Lease, scenario: Scenario) -> None:
    lease.begin()
    if scenario.waits or scenario.file.others:
        lease.keep_history()
