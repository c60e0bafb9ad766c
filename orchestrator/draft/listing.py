"""Shorten lists that would flood a model's context or a terminal."""

from collections.abc import Sequence


def first_of(lines: Sequence[str], most: int) -> list[str]:
    """Return the first lines, and then a line that says how many were left out, if any were."""
    if len(lines) <= most:
        return list(lines)
    return [*lines[:most], f"… and {len(lines) - most:,} more"]
