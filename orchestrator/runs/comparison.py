"""Compares two stored runs, like with like."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.errors import Exit, InputError
from orchestrator.records.results import Comparison, Report, Trial

from .summary import compare

_ByTask = dict[str, list[Trial]]
"""An agent's trials, by their scenario and overlay."""


@dataclass(frozen=True)
class Compared:
    comparisons: list[Comparison]
    left_out: list[str]
    """What only one of the runs has."""


def compare_reports(base: Report, other: Report) -> Compared:
    pairs = _pairs_of_agents(base, other)
    paired = {name for names in pairs for name in names}
    left_out = {f"the agent {trial.agent}" for trial in [*base.trials, *other.trials] if trial.agent not in paired}
    for run in (base, other):
        if run.exit_status == Exit.INTERRUPTED:
            left_out.add(f"the trials that {run.run} did not finish")

    comparisons = []
    for names in pairs:
        before = _by_task(base, names[0])
        after = _by_task(other, names[1])
        shared = [task for task in before if task in after]
        if not shared:
            raise InputError("the runs have no scenario in common. Compare runs of one suite, with the same --fault.")
        left_out |= before.keys() ^ after.keys()
        left_out |= _trim_to_equal_weights(before, after, shared)
        base_trials = [trial for task in shared for trial in before[task]]
        other_trials = [trial for task in shared for trial in after[task]]
        comparisons.append(compare(names, base_trials, other_trials, base.state_verified and other.state_verified))
    return Compared(comparisons, sorted(left_out))


def _pairs_of_agents(base: Report, other: Report) -> list[tuple[str, str]]:
    first = list(dict.fromkeys(trial.agent for trial in base.trials))
    second = list(dict.fromkeys(trial.agent for trial in other.trials))
    shared = [(name, name) for name in first if name in second]
    if shared:
        return shared
    if len(first) == len(second) == 1:
        return [(first[0], second[0])]
    raise InputError(
        f"the runs have no agent in common ({', '.join(first) or 'no trials'}; {', '.join(second) or 'no trials'}). "
        "Compare runs of the same agents, or of one agent each."
    )


def _by_task(run: Report, agent: str) -> _ByTask:
    tasks = defaultdict(list)
    for trial in sorted(run.trials, key=lambda trial: trial.number):
        if trial.agent == agent:
            task = f"{trial.scenario} ({trial.overlay})" if trial.overlay else trial.scenario
            tasks[task].append(trial)
    return tasks


def _trim_to_equal_weights(before: _ByTask, after: _ByTask, shared: list[str]) -> set[str]:
    """If the tasks weighed differently in the two runs, that alone would move the rate. Return what was cut."""
    ratios = {len(before[task]) / len(after[task]) for task in shared}
    if len(ratios) == 1:
        return set()
    cut = set()
    for task in shared:
        if len(before[task]) != len(after[task]):
            most = min(len(before[task]), len(after[task]))
            del before[task][most:]
            del after[task][most:]
            cut.add(f"{task}, trials after the first {most}")
    return cut
