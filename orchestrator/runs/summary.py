"""From trials to rates and comparisons. Errors and unknowns stand beside every rate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal

from orchestrator.records.results import AgentSummary, Comparison, Report, ScenarioProof, Summary, Tally, Trial, Usage

from .statistics import Counts, clustered, newcombe, pass_k

_Verdicts = Sequence[tuple[str, str]]
"""Pairs of a scenario and a verdict."""


def conclude(report: Report, agents: Sequence[str]) -> None:
    """Put the report's trials in order, and add each agent's summary and its comparison with the first agent."""
    agents = list(dict.fromkeys([*agents, *(trial.agent for trial in report.trials)]))
    places = {scenario.name: index for index, scenario in enumerate(report.scenarios)}
    report.trials.sort(key=lambda trial: (places[trial.scenario], agents.index(trial.agent), trial.number))
    by_agent = {name: [trial for trial in report.trials if trial.agent == name] for name in agents}
    report.agents = {name: summarize(trials, report.scenarios) for name, trials in by_agent.items()}
    report.comparisons = [
        compare((agents[0], name), by_agent[agents[0]], by_agent[name], report.state_verified) for name in agents[1:]
    ]


def summarize(trials: Sequence[Trial], scenarios: Sequence[ScenarioProof]) -> AgentSummary:
    """Sum up one agent's trials, in all and by scenario, goal and tag."""
    proofs = {proof.name: proof for proof in scenarios}
    by_scenario: defaultdict[str, list[Trial]] = defaultdict(list)
    by_goal: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    by_tag: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for trial in trials:
        proof = proofs[trial.scenario]
        by_scenario[trial.scenario].append(trial)
        for goal, verdict in _goal_verdicts(trial, proof).items():
            by_goal[goal].append((trial.scenario, verdict))
        for tag in proof.tags:
            by_tag[tag].append((trial.scenario, trial.verdict))
    usage = {key: round(sum(getattr(trial.usage, key) for trial in trials), 3) for key in Usage.model_fields}
    return AgentSummary(
        **dict(_summary(trials, proofs)),
        scenarios={name: _summary(own, proofs) for name, own in by_scenario.items()},
        goals={name: _tally(verdicts) for name, verdicts in sorted(by_goal.items())},
        tags={name: _tally(verdicts) for name, verdicts in sorted(by_tag.items())},
        stopped=Counter(trial.stopped for trial in trials if trial.stopped),
        usage=Usage(**usage),
        unknown_tools=sum(trial.unknown_tools for trial in trials),
        malformed_arguments=sum(trial.malformed_arguments for trial in trials),
    )


def compare(
    names: tuple[str, str], base: Sequence[Trial], other: Sequence[Trial], state_verified: bool = True
) -> Comparison:
    """Both ran the same scenarios, so how hard each is cancels out, and the interval needs no widening."""
    base_tally = _tally(_verdicts(base))
    other_tally = _tally(_verdicts(other))
    difference, interval = newcombe((base_tally.passed, base_tally.graded), (other_tally.passed, other_tally.graded))

    other_counts = _counts(_verdicts(other))
    clear_differences = {}
    for scenario, base_counts in _counts(_verdicts(base)).items():
        if scenario in other_counts:
            own_difference, own_interval = newcombe(base_counts, other_counts[scenario])
            if _conclusion(own_interval) != "no clear difference":
                clear_differences[scenario] = own_difference
    return Comparison(
        base=names[0],
        other=names[1],
        difference=difference,
        interval=interval,
        conclusion=_conclusion(interval),
        state_verified=state_verified,
        base_counts=base_tally,
        other_counts=other_tally,
        scenarios=clear_differences,
    )


def _conclusion(interval: tuple[float, float]) -> Literal["better", "worse", "no clear difference"]:
    low, high = interval
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "no clear difference"


def _verdicts(trials: Iterable[Trial]) -> _Verdicts:
    return [(trial.scenario, trial.verdict) for trial in trials]


def _counts(verdicts: _Verdicts) -> dict[str, Counts]:
    seen = Counter(verdicts)
    return {name: (seen[name, "passed"], seen[name, "passed"] + seen[name, "failed"]) for name, _ in seen}


def _tally(verdicts: _Verdicts) -> Tally:
    seen = Counter(verdict for _, verdict in verdicts)
    return Tally(
        passed=seen["passed"],
        failed=seen["failed"],
        unknown=seen["unknown"],
        error=seen["error"],
        interval=clustered(list(_counts(verdicts).values())),
    )


def _summary(trials: Sequence[Trial], proofs: Mapping[str, ScenarioProof]) -> Summary:
    verdicts = _verdicts(trials)
    ran = [trial for trial in trials if trial.verdict != "error"]
    return Summary(
        **dict(_tally(verdicts)),
        pass_k=pass_k(list(_counts(verdicts).values())),
        calls=_mean([len(trial.calls) for trial in ran]),
        solution_calls=_mean([proofs[trial.scenario].calls for trial in ran]),
    )


def _mean(numbers: Sequence[int]) -> float:
    return round(fmean(numbers), 3) if numbers else 0.0


def _goal_verdicts(trial: Trial, proof: ScenarioProof) -> dict[str, str]:
    """Return each goal's own result. One that was never checked shares the trial's verdict."""
    verdicts: dict[str, str] = dict.fromkeys(proof.goals, trial.verdict)
    # A broken check spoils no other. Any other error does, as the agent was not tested.
    if trial.verdict == "error" and not any(check.status == "broken" for check in trial.checks):
        return verdicts
    checked: dict[str, str] = {}
    for check in trial.checks:
        if check.goal and checked.get(check.goal, "passed") == "passed":
            checked[check.goal] = "error" if check.status == "broken" else check.status
    return verdicts | checked
