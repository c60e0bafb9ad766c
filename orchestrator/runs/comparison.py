"""Compares two stored runs, like with like."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.errors import Exit, InputError
from orchestrator.records.results import Comparison, Report, Trial

from .summary import compare


@dataclass(frozen=True)
class Compared:
    comparisons: list[Comparison]
    left_out: list[str]
    """What only one of the runs has."""


def _pairs(base: Report, other: Report) -> list[tuple[str, str]]:
    first, second = (list(dict.fromkeys(trial.agent for trial in run.trials)) for run in (base, other))
    if shared := [(name, name) for name in first if name in second]:
        return shared
    if len(first) == len(second) == 1:
        return [(first[0], second[0])]
    raise InputError(
        f"the runs have no agent in common ({', '.join(first) or 'no trials'}; {', '.join(second) or 'no trials'}). "
        "Compare runs of the same agents, or of one agent each."
    )


def _by_task(run: Report, agent: str) -> dict[str, list[Trial]]:
    tasks = defaultdict(list)
    for trial in sorted(run.trials, key=lambda trial: trial.number):
        if trial.agent == agent:
            tasks[trial.scenario + f" ({trial.overlay})" * bool(trial.overlay)].append(trial)
    return tasks


def compare_reports(base: Report, other: Report) -> Compared:
    comparisons, pairs = [], _pairs(base, other)
    left_out = {f"the agent {trial.agent}" for trial in (*base.trials, *other.trials)}
    left_out -= {f"the agent {name}" for names in pairs for name in names}
    left_out |= {
        f"the trials that {run.run} did not finish" for run in (base, other) if run.exit_status == Exit.INTERRUPTED
    }
    for names in pairs:
        before, after = _by_task(base, names[0]), _by_task(other, names[1])
        shared = [task for task in before if task in after]
        if not shared:
            raise InputError("the runs have no scenario in common. Compare runs of one suite, with the same --fault.")
        left_out |= before.keys() ^ after.keys()
        # If the scenarios weighed differently in the two, that alone would move the rate.
        if len({len(before[task]) / len(after[task]) for task in shared}) > 1:
            for task in shared:
                most = min(len(before[task]), len(after[task]))
                left_out |= (
                    {f"{task}, trials after the first {most}"} if len(before[task]) != len(after[task]) else set()
                )
                before[task], after[task] = before[task][:most], after[task][:most]
        sides = [[trial for task in shared for trial in tasks[task]] for tasks in (before, after)]
        comparisons.append(compare(names, sides[0], sides[1], base.state_verified and other.state_verified))
    return Compared(comparisons, sorted(left_out))
