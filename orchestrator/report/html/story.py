"""One trial, arranged for reading."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from orchestrator.records.data import Change
from orchestrator.records.results import Difference, Trial
from orchestrator.wording import show


def gist(trial: Trial) -> str:
    """The reason in a line. The fields that differ say more than the start of a long row."""
    for check in trial.checks:
        if check.differences and trial.reason.startswith(f"{check.name}: "):
            more = len(check.differences) - 1
            return f"{_in_words(check.differences[0])}{f' (and {more} more)' * bool(more)}"[:240]
    line = " ".join(trial.reason.split("\n")[:2])
    return line if len(line) <= 240 else line[:239] + "…"


def _in_words(one: Difference) -> str:
    if one.expected and one.actual:
        wanted, got = one.expected.row, one.actual.row
        each = (f"{c}: expected {show(wanted.get(c), 40)}, got {show(got.get(c), 40)}" for c in one.columns)
        return f"{one.actual.table}.{'; '.join(each)}" if one.columns else f"differs: {one.actual}"
    return f"missing: {one.expected}" if one.expected else f"unexpected: {one.actual}"


def heading(trial: Trial) -> list[str]:
    """The cells of its line in the list."""
    faults = dict.fromkeys(filter(None, (call.fault for call in trial.calls)))
    under = trial.overlay or ", ".join(faults)
    return [trial.verdict, trial.scenario, trial.agent, f"#{trial.number}", under, gist(trial)]


def events(trial: Trial) -> Iterator[tuple[str, Any]]:
    """What was said and done, in order."""
    spoken = [one for one in trial.turns if one.by != "judge"]
    turns = {*range(1, len(trial.replies) + 2), *(one.turn for one in trial.calls), *(one.turn for one in spoken)}
    for turn in sorted(turns):
        yield from (("model", one) for one in spoken if one.turn == turn and one.by == "user")
        if 0 < turn <= len(trial.messages):
            yield "user", trial.messages[turn - 1]
        steps: list[tuple[str, Any]] = [("model", one) for one in spoken if one.turn == turn and one.by == "agent"]
        steps += [("call", one) for one in trial.calls if one.turn == turn]
        yield from sorted(steps, key=lambda step: step[1].started)
        if 0 < turn <= len(trial.replies):
            yield "agent", trial.replies[turn - 1]
    if trial.reply and not trial.replies:
        yield "agent", trial.reply
    yield from (("model", one) for one in trial.turns if one.by == "judge")


def span(trial: Trial) -> float:
    ends = [one.started + one.seconds for one in trial.calls] + [one.started + one.seconds for one in trial.turns]
    return max(ends, default=0) or 1


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def answers(trial: Trial) -> str:
    counts = Counter(call.status for call in trial.calls)
    return ", ".join(f"{number:,} {status}" for status, number in counts.items()) or "not called"


def fields(one: Difference) -> list[tuple[str, bool]]:
    """Each column, and whether it is at fault. Those at fault come first."""
    changes: list[Change] = [change for change in (one.expected, one.actual) if change]
    wrong = one.columns if len(changes) == 2 else one.columns or [c for change in changes for c in change.columns]
    names = dict.fromkeys([*wrong, *(name for change in changes for name in change.row)])
    return [(name, name in wrong) for name in names]


def unexplained(trial: Trial) -> bool:
    """Whether its reason says something that no check does."""
    return bool(trial.reason) and not any(trial.reason.endswith(f"{one.name}: {one.detail}") for one in trial.checks)
