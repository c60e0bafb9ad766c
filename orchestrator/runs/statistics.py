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
    all_passed = sum(passed for passed, _ in clusters)
    all_total = sum(total for _, total in clusters)
    if len(clusters) < 2:
        return wilson(all_passed, all_total)
    rate = all_passed / all_total
    squared_residuals = sum((passed - rate * total) ** 2 for passed, total in clusters)
    variance = squared_residuals / all_total**2 * len(clusters) / (len(clusters) - 1)
    worth: float = all_total
    if variance:
        least_worth = all_total**2 / sum(total**2 for _, total in clusters)
        worth = min(all_total, max(least_worth, rate * (1 - rate) / variance))
    return wilson(rate * worth, worth)


def newcombe(base: Counts, other: Counts) -> tuple[float, tuple[float, float]]:
    """Return the other's rate less the base's, and its interval."""
    base_passed, base_total = base
    other_passed, other_total = other
    if not (base_total and other_total):
        return 0.0, (-1.0, 1.0)
    base_rate = base_passed / base_total
    other_rate = other_passed / other_total
    base_low, base_high = wilson(*base)
    other_low, other_high = wilson(*other)
    difference = other_rate - base_rate
    low = difference - math.hypot(other_rate - other_low, base_high - base_rate)
    high = difference + math.hypot(other_high - other_rate, base_rate - base_low)
    return round(difference, 6), (round(low, 6), round(high, 6))


def pass_k(scenarios: Sequence[Counts]) -> dict[int, float]:
    """Return the chance that k trials all pass: for k up to ten, and for the most that every scenario has."""
    clusters = [(passed, total) for passed, total in scenarios if total]
    most = min((total for _, total in clusters), default=0)
    sizes = list(range(1, min(most, _EVERY_K_TO) + 1))
    if most > _EVERY_K_TO:
        sizes.append(most)
    return {k: round(fmean(math.comb(passed, k) / math.comb(total, k) for passed, total in clusters), 6) for k in sizes}
