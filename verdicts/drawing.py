"""What every draw for one repo depends on."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import TypeVar

T = TypeVar("T")

NEWER_KEYS = ("clock", "free_text", "json_paths")
"""What orch 0.1 does not understand, and `--without` can leave out."""

_TYPES = {
    "text": ("TEXT", "text"),
    "integer": ("INTEGER", "bigint"),
    "real": ("REAL", "double precision"),
    "bytes": ("BLOB", "bytea"),
    "json": ("TEXT", "jsonb"),
    "uuid": ("TEXT", "uuid"),
    "timestamp": ("TEXT", "timestamptz"),
    "date": ("TEXT", "date"),
}


@dataclass(frozen=True)
class Draw:
    random: Random
    kind: str
    """The world's kind: sqlite or postgres."""
    without: frozenset[str] = frozenset()

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def one_of(self, *options: T) -> T:
        return self.random.choice(options)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def by_kind(self, sqlite: T, postgres: T) -> T:
        return sqlite if self.kind == "sqlite" else postgres

    def column_type(self, name: str) -> str:
        return self.by_kind(*_TYPES[name])


class Names:
    """Hands out names that are unique within one table or one tool."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def take(self, wanted: str) -> str:
        name = wanted
        number = 1
        while name in self._taken:
            number += 1
            name = f"{wanted}{number}"
        self._taken.add(name)
        return name
