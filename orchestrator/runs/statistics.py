"""Intervals, all at 95%. Each function takes counts of trials that passed, and of those that passed or failed."""

import math
from collections.abc import Sequence
from statistics import fmean

_Z = 1.959963984540054
_EVERY_K_TO = 10

Counts = tuple[int, int]


def wilson(passed: float, total: float) -> tuple[float, float]:
    if not total:
        return 0.0, 1.0
    centre = (passed + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(passed * (total - passed) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, round(centre - half, 6)), min(1.0, round(centre + half, 6))


def clustered(scenarios: Sequence[Counts]) -> tuple[float, float]:
    """Wilson's interval, on as many trials as these are worth.

    Trials of one scenario resemble each other, so a hundred of each of three scenarios are not three hundred draws.
    Their worth is the number of independent trials that would give the variance seen between the scenarios. It is no
    more than their number, and no less than if all trials of a scenario agreed.
    """
    clusters = [(passed, total) for passed, total in scenarios if total]
    passed, total = sum(one for one, _ in clusters), sum(one for _, one in clusters)
    if len(clusters) < 2:
        return wilson(passed, total)
    rate = passed / total
    variance = sum((c - rate * n) ** 2 for c, n in clusters) / total**2 * len(clusters) / (len(clusters) - 1)
    least = total**2 / sum(n**2 for _, n in clusters)
    worth = min(total, max(least, rate * (1 - rate) / variance)) if variance else total
    return wilson(rate * worth, worth)


def newcombe(base: Counts, other: Counts) -> tuple[float, tuple[float, float]]:
    """The other's rate less the base's, and its interval."""
    if not (base[1] and other[1]):
        return 0.0, (-1.0, 1.0)
    (first, second), (low1, high1), (low2, high2) = (c / n for c, n in (base, other)), wilson(*base), wilson(*other)
    difference = second - first
    low = difference - math.hypot(second - low2, high1 - first)
    high = difference + math.hypot(high2 - second, first - low1)
    return round(difference, 6), (round(low, 6), round(high, 6))


def pass_k(scenarios: Sequence[Counts]) -> dict[int, float]:
    """For each k up to ten, and for the most that every scenario has trials for."""
    clusters = [(passed, total) for passed, total in scenarios if total]
    most = min((total for _, total in clusters), default=0)
    return {
        k: round(fmean(math.comb(c, k) / math.comb(n, k) for c, n in clusters), 6)
        for k in (*range(1, min(most, _EVERY_K_TO) + 1), *[most] * (most > _EVERY_K_TO))
    }
