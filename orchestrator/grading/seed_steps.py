"""The steps that open a scenario's `setup` by writing straight to the stores.

They run before any of the repo's code, as that may read its store only when it starts. But many an app also wipes and
refills its store as it starts, and the scenario would then test the baseline in place of its set-up. So when a
start-up has undone all that these steps did, they run again.
"""

import re
from collections import Counter
from collections.abc import Sequence

from orchestrator.contract.reading import Written
from orchestrator.contract.steps import Step
from orchestrator.lease.lease import Lease
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.records.data import Change
from orchestrator.records.diff import between

from .comparison.sides import row_name

_TIME_STAMP = re.compile(r"(?i)_at$|_on$|time|date|created|updated")


def run_seed_steps(lease: Lease, steps: Sequence[Written[Step]]) -> None:
    if not steps:
        return
    run_steps(lease, steps)
    seeded = lease.all_changes()

    def repair(start_up: Sequence[Change]) -> None:
        if _is_a_wipe(start_up, seeded):
            try:
                run_steps(lease, steps)
            except StepFailed as failure:
                lease.recorder.problem = f"the repo wiped the set-up as it started, and it failed after that: {failure}"

    lease.start_ups.repair = repair
    if lease.contract.has_services:
        lease.start()
        repair(list(between(seeded, lease.all_changes())))


def _is_a_wipe(start_up: Sequence[Change], seeded: Sequence[Change]) -> bool:
    """A service that takes the rows as jobs removes them too, but it has something to show for them."""
    by_row = {row_name(change): change for change in start_up}
    if not seeded or not all(_undoes(by_row.get(row_name(seed)), seed) for seed in seeded):
        return False
    seeded_rows = set(map(row_name, seeded))
    rest = [change for change in start_up if row_name(change) not in seeded_rows]
    counts = Counter(change.op for change in rest)
    edited = [column for change in rest if change.op == "update" for column in change.columns]
    return counts["insert"] <= counts["delete"] and all(map(_TIME_STAMP.search, edited))


def _undoes(change: Change | None, seed: Change) -> bool:
    if change is None:
        return False
    if change.after is None or seed.before is None:
        return change.after is None and seed.before is None
    return seed.after is None or all(change.after.get(column) == seed.before.get(column) for column in seed.columns)
