"""A solution as it was seen to run: what trials are compared with.

Some values differ each time that a solution runs, such as ids and timestamps. They are found by playing it again, and
left out of the comparison. Those further plays are made only when they can matter, as each costs a lease.
"""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import OrchError
from orchestrator.lease.others import only_reads
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call
from orchestrator.values import jsonable

from .allowances import Rule
from .chance import could_be_a_clock, find_masks
from .compare import Comparison, compare
from .masks import leaves
from .play import Steps, play
from .run import Run

_A_SECOND_LATER = 1.05


class Reference:
    def __init__(self, testbed: Testbed, scenario: Scenario, steps: Steps, run: Run, owes_rerun: bool = False) -> None:
        """It `owes_rerun` where a cached proof stands in for its second play, which then waits for a difference."""
        self.steps = steps
        self.run = run
        self.masks = find_masks(run, [])
        self._testbed = testbed
        self._scenario = scenario
        self._owes_rerun = owes_rerun
        self._reruns: list[Run] = []
        self._lock = threading.Lock()

    @property
    def calls(self) -> list[Call]:
        return self.run.trial.calls

    @property
    def writing_calls(self) -> list[Call]:
        """The calls that changed a world, or that the contract says do."""
        contract = self._testbed.contract
        succeeded = [call for call in self.calls if call.status == "ok"]
        able_to_write = [call for call in succeeded if not only_reads(contract, call.tool)]
        declared = {name for name, tool in contract.file.tools.items() if tool.writes}
        writing = [call for call in able_to_write if call.changes or call.tool in declared]
        if writing or not self.run.trial.changes:
            return writing
        # A service may write after it has answered. If no call is known to write, it was the last that could.
        return able_to_write[-1:] or [call for call in succeeded if call.changes] or succeeded[-1:]

    @property
    def late_writes(self) -> dict[str, set[tuple[str, str]]]:
        """For each writing tool, the worlds and tables that changed when it had already answered."""
        writing = self.writing_calls
        at_once = {(change.world, change.table) for call in writing for change in call.changes or ()}
        late = {(change.world, change.table) for change in self.run.trial.changes} - at_once
        if not late or not self._testbed.contract.has_services:
            return {}
        return {call.tool: late for call in writing}

    def rerun(self) -> str:
        """Play it again, and mask what came out differently. Return the step that went wrong, if one did."""
        with play(self._testbed, self._scenario, self.steps) as (_, again):
            pass
        if again.problem:
            return again.problem
        if again.set_up.unready:
            return again.set_up.unready[0].detail
        self._reruns = [*self._reruns[:1], again]
        self.masks = find_masks(self.run, self._reruns)
        return ""

    def repeats_safely(self, tool: str) -> bool:
        """Whether the solution ends the same if it makes each call of this tool twice."""

        def twice(index: int, step: Step) -> list[Step] | None:
            return [step, step] if step.call == tool else None

        def attempt() -> bool:
            with play(self._testbed, self._scenario, self.steps, twice, self.run.saved) as (_, run):
                return not self.compare(run, (), patient=True).differences

        return self._testbed.once((self._scenario.name, id(self), "repeats", tool), attempt)

    def compare(self, run: Run, rules: Sequence[Rule], patient: bool = False) -> Comparison:
        """Compare a run's changes with the solution's.

        Two plays within one second agree on a value such as `now + 30 days`, which an agent's later run does not. So
        when a value that could come from a clock differs, a `patient` comparison first plays the solution again, at
        least a second after the first time.
        """
        owed_rerun = self._owes_rerun  # read first, as another thread may be changing the masks
        comparison = compare(self.run, run, self.masks, rules)
        if owed_rerun and comparison.differences:
            self._make_owed_rerun()
            comparison = compare(self.run, run, self.masks, rules)
        if patient and comparison.differences and self._may_differ_by_the_clock(comparison):
            self._rerun_later(run)
            comparison = compare(self.run, run, self.masks, rules)
        return comparison

    def _make_owed_rerun(self) -> None:
        with self._lock:
            if not self._owes_rerun:
                return
            problem = self.rerun()
            if problem:
                raise OrchError(f"the solution worked once, and not when it was played again\n{problem}")
            self._owes_rerun = False

    def _rerun_later(self, run: Run) -> None:
        with self._lock:
            if len(self._reruns) < 2 or self._reruns[-1].started < run.started:
                since_first_play = (datetime.now(UTC) - self.run.ended).total_seconds()
                time.sleep(max(0.0, _A_SECOND_LATER - since_first_play))
                self.rerun()

    def _may_differ_by_the_clock(self, comparison: Comparison) -> bool:
        values = []
        for difference in comparison.differences:
            values += difference.expected_values()
            missing = None if difference.actual else difference.expected
            # A row that is known by its content is not found at all if a time is part of that content.
            if missing and (not missing.key or (missing.world, missing.table) in self.masks.unstable_keys):
                values += (missing.before or {}).values()
        arguments = list(leaves([call.args for call in self.calls]))
        return any(could_be_a_clock(value) and jsonable(value) not in arguments for value in values)


def saved_by(references: Sequence[Reference]) -> dict[str, Any]:
    """Return the solutions' saved results. Where several save under one name, the first solution's counts."""
    saved: dict[str, Any] = {}
    for reference in reversed(references):
        saved.update(reference.run.saved)
    return saved
