"""A solution as it was seen to run: what trials are compared with."""

from collections.abc import Sequence
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.lease.others import only_reads
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call

from .comparison.replays import Replays
from .comparison.saved import saved_for_agent
from .comparison.settling import Settler
from .play import Steps, play
from .run import Run


class Reference:
    def __init__(self, testbed: Testbed, scenario: Scenario, steps: Steps, run: Run) -> None:
        self.steps = steps
        self.run = run
        self.replays = Replays(testbed, scenario, steps, run)
        self._testbed = testbed
        self._scenario = scenario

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

    def ends_like(self, run: Run) -> bool:
        """Whether a run's changes are the solution's, with no allowance for what may change."""
        return not Settler(self.replays, run, (), run.ignore).settle().findings

    def repeats_safely(self, tool: str) -> bool:
        """Whether the solution ends the same if it makes each call of this tool twice."""

        def twice(index: int, step: Step) -> list[Step] | None:
            return [step, step] if step.call == tool else None

        def attempt() -> bool:
            circumstances = self.replays.own_circumstances()
            with play(self._testbed, self._scenario, self.steps, twice, self.run.saved, circumstances) as (_, run):
                pass
            return self.ends_like(run)

        return self._testbed.once((self._scenario.name, id(self), "repeats", tool), attempt)


def saved_by(references: Sequence[Reference], calls: Sequence[Call] = ()) -> dict[str, Any]:
    """Return the solutions' saved results. Where several save under one name, the first solution's counts.

    Given an agent's `calls`, the ids and times in them are those that the agent was told.
    """
    saved: dict[str, Any] = {}
    for reference in reversed(references):
        saved.update(saved_for_agent(reference.replays, calls))
    return saved
