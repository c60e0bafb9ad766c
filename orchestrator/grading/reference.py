"""A solution as it was seen to run: what trials are compared with."""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import OrchError
from orchestrator.lease.others import only_reads
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.data import Call
from orchestrator.values import jsonable

from .allowances import Rule
from .chance import could_be_a_clock, find_masks
from .compare import Comparison, compare
from .masks import leaves
from .play import Run, play

_TICK = 1.05


class Reference:
    def __init__(self, testbed: SandboxTestbed, scenario: Scenario, steps: Sequence[Written[Step]], run: Run) -> None:
        self.steps = steps
        self.run = run
        self._testbed, self._scenario = testbed, scenario
        self._lock = threading.Lock()
        self._reruns: list[Run] = []
        self.masks = find_masks(run, [])
        self.owes_rerun = False
        """Set where an earlier proof stands in for the second play. Masks only matter once something differs."""

    @property
    def writing_calls(self) -> list[Call]:
        """A service may write after it has answered. If no call is known to write, that was the last that could."""
        run, tools = self.run, self._testbed.contract.file.tools
        calls = [call for call in run.trial.calls if call.status == "ok"]
        able = [call for call in calls if not only_reads(run.lease, call.tool)]
        writing = [call for call in able if call.changes or (call.tool in tools and tools[call.tool].writes)]
        suspects = able[-1:] or [call for call in calls if call.changes] or calls[-1:]
        return writing or (suspects if run.trial.changes else [])

    @property
    def late_writes(self) -> dict[str, set[tuple[str, str]]]:
        """For each writing tool, the worlds and tables that changed when it had already answered."""
        writing = self.writing_calls
        at_once = {(one.world, one.table) for call in writing for one in call.changes or ()}
        late = {(one.world, one.table) for one in self.run.trial.changes} - at_once
        return {call.tool: late for call in writing} if late and self.run.lease.has_services else {}

    def rerun(self) -> str:
        """Play it again, and mask what came out differently. Gives the step that went wrong, if one did."""
        with play(self._testbed, self._scenario, self.steps) as again:
            problem = again.problem or next((result.detail for result in again.unready), "")
        if not problem:
            self._reruns = [*self._reruns[:1], again]
            self.masks = find_masks(self.run, self._reruns)
        return problem

    def repeats_safely(self, tool: str) -> bool:
        """Whether the solution ends the same if it makes each call of this tool twice."""

        def twice(_: int, step: Step) -> list[Step] | None:
            return [step, step] if step.call == tool else None

        def attempt() -> bool:
            with play(self._testbed, self._scenario, self.steps, twice, self.run.saved) as run:
                return not self.compare(run, (), patient=True).differences

        return self._testbed.once((self._scenario.name, id(self), "repeats", tool), attempt)

    def compare(self, run: Run, rules: Sequence[Rule], patient: bool = False) -> Comparison:
        """Two runs within one second agree on a value such as `now + 30 days`, which an agent's later run does not.

        So when a value that could come from a clock differs, a `patient` comparison first plays the solution again,
        at least a second after the first time.
        """
        owed, result = self.owes_rerun, compare(self.run, run, self.masks, rules)
        if owed and result.differences:
            with self._lock:
                if self.owes_rerun and (problem := self.rerun()):
                    raise OrchError(f"the solution worked once, and not when it was played again\n{problem}")
                self.owes_rerun = False
            result = compare(self.run, run, self.masks, rules)
        if not (patient and result.differences):
            return result
        given = list(leaves([call.args for call in self.run.trial.calls]))
        values = [value for one in result.differences for value in one.expected_values()]
        # A row that is known by its content is not found at all if a clock is part of that.
        unfound = [one.expected for one in result.differences if one.expected and not one.actual]
        by_content = [one for one in unfound if not one.key or (one.world, one.table) in self.masks.unstable_keys]
        values += [value for change in by_content for value in (change.before or {}).values()]
        if not any(could_be_a_clock(value) and jsonable(value) not in given for value in values):
            return result
        with self._lock:
            if len(self._reruns) < 2 or self._reruns[-1].started < run.started:
                time.sleep(max(0.0, _TICK - (datetime.now(UTC) - self.run.ended).total_seconds()))
                self.rerun()
        return compare(self.run, run, self.masks, rules)


def saved_by(references: Sequence[Reference]) -> dict[str, Any]:
    """Where solutions save under one name, the first one's result counts."""
    return {name: value for one in reversed(references) for name, value in one.run.saved.items()}
