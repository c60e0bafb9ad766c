"""What the top of the page says: the verdict, its causes, and what to read first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import Exit
from orchestrator.records.results import Probe, Report, Tally, Trial
from orchestrator.wording import count

from ..causes import Cause, cause_of

MOST_FAILURES = 30
VERDICTS = ("error", "failed", "unknown", "passed")

_VERDICT_PHRASES = {"failed": "failed", "error": "ended in an error", "unknown": "could not be graded"}
_FAILURE_TITLES: dict[int, str] = {Exit.AGENT_FAILED: "Failed", Exit.NOT_PROVED: "Not proved"}


@dataclass
class Failure:
    """One way in which an agent went wrong in a scenario."""

    trial: Trial
    """The first trial that went wrong in this way."""
    position: int
    """The index of that trial in the page's list."""
    times: int = 0


@dataclass(frozen=True)
class Headline:
    tone: str
    """The CSS class that colours it."""
    title: str
    sentence: str


def worst_first(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: VERDICTS.index(trial.verdict))


def failures(trials: Sequence[Trial]) -> list[Failure]:
    """Return one failure for each cause, by the gravity of its verdict and then by how often it happened."""
    by_cause: dict[Cause, Failure] = {}
    for position, trial in enumerate(trials):
        if trial.verdict != "passed":
            failure = by_cause.setdefault(cause_of(trial), Failure(trial, position))
            failure.times += 1
    return sorted(by_cause.values(), key=lambda failure: (VERDICTS.index(failure.trial.verdict), -failure.times))


def headline(report: Report) -> Headline:
    text = _results_text(report)
    if report.exit_status == Exit.INTERRUPTED:
        return Headline("unknown", "Interrupted", text or "It was stopped before any trial ended.")
    if report.gate == "failed":
        failed = sum(probe.status == "failed" for probe in report.probes)
        sentence = f"{failed:,} of {count(len(report.probes), 'probe')} failed, so no agent ran."
        return Headline("failed", "Gate failed", sentence)
    if report.error:
        return Headline("failed", "Stopped early", text)
    if report.exit_status != Exit.PASSED:
        return Headline("failed", _FAILURE_TITLES.get(report.exit_status, "Not fully graded"), text)
    if len(report.trials) < report.planned:
        return Headline("unknown", "Incomplete", text)
    return Headline("passed", "Passed", text or _text_without_trials(report))


def _results_text(report: Report) -> str:
    sentences = []
    blocked = sum(scenario.proof != "proved" for scenario in report.scenarios)
    if blocked:
        sentences.append(f"{blocked:,} of {count(len(report.scenarios), 'scenario')} could not be proved.")
    if report.trials:
        sentences.append(_verdicts_sentence(report.trials))
    if len(report.trials) < report.planned:
        sentences.append(f"Only {len(report.trials):,} of {count(report.planned, 'planned trial')} ran.")
    if report.trials and report.min_pass_rate is not None:
        sentences.append(f"Each agent must pass at least {100 * report.min_pass_rate:g}%.")
    return " ".join(sentences)


def _verdicts_sentence(trials: Sequence[Trial]) -> str:
    """Return a sentence such as: 2 of 9 trials failed, 1 ended in an error."""
    verdicts = Counter[str](trial.verdict for trial in trials)
    of_all = f"of {count(len(trials), 'trial')}"
    clauses: list[str] = []
    for verdict, phrase in _VERDICT_PHRASES.items():
        if not verdicts[verdict]:
            continue
        if clauses:
            clauses.append(f"{verdicts[verdict]:,} {phrase}")
        else:
            clauses.append(f"{verdicts[verdict]:,} {of_all} {phrase}")
    if not clauses:
        return f"{len(trials):,} {of_all} passed."
    return ", ".join(clauses) + "."


def _text_without_trials(report: Report) -> str:
    if report.scenarios:
        return f"{count(len(report.scenarios), 'scenario')} proved."
    if report.state_verified:
        return "The worlds and the tools passed the gate."
    return "There is nothing to build or to probe."


def tone(tally: Tally) -> str:
    """Return the CSS class that colours a pass rate."""
    if tally.failed:
        return "failed"
    if tally.error or tally.unknown or not tally.passed:
        return "unknown"
    return "passed"


def scenario_rows(report: Report) -> list[str]:
    """Return the names of the scenarios that ran, ordered by the share that their worst agent passed."""
    lowest_share: dict[str, float] = {}
    for agent in report.agents.values():
        for name, tally in agent.scenarios.items():
            trials = tally.graded + tally.error + tally.unknown
            share = tally.passed / max(trials, 1)
            lowest_share[name] = min(lowest_share.get(name, 1), share)
    return sorted(lowest_share, key=lambda name: lowest_share[name])


def probes_by_cause(report: Report, status: str) -> list[list[Probe]]:
    """Group the probes of one status.

    One cause, such as a module that does not import, is told once for all the tools that it stops.
    """
    groups: dict[str, list[Probe]] = {}
    for probe in report.probes:
        if probe.status == status:
            has_evidence = "\n" in probe.detail
            key = probe.detail if has_evidence else probe.id
            groups.setdefault(key, []).append(probe)
    return list(groups.values())


def labels(report: Report, field: str) -> list[str]:
    """Return all the scenarios' `tags`, or all their `goals`."""
    found: set[str] = set()
    for scenario in report.scenarios:
        found.update(getattr(scenario, field))
    return sorted(found)
