"""Finds the sign of an agent that writes to another database than the test copy.

The sign is a call that wrote in the proof, and in the trial succeeded and changed nothing. An agent can also bring that
about by itself, as when it selects the wrong order and then cancels "the selected one". So unless it made the very
calls of the solution, its calls are made again on fresh worlds, to see whether they write there.
"""

from collections.abc import Sequence

from orchestrator.contract.scenario import Scenario
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call
from orchestrator.records.results import Trial
from orchestrator.values import frozen

from .setting_up import set_up


def stray_write(testbed: Testbed, scenario: Scenario, solutions: Sequence[Trial], trial: Trial) -> Call | None:
    """Return a call that should have written, if nothing at all changed in the trial."""
    if trial.changes or trial.others or any(call.changes for call in trial.calls):
        return None
    made = [call for call in trial.calls if call.code == "made"]
    for solution in solutions:
        expected = _up_to_first_write(solution)
        if not expected:
            continue
        for number, call in enumerate(made, 1):
            if call.status != "ok" or call.fault or not _are_same([call], expected[-1:]):
                continue
            if _are_same(made[:number], expected) or _writes_when_made_again(testbed, scenario, made[:number]):
                return call
            break
    return None


def _up_to_first_write(solution: Trial) -> list[Call]:
    """A later write may depend on the first, and rightly do nothing without it."""
    for number, call in enumerate(solution.calls, 1):
        if call.changes and call.status == "ok" and solution.changes:
            return solution.calls[:number]
    return []


def _are_same(calls: Sequence[Call], others: Sequence[Call]) -> bool:
    """The arguments must be exactly the same: a tool may rightly find nothing for "10" where it does for 10."""
    return [(call.tool, frozen(call.args)) for call in calls] == [(call.tool, frozen(call.args)) for call in others]


def _writes_when_made_again(testbed: Testbed, scenario: Scenario, calls: Sequence[Call]) -> bool:
    with testbed.lease(scenario.scope, scenario.limits, passed_variables=scenario.passed_variables) as lease:
        set_up(lease, scenario, Trial(scenario=scenario.name, agent="solution", number=1))
        again = [lease.call(call.tool, call.args) for call in calls]
    return bool(again[-1].changes)
