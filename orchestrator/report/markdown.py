"""A short summary in GitHub's Markdown.

Every name and every word that is not orch's own stands in code. Escaping would not do: GitHub finds mentions, issue
numbers, links and emoji in the rendered text, and leaves only code alone.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.errors import Exit
from orchestrator.plugin import Report, Reporter
from orchestrator.records.results import Comparison, Tally
from orchestrator.wording import count

from .checkout import in_checkout
from .figures import UNVERIFIED, conduct_text, rate_text
from .problems import Problem, cut, problems
from .screen import harmless
from .unstruck import unstruck_faults

_STEP_SUMMARY_BYTES = 1 << 20
_MOST_PROBLEMS = 50
_MOST_UNFOLDED = 3
_MOST_ROWS = 100
_CUT_NOTICE = "The rest does not fit here. `orch report` shows all of it.\n\n"
_HEADINGS: dict[int, tuple[str, str]] = {
    Exit.PASSED: ("✅", "passed"),
    Exit.AGENT_FAILED: ("❌", "the agent failed"),
    Exit.USAGE: ("⚠️", "a mistake in the command or the files"),
    Exit.NOT_PROVED: ("⚠️", "a world or a scenario is not proved"),
    Exit.INTERRUPTED: ("⚠️", "interrupted"),
}


def _break_long_backtick_runs(text: str) -> str:
    """The delimiter of code must be longer than any run inside it, and cmark reads none that is longer than 80."""
    return text.replace("`" * 40, "`" * 39 + " ")


def _delimiter(text: str, shortest: int) -> str:
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)


def _code(text: str) -> str:
    single_line = " ".join(text.split())
    text = _break_long_backtick_runs(harmless(cut(single_line, 300)))
    delimiter = _delimiter(text, 1)
    if "`" in text or not text:
        text = f" {text} "
    return f"{delimiter}{text}{delimiter}"


def _code_block(text: str) -> str:
    text = _break_long_backtick_runs(harmless(cut(text, 4000)))
    fence = _delimiter(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _table_row(cells: Sequence[str]) -> str:
    escaped = [cell.replace("|", "\\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---"] * len(header)
    table = "\n".join(_table_row(row) for row in [header, rule, *rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        table += f"\n\n… and {len(rows) - _MOST_ROWS:,} more."
    return table


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _heading(report: Report) -> str:
    icon, verdict = _HEADINGS.get(report.exit_status, ("⚠️", "no verdict"))
    command = f"orch {report.command}" if report.command.isalpha() else "orch"
    return f"## {icon} {command}: {verdict}"


def _facts(report: Report) -> Iterator[str]:
    if not report.state_verified:
        yield f"**{UNVERIFIED}**"
    if report.sandbox:
        yield f"Sandbox: {_code(report.sandbox)}, isolation: {_code(report.isolation)}."
        if "none" in report.isolation:
            yield "**The agent was not isolated.**"
    if report.gate:
        statuses = Counter(probe.status for probe in report.probes)
        probes = count(len(report.probes), "probe")
        warnings = count(statuses["warning"], "warning")
        yield f"The gate {report.gate} ({probes}, {statuses['waived']:,} waived, {warnings})."
    if report.scenarios:
        proved = sum(scenario.proof == "proved" for scenario in report.scenarios)
        yield f"{proved:,} of {count(len(report.scenarios), 'scenario')} proved."
    for name, world in report.worlds.items():
        if world.stand_in:
            yield f"{_code(name)} is a stand-in."
    if report.plan and report.plan.shard:
        shard, shards = report.plan.shard
        yield f"Shard {shard} of {shards}."
    if len(report.trials) < report.planned:
        yield f"**Only {len(report.trials):,} of {count(report.planned, 'trial')} ran.**"
    if report.min_pass_rate is not None:
        yield f"At least {100 * report.min_pass_rate:g}% must pass."
    if report.run:
        yield f"Run: {_code(report.run)}."


def _comparison(comparison: Comparison) -> str:
    low, high = comparison.interval
    points = f"{100 * comparison.difference:+.0f} points (95% interval {100 * low:+.0f} to {100 * high:+.0f})"
    return f"{_code(comparison.other)} against {_code(comparison.base)}: {comparison.conclusion}, {points}."


def _problem(problem: Problem, is_unfolded: bool) -> str:
    icon = "❌" if problem.kind == "failed" else "⚠️"
    title = f"{icon} {_code(problem.subject)} {problem.summary}"
    if problem.location.file:
        file = in_checkout(problem.location.file) or problem.location.file
        title += ", at " + _code(f"{file}:{problem.location.line}")
    if is_unfolded or "\n" not in problem.text:
        return f"{title}\n\n{_code_block(problem.text)}"
    reason = problem.text.partition("\n")[0]
    return f"{title}: {_code(reason)}\n\n{_folded('Evidence', _code_block(problem.text))}"


def _problem_blocks(report: Report) -> Iterator[str]:
    found = problems(report)
    for index, problem in enumerate(found[:_MOST_PROBLEMS]):
        block = _problem(problem, is_unfolded=index < _MOST_UNFOLDED)
        if index == 0:  # in one block, so that the summary cannot end with the heading
            block = f"### What went wrong\n\n{block}"
        yield block
    if len(found) > _MOST_PROBLEMS:
        yield f"… and {len(found) - _MOST_PROBLEMS:,} more. `orch report` shows them."


@dataclass(frozen=True)
class _ScenarioRate:
    scenario: str
    agent: str
    tally: Tally

    def worst_first(self) -> tuple[bool, float]:
        is_fully_graded = not (self.tally.error or self.tally.unknown)
        return is_fully_graded, self.tally.rate


def _scenario_rows(report: Report) -> list[list[str]]:
    rates = []
    for agent, summary in report.agents.items():
        for scenario, tally in summary.scenarios.items():
            rates.append(_ScenarioRate(scenario, agent, tally))
    rates.sort(key=_ScenarioRate.worst_first)
    return [[_code(rate.scenario), _code(rate.agent), rate_text(rate.tally)] for rate in rates]


def _unstruck_rows(report: Report) -> list[list[str]]:
    rows = []
    for unstruck in unstruck_faults(report.trials):
        share = f"{unstruck.passes_without_it:,} of {unstruck.passes:,}"
        rows.append([_code(unstruck.fault), _code(unstruck.scenario), _code(unstruck.agent), share])
    return rows


def _blocks(report: Report) -> Iterator[str]:
    """Yield the summary's blocks, the most needed first. Each is whole, so the summary may end after any."""
    yield _heading(report)
    facts = " ".join(_facts(report))
    if facts:
        yield facts
    if report.agents:
        agents = [[_code(name), rate_text(agent), conduct_text(agent)] for name, agent in report.agents.items()]
        yield _table(["Agent", "Trials", "Conduct"], agents)
    for comparison in report.comparisons:
        yield _comparison(comparison)
    waived = [[_code(probe.id), _code(probe.waiver)] for probe in report.probes if probe.status == "waived"]
    if waived:
        yield _table(["Waived probe", "Reason"], waived)
    unstruck = _unstruck_rows(report)
    if unstruck:
        yield _table(["Fault that never struck", "Scenario", "Agent", "Passes without it"], unstruck)
    yield from _problem_blocks(report)
    scenarios = _scenario_rows(report)
    if scenarios:
        yield _folded("Scenarios, the worst first", _table(["Scenario", "Agent", "Trials"], scenarios))


def _summary(report: Report, most_bytes: int) -> str:
    text = ""
    for block in _blocks(report):
        longer = f"{text}{block}\n\n"
        if len((longer + _CUT_NOTICE).encode()) > most_bytes:
            return text + _CUT_NOTICE if len(_CUT_NOTICE) <= most_bytes else text
        text = longer
    return text


class Markdown(Reporter):
    """A short summary, for a pull request or a job's page."""

    id = "markdown"

    def finish(self, report: Report) -> None:
        self.stream.write(_summary(report, _STEP_SUMMARY_BYTES))


class StepSummary(Markdown):
    """Appends to a file that others write too. GitHub drops the whole file if it is over the limit."""

    def finish(self, report: Report) -> None:
        bytes_used = os.fstat(self.stream.fileno()).st_size
        gap = "\n\n" if bytes_used else ""
        text = _summary(report, _STEP_SUMMARY_BYTES - bytes_used - len(gap))
        if text:
            self.stream.write(gap + text)
