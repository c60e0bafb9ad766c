"""Says which trials passed without meeting a fault that they were given."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.records.results import Trial


@dataclass(frozen=True)
class Unstruck:
    """One fault, in one agent's trials of one scenario."""

    scenario: str
    agent: str
    fault: str
    passes_without_it: int
    passes: int

    @property
    def subject(self) -> str:
        return f"{self.scenario} · {self.agent}"

    @property
    def text(self) -> str:
        if self.passes == 1:
            return f"the fault {self.fault} never struck, so the pass says nothing about it"
        return f"the fault {self.fault} never struck in {self.passes_without_it:,} of {self.passes:,} passes"


def unstruck_faults(trials: Iterable[Trial]) -> list[Unstruck]:
    passes: Counter[tuple[str, str]] = Counter()
    without: Counter[tuple[str, str, str]] = Counter()
    for trial in trials:
        if trial.verdict == "passed":
            passes[trial.scenario, trial.agent] += 1
            without.update((trial.scenario, trial.agent, fault) for fault in trial.unstruck_faults)
    return [
        Unstruck(scenario, agent, fault, times, passes[scenario, agent])
        for (scenario, agent, fault), times in without.items()
    ]
