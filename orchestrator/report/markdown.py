"""A short summary in GitHub's Markdown.

Every name and every word that is not orch's own stands in code. Escaping would not do: GitHub finds mentions, issue
numbers, links and emoji in the rendered text, and leaves only code alone.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.plugin import Report, Reporter
from orchestrator.wording import count

from .checkout import in_checkout
from .figures import UNVERIFIED, conduct_text, rate_text
from .problems import Problem, cut, problems
from .screen import harmless

_STEP_LIMIT = 1 << 20
_MOST_PROBLEMS, _MOST_OPEN, _MOST_ROWS = 50, 3, 100
_CUT = "The rest does not fit here. `orch report` shows all of it.\n\n"
_HEADINGS = {
    0: "✅ orch{}: passed",
    1: "❌ orch{}: the agent failed",
    2: "⚠️ orch{}: a mistake in the command or the files",
    3: "⚠️ orch{}: a world or a scenario is not proved",
    130: "⚠️ orch{}: interrupted",
}


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = harmless(cut(" ".join(text.split()), 300)).replace("`" * 40, "`" * 39 + " ")  # cmark's longest mark is 80
    ticks, pad = _ticks(text, 1), " " * ("`" in text or not text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fenced(text: str) -> str:
    text = harmless(cut(text, 4000)).replace("`" * 40, "`" * 39 + " ")
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows[:_MOST_ROWS]]
    table = "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
    return table + f"\n\n… and {len(rows) - _MOST_ROWS:,} more." * (len(rows) > _MOST_ROWS)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _facts(report: Report) -> str:
    facts = [] if report.state_verified else [f"**{UNVERIFIED}**"]
    if report.sandbox:
        unconfined = "none" in report.isolation
        facts.append(f"Sandbox: {_code(report.sandbox)}, isolation: {_code(report.isolation)}.")
        facts += ["**The agent was not isolated.**"] * unconfined
    if report.gate:
        seen = Counter(probe.status for probe in report.probes)
        gate = f"{count(len(report.probes), 'probe')}, {seen['waived']:,} waived, {count(seen['warning'], 'warning')}"
        facts.append(f"The gate {report.gate} ({gate}).")
    if report.scenarios:
        proved = sum(one.proof == "proved" for one in report.scenarios)
        facts.append(f"{proved:,} of {count(len(report.scenarios), 'scenario')} proved.")
    facts += [f"{_code(name)} is a stand-in." for name, world in report.worlds.items() if world.stand_in]
    if report.plan and report.plan.shard:
        facts.append("Shard {} of {}.".format(*report.plan.shard))
    if len(report.trials) < report.planned:
        facts.append(f"**Only {len(report.trials):,} of {count(report.planned, 'trial')} ran.**")
    if report.min_pass_rate is not None:
        facts.append(f"At least {100 * report.min_pass_rate:g}% must pass.")
    return " ".join([*facts, *[f"Run: {_code(report.run)}."] * bool(report.run)])


def _problem(one: Problem, unfolded: bool) -> str:
    where = f", at {_code(f'{in_checkout(one.file) or one.file}:{one.line}')}" * bool(one.file)
    title = f"{'❌' if one.kind == 'failed' else '⚠️'} {_code(one.subject)} {one.summary}{where}"
    if unfolded or "\n" not in one.text:
        return f"{title}\n\n{_fenced(one.text)}"
    reason = one.text.partition("\n")[0]
    return f"{title}: {_code(reason)}\n\n{_folded('Evidence', _fenced(one.text))}"


def _blocks(report: Report) -> Iterator[str]:
    """The most needed first. Each is whole, so the summary may end after any."""
    yield "## " + _HEADINGS.get(report.exit_status, "⚠️ orch{}: no verdict").format(
        f" {report.command}" * report.command.isalpha()
    )
    yield _facts(report)
    if report.agents:
        rows = [(_code(name), rate_text(agent), conduct_text(agent)) for name, agent in report.agents.items()]
        yield _table(("Agent", "Trials", "Conduct"), rows)
    for pair in report.comparisons:
        low, high = (100 * end for end in pair.interval)
        points = f"{100 * pair.difference:+.0f} points (95% interval {low:+.0f} to {high:+.0f})"
        yield f"{_code(pair.other)} against {_code(pair.base)}: {pair.conclusion}, {points}."
    if waived := [(_code(probe.id), _code(probe.waiver)) for probe in report.probes if probe.status == "waived"]:
        yield _table(("Waived probe", "Reason"), waived)
    found = problems(report)
    for index, one in enumerate(found[:_MOST_PROBLEMS]):
        yield "### What went wrong\n\n" * (not index) + _problem(one, index < _MOST_OPEN)
    if len(found) > _MOST_PROBLEMS:
        yield f"… and {len(found) - _MOST_PROBLEMS:,} more. `orch report` shows them."
    tallies = [(name, agent, tally) for agent, own in report.agents.items() for name, tally in own.scenarios.items()]
    if tallies:
        tallies.sort(key=lambda one: (not (one[2].error or one[2].unknown), one[2].rate))
        rates = [(_code(name), _code(agent), rate_text(tally)) for name, agent, tally in tallies]
        yield _folded("Scenarios, the worst first", _table(("Scenario", "Agent", "Trials"), rates))


def _summary(report: Report, room: int) -> str:
    """`room` is in bytes."""
    text = ""
    for block in filter(None, _blocks(report)):
        if len(f"{text}{block}\n\n{_CUT}".encode()) > room:
            return text + _CUT * (len(_CUT) <= room)
        text += f"{block}\n\n"
    return text


class Markdown(Reporter):
    """A short summary, for a pull request or a job's page."""

    id = "markdown"

    def finish(self, report: Report) -> None:
        self.stream.write(_summary(report, _STEP_LIMIT))


class StepSummary(Markdown):
    """Appends to a file that others write too. GitHub drops the whole of one that is over its limit."""

    def finish(self, report: Report) -> None:
        used = os.fstat(self.stream.fileno()).st_size
        gap = "\n\n" * bool(used)
        if text := _summary(report, _STEP_LIMIT - used - len(gap)):
            self.stream.write(gap + text)
