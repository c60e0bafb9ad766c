"""Trials that passed, cut down to what the statistics read, so that a long run's memory does not grow with them."""

from collections.abc import Hashable

from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Trial, Usage

_COUNTED = ("scenario", "agent", "overlay", "verdict", "stopped", "unknown_tools", "malformed_arguments")


class Passes:
    """Passes that count alike share one object with no number. The first of them has its own, with all their usage."""

    def __init__(self) -> None:
        self._alike: dict[Hashable, tuple[Trial, Trial]] = {}

    def counted(self, trial: Trial) -> Trial:
        kept = {name: getattr(trial, name) for name in _COUNTED}
        checks = [(check.name, check.goal, check.judged) for check in trial.checks]
        key = *kept.values(), len(trial.calls), *checks
        if key in self._alike:
            first, later = self._alike[key]
            first.usage = Usage(**{name: used + getattr(trial.usage, name) for name, used in first.usage})
            return later
        results = [CheckResult(name=name, status="passed", goal=goal, judged=judged) for name, goal, judged in checks]
        later = Trial(**kept, number=0, calls=[Call("", {}, "ok")] * len(trial.calls), checks=results)
        self._alike[key] = later.model_copy(update={"usage": trial.usage}), later
        return self._alike[key][0]
