"""Trials that passed, cut down to what the statistics read, so that a long run's memory does not grow with them."""

from collections.abc import Hashable
from dataclasses import dataclass

from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Trial, Usage

_COUNTED = ("scenario", "agent", "overlay", "verdict", "code", "stopped", "unknown_tools", "malformed_arguments")


@dataclass(frozen=True)
class _Alike:
    """The two objects that stand for all the passes which count alike. Neither has a number."""

    first: Trial
    """It holds the usage of them all."""
    later: Trial


class Passes:
    def __init__(self) -> None:
        self._alike: dict[Hashable, _Alike] = {}

    def counted(self, trial: Trial) -> Trial:
        """Return the object that stands for this trial in the statistics."""
        fields = {name: getattr(trial, name) for name in _COUNTED}
        checks = [(check.name, check.goal, check.judged) for check in trial.checks]
        masked = [(entry.table, entry.column, entry.path, entry.code) for entry in trial.masked]
        key = (*fields.values(), len(trial.calls), *checks, *masked, *trial.unstruck_faults)
        if key in self._alike:
            first = self._alike[key].first
            first.usage = Usage(**{name: used + getattr(trial.usage, name) for name, used in first.usage})
            return self._alike[key].later
        results = [
            CheckResult(name=name, status="passed", code="holds", goal=goal, judged=judged)
            for name, goal, judged in checks
        ]
        later = Trial(**fields, number=0, calls=[Call("", {}, "ok")] * len(trial.calls), checks=results)
        later.unstruck_faults = trial.unstruck_faults
        self._alike[key] = _Alike(later.model_copy(update={"usage": trial.usage, "masked": trial.masked}), later)
        return self._alike[key].first
