"""Lists that would flood a model's context or a terminal."""

from collections.abc import Sequence


def first_of(lines: Sequence[str], most: int) -> list[str]:
    """Ends with how many were left out, if any were."""
    return [*lines[:most], f"… and {len(lines) - most:,} more"] if len(lines) > most else list(lines)
