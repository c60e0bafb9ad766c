"""Says which values were not compared with the solution's as they stand."""

from collections.abc import Iterable

from orchestrator.records.results import Masked, Trial

_MOST_NAMED = 6
_TAKEN_ON_TRUST = {"chance": "chance", "free_text": "free text"}
"""The others were compared in another form, such as a time by its distance from now, or were left out by the user."""


def name_of(entry: Masked) -> str:
    return ".".join(filter(None, (entry.table, entry.column, entry.path)))


def masked_lines(trial: Trial) -> list[str]:
    return [f"not compared as it stands: {name_of(entry)}: {entry.reason}" for entry in trial.masked]


def masked_summary(trials: Iterable[Trial]) -> str:
    """Return one line on the values for which any would have done, or nothing if there are none."""
    entries = [entry for trial in trials for entry in trial.masked if entry.code in _TAKEN_ON_TRUST]
    names = list(dict.fromkeys(f"{name_of(entry)} ({_TAKEN_ON_TRUST[entry.code]})" for entry in entries))
    if not names:
        return ""
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"not compared: {', '.join(names[:_MOST_NAMED])}{more}"
