"""Counts and intervals. Rates are over the trials that passed or failed; the others stand beside them."""

import math
from collections import Counter
from collections.abc import Iterable

from orchestrator.plugin.results import AgentSummary, Trial

_Z = 1.959963984540054  # 95%


def wilson(passed: int, total: int) -> tuple[float, float]:
    if not total:
        return 0.0, 1.0
    centre = (passed + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(passed * (total - passed) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, round(centre - half, 6)), min(1.0, round(centre + half, 6))


def summarize(trials: Iterable[Trial]) -> AgentSummary:
    counts = Counter(trial.verdict for trial in trials)
    passed, failed = counts["passed"], counts["failed"]
    return AgentSummary(
        passed=passed,
        failed=failed,
        unknown=counts["unknown"],
        error=counts["error"],
        interval=wilson(passed, passed + failed),
    )
