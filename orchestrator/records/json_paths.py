"""Paths into the JSON that a column holds, as `ignore` and `may_change` spell them: `outbox.payload.subject`.

A path names members. It passes through a list to each of its items, and `*` stands for any member.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from orchestrator.values import parsed

Path = tuple[str | int, ...]
"""The members and the list positions that lead to a value."""
Pattern = tuple[str, ...]
"""The members alone. An empty one stands for the whole column."""


def patterns_in(names: Iterable[str], table: str, column: str) -> list[Pattern]:
    """Return what some entries name within this column. Tables and columns match in any letter case."""
    prefix = f"{table}.{column}".lower()
    patterns: list[Pattern] = []
    for name in names:
        if name.lower() == prefix:
            patterns.append(())
        elif name.lower().startswith(prefix + "."):
            patterns.append(tuple(name[len(prefix) + 1 :].split(".")))
    return patterns


def members_of(path: Path) -> Pattern:
    return tuple(step for step in path if isinstance(step, str))


def covers(patterns: Iterable[Pattern], path: Path) -> bool:
    """Whether the value at this path lies within one of the patterns."""
    members = members_of(path)
    for pattern in patterns:
        if len(pattern) <= len(members) and all(
            step in ("*", name) for step, name in zip(pattern, members, strict=False)
        ):
            return True
    return False


def without(value: Any, patterns: Sequence[Pattern]) -> Any:
    """Return a value without the members that the patterns name, or None if one names all of it."""
    if not patterns:
        return value
    if () in patterns:
        return None
    value = parsed(value)
    if isinstance(value, list | tuple):
        return [without(item, patterns) for item in value]
    if not isinstance(value, Mapping):
        return value
    kept = {}
    for name, item in value.items():
        inner = [pattern[1:] for pattern in patterns if pattern[0] in ("*", name)]
        if () not in inner:
            kept[name] = without(item, inner)
    return kept
