"""The results, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .disruptions import PHASES
from .runs import VICTIMS, Outcome
from .soak import ALLOWED, Soaked


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows))


def _tally(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name}: {counts[name]}" for name in sorted(counts, key=str))


def of_runs(runs: Sequence[tuple[str, str, Outcome]]) -> str:
    """Each run is its set-up, its victim and its outcome."""
    phases = Counter((victim, outcome.phase) for _, victim, outcome in runs)
    rows = [[victim, *(phases[victim, phase] for phase in (*PHASES, ""))] for victim in VICTIMS]
    outcomes = [outcome for *_, outcome in runs]
    lines = [
        f"{sum(bool(outcome.phase) for outcome in outcomes)} of {len(runs)} runs were disrupted.",
        _table(["Victim", *PHASES, "missed"], rows),
        f"Set-ups: {_tally(Counter(setup for setup, *_ in runs))}",
        f"Exit statuses: {_tally(Counter(outcome.status for outcome in outcomes))}",
        f"Trials of the disrupted runs: {_tally(sum((outcome.verdicts for outcome in outcomes), Counter[str]()))}",
        f"Resumed: {sum(outcome.resumed for outcome in outcomes)}. The others were whole, and were run again.",
    ]
    return "\n\n".join(lines)


def _level(soak: Soaked, measure: str) -> str:
    return " → ".join(f"{round(value, 1):g}" for value in soak.levels.get(measure, ()))


def of_soaks(soaks: Mapping[str, Soaked]) -> str:
    head = ["", *(f"{name}, {soak.trials:,} trials" for name, soak in soaks.items()), "Allowed growth"]
    rows = []
    for measure, allowed in ALLOWED.items():
        levels = [_level(soak, measure) for soak in soaks.values()]
        rows.append([measure, *levels, allowed])
    return _table(head, rows)
