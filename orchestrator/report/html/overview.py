"""What the top of the page says: the verdict, its causes, and what to read first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import Exit
from orchestrator.records.results import Probe, Report, Tally, Trial
from orchestrator.wording import count

MOST_FAILURES = 30
VERDICTS = ("error", "failed", "unknown", "passed")


@dataclass
class Failure:
    """One way in which an agent went wrong in a scenario."""

    trial: Trial
    place: int
    """That of this example, in the list of trials."""
    times: int = 0


def worst_first(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: VERDICTS.index(trial.verdict))


def failures(trials: Sequence[Trial]) -> list[Failure]:
    ways: dict[tuple[object, ...], Failure] = {}
    for place, trial in enumerate(trials):
        if trial.verdict != "passed":
            checks = [check.name for check in trial.checks if check.status != "passed"]
            codes = [one.code for outcome in trial.outcomes for one in outcome.diagnoses]
            way = trial.scenario, trial.agent, trial.verdict, trial.overlay, trial.stopped, *checks, *codes
            ways.setdefault(way, Failure(trial, place)).times += 1
    return sorted(ways.values(), key=lambda one: (VERDICTS.index(one.trial.verdict), -one.times))


def verdict(report: Report) -> tuple[str, str, str]:
    """Its tone, a word or two, and a sentence."""
    counts, total = Counter[str](trial.verdict for trial in report.trials), len(report.trials)
    blocked = sum(one.proof != "proved" for one in report.scenarios)
    words = {"failed": "failed", "error": "ended in an error", "unknown": "could not be graded"}
    parts = [f"{counts[name]:,} {text}" for name, text in words.items() if counts[name]] or [f"{total:,} passed"]
    number, _, rest = ", ".join(parts).partition(" ")
    said = [f"{number} of {count(total, 'trial')} {rest}."] if total else []
    if blocked:
        said.insert(0, f"{blocked:,} of {count(len(report.scenarios), 'scenario')} could not be proved.")
    if total < report.planned:
        said.append(f"Only {total:,} of {count(report.planned, 'planned trial')} ran.")
    if report.min_pass_rate is not None and total:
        said.append(f"Each agent must pass at least {100 * report.min_pass_rate:g}%.")
    text = " ".join(said)
    if report.exit_status == Exit.INTERRUPTED:
        return "unknown", "Interrupted", text or "It was stopped before any trial ended."
    if report.gate == "failed":
        failed = sum(probe.status == "failed" for probe in report.probes)
        return "failed", "Gate failed", f"{failed:,} of {count(len(report.probes), 'probe')} failed, so no agent ran."
    if report.error:
        return "failed", "Stopped early", text
    if report.exit_status == Exit.PASSED:
        idle = (
            f"{count(len(report.scenarios), 'scenario')} proved."
            if report.scenarios
            else "The worlds and the tools passed the gate."
            if report.state_verified
            else "There is nothing to build or to probe."
        )
        if total < report.planned:
            return "unknown", "Incomplete", text
        return "passed", "Passed", text or idle
    titles: dict[int, str] = {Exit.AGENT_FAILED: "Failed", Exit.NOT_PROVED: "Not proved"}
    return "failed", titles.get(report.exit_status, "Not fully graded"), text


def tone(tally: Tally) -> str:
    return "failed" if tally.failed else "unknown" if tally.error or tally.unknown or not tally.passed else "passed"


def scenario_rows(report: Report) -> list[str]:
    """The scenarios that ran, with the worst first."""
    worst: dict[str, float] = {}
    for agent in report.agents.values():
        for name, one in agent.scenarios.items():
            worst[name] = min(worst.get(name, 1), one.passed / (one.graded + one.error + one.unknown or 1))
    return sorted(worst, key=worst.__getitem__)


def probes_by_cause(report: Report, status: str) -> list[list[Probe]]:
    """One cause, such as a module that does not import, is told once for all the tools that it stops."""
    alike: dict[str, list[Probe]] = {}
    for probe in report.probes:
        if probe.status == status:
            alike.setdefault(probe.detail if "\n" in probe.detail else probe.id, []).append(probe)
    return list(alike.values())


def labels(report: Report, kind: str) -> list[str]:
    """Every one of the scenarios' `tags` or `goals`."""
    return sorted({label for scenario in report.scenarios for label in getattr(scenario, kind)})
