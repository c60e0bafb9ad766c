"""The seeds that a lease's chance follows. `worker/luck.py` makes Python follow them."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

_DIGITS = 24


def seed_for(*labels: object) -> str:
    """Return the seed that these labels always give."""
    return hashlib.sha256(repr(labels).encode()).hexdigest()[:_DIGITS]


def fresh_seed() -> str:
    return secrets.token_hex(_DIGITS // 2)


class Luck:
    """One lease's seeds: one for its processes, and one for each call of a tool."""

    def __init__(self, seed: str, sites: Sequence[Mapping[str, Any]] = (), process_seed: str = "") -> None:
        self.seed = seed
        self.sites = sites
        """The tools' bodies, in a lease with no agent. They are tapped, so that a call draws just as in a trial."""
        self.process_seed = process_seed or seed
        """For what is drawn outside any call."""
        self._calls: Counter[str] = Counter()
        self._lent = ""
        self._has_borrowed = False

    def lend(self, seed: str) -> None:
        """Have the next call follow this seed, which another lease's call had."""
        self._lent = seed
        self._has_borrowed = True

    def for_call(self, tool: str) -> str:
        self._calls[tool] += 1
        # Once seeds are borrowed, the usual ones may be among them, and two calls must not draw the same ids.
        seed = self._lent or seed_for(self.seed, tool, self._calls[tool], self._has_borrowed)
        self._lent = ""
        return seed
