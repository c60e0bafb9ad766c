"""Finds the sign of an agent that writes to another database than the test copy."""

from collections.abc import Sequence

from orchestrator.records.data import Call
from orchestrator.records.results import Trial
from orchestrator.values import frozen

from .reference import Reference


def stray_write(references: Sequence[Reference], trial: Trial) -> Call | None:
    """Return a call that wrote in the proof and succeeded in the trial, if nothing at all changed in the trial."""
    if trial.changes or trial.others or any(call.changes for call in trial.calls):
        return None
    for reference in references:
        writes = [call for call in reference.calls if call.changes and call.status == "ok"]
        if not writes or not reference.run.trial.changes:
            continue
        # Only the first counts: a later write may depend on it, and rightly do nothing without it.
        first = writes[0]
        for call in trial.calls:
            # The arguments must be exactly the same: a tool may rightly find nothing for "10" where it does for 10.
            is_same_call = call.tool == first.tool and frozen(call.args) == frozen(first.args)
            if is_same_call and call.status == "ok" and call.fault is None:
                return call
    return None
