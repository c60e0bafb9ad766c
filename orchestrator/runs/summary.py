"""From trials to rates, comparisons and the exit status. Errors and unknowns stand beside every rate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from orchestrator.errors import Exit
from orchestrator.records.results import AgentSummary, Comparison, Report, ScenarioProof, Summary, Tally, Trial, Usage

from .statistics import Counts, clustered, newcombe, pass_k

_Verdicts = Sequence[tuple[str, str]]
"""Each with its scenario."""


def _verdicts(trials: Iterable[Trial]) -> _Verdicts:
    return [(trial.scenario, trial.verdict) for trial in trials]


def _counts(verdicts: _Verdicts) -> dict[str, Counts]:
    seen = Counter(verdicts)
    return {name: (seen[name, "passed"], seen[name, "passed"] + seen[name, "failed"]) for name, _ in seen}


def _tally(verdicts: _Verdicts) -> dict[str, Any]:
    seen = Counter(verdict for _, verdict in verdicts)
    counts = {verdict: seen[verdict] for verdict in ("passed", "failed", "unknown", "error")}
    return {**counts, "interval": clustered(list(_counts(verdicts).values()))}


def _summary(trials: Sequence[Trial], proofs: Mapping[str, ScenarioProof]) -> dict[str, Any]:
    ran = [trial for trial in trials if trial.verdict != "error"]
    return {
        **_tally(_verdicts(trials)),
        "pass_k": pass_k(list(_counts(_verdicts(trials)).values())),
        "calls": round(fmean([len(trial.calls) for trial in ran] or [0]), 3),
        "solution_calls": round(fmean([proofs[trial.scenario].calls for trial in ran] or [0]), 3),
    }


def _goals(trial: Trial, proof: ScenarioProof) -> dict[str, str]:
    """Each goal's own result. One that was never checked shares the trial's verdict."""
    results: dict[str, str] = {}
    # A broken check spoils no other. Any other error does: the agent was not tested.
    untested = trial.verdict == "error" and all(check.status != "broken" for check in trial.checks)
    for check in () if untested else trial.checks:
        if check.goal and results.get(check.goal, "passed") == "passed":
            results[check.goal] = "error" if check.status == "broken" else check.status
    return {**dict.fromkeys(proof.goals, trial.verdict), **results}


def summarize(trials: Sequence[Trial], scenarios: Sequence[ScenarioProof]) -> AgentSummary:
    proofs = {proof.name: proof for proof in scenarios}
    by_scenario: defaultdict[str, list[Trial]] = defaultdict(list)
    goals: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    tags: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for trial in trials:
        by_scenario[trial.scenario].append(trial)
        for goal, verdict in _goals(trial, proofs[trial.scenario]).items():
            goals[goal].append((trial.scenario, verdict))
        for tag in proofs[trial.scenario].tags:
            tags[tag].append((trial.scenario, trial.verdict))
    return AgentSummary(
        **_summary(trials, proofs),
        scenarios={name: Summary(**_summary(own, proofs)) for name, own in by_scenario.items()},
        goals={name: Tally(**_tally(verdicts)) for name, verdicts in sorted(goals.items())},
        tags={name: Tally(**_tally(verdicts)) for name, verdicts in sorted(tags.items())},
        stopped=Counter(trial.stopped for trial in trials if trial.stopped),
        usage=Usage(**{key: round(sum(getattr(one.usage, key) for one in trials), 3) for key in Usage.model_fields}),
        unknown_tools=sum(trial.unknown_tools for trial in trials),
        malformed_arguments=sum(trial.malformed_arguments for trial in trials),
    )


def compare(
    names: tuple[str, str], base: Sequence[Trial], other: Sequence[Trial], state_verified: bool = True
) -> Comparison:
    """Both ran the same scenarios, so how hard each is cancels out, and the interval needs no widening."""
    first, second = (Tally(**_tally(_verdicts(trials))) for trials in (base, other))
    difference, (low, high) = newcombe((first.passed, first.graded), (second.passed, second.graded))
    before, after = _counts(_verdicts(base)), _counts(_verdicts(other))
    each = {name: newcombe(before[name], after[name]) for name in before if name in after}
    return Comparison(
        base=names[0],
        other=names[1],
        difference=difference,
        interval=(low, high),
        conclusion="better" if low > 0 else "worse" if high < 0 else "no clear difference",
        state_verified=state_verified,
        base_counts=first,
        other_counts=second,
        scenarios={name: own for name, (own, ends) in each.items() if ends[0] > 0 or ends[1] < 0},
    )


def conclude(report: Report, agents: Sequence[str]) -> None:
    """Put the report's trials in order, and add all that follows from them."""
    agents = list(dict.fromkeys([*agents, *(trial.agent for trial in report.trials)]))
    scenarios = {one.name: index for index, one in enumerate(report.scenarios)}
    report.trials.sort(key=lambda one: (scenarios[one.scenario], agents.index(one.agent), one.number))
    own = {name: [trial for trial in report.trials if trial.agent == name] for name in agents}
    report.agents = {name: summarize(trials, report.scenarios) for name, trials in own.items()}
    report.comparisons = [
        compare((agents[0], name), own[agents[0]], own[name], report.state_verified) for name in agents[1:]
    ]
    for summary in report.agents.values():
        least = 1.0 if report.min_pass_rate is None else report.min_pass_rate
        failed = Exit.AGENT_FAILED if summary.failed and summary.rate < least - 1e-9 else Exit.PASSED
        report.exit_status = max(report.exit_status, Exit.ERROR if summary.error or summary.unknown else failed)
