"""Counts the outcomes, and says whether they meet the requirement."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from .running import Outcome, Result

MOST_UNKNOWN = 0.02
_COLUMNS: dict[Result, str] = {
    "false pass": "False passes",
    "false failure": "False failures",
    "unknown": "Unknown",
    "error": "Errors",
}


def meets_requirement(results: list[Result]) -> bool:
    counts = Counter(results)
    if counts["false pass"] or counts["false failure"] or counts["error"]:
        return False
    return counts["unknown"] < MOST_UNKNOWN * len(results)


def _table(heading: str, outcomes: list[Outcome], rows_of: Callable[[Outcome], Iterable[str]]) -> str:
    counts: defaultdict[str, Counter[Result]] = defaultdict(Counter)
    for outcome in outcomes:
        for row in rows_of(outcome):
            counts[row][outcome.result] += 1
    lines = [f"| {heading} | Cases | {' | '.join(_COLUMNS.values())} |", "|---" * (len(_COLUMNS) + 2) + "|"]
    for row, count in sorted(counts.items()):
        lines.append(f"| {row} | {count.total()} | {' | '.join(str(count[result]) for result in _COLUMNS)} |")
    return "\n".join(lines)


def _behaviours(outcome: Outcome) -> list[str]:
    if outcome.case.is_right:
        return [f"right: {habit}" for habit in outcome.case.behaviour]
    return [f"wrong: {outcome.case.behaviour[0]}"]


def tables(outcomes: list[Outcome]) -> str:
    """In the first two tables, a case is counted in each row that applies to it."""
    by_ingredient = _table("The scenario has", outcomes, lambda outcome: outcome.case.ingredients)
    by_behaviour = _table("The agent", outcomes, _behaviours)
    by_world = _table("World", outcomes, lambda outcome: [outcome.plan.kind])
    return "\n\n".join([by_ingredient, by_behaviour, by_world])


def summary(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.result for outcome in outcomes)
    share = counts["unknown"] / len(outcomes)
    return (
        f"Cases: {len(outcomes)}. False passes: {counts['false pass']}. False failures: {counts['false failure']}. "
        f"Unknown: {counts['unknown']} ({share:.1%}). Errors: {counts['error']}."
    )


def describe(outcome: Outcome) -> str:
    lines = [f"✗ {outcome.result}: {'; '.join(outcome.case.behaviour)}"]
    if outcome.reason:
        lines.append(" ".join(outcome.reason.split())[:400])
    lines.append(outcome.rerun)
    return "\n    ".join(lines)
