"""Remembers what each expression was found to be, without letting one context's answer stand in another's.

An answer holds for good unless it was cut short by a cycle or a limit, or it depends on the call through which a
function was entered. Those others are kept only until the outermost question is answered.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from .scopes import Scope
from .values import Value

MOST_VALUES = 400
_DEEPEST = 48
_MOST_STEPS = 5_000  # for one question, so that a tangled repo costs an answer and not the afternoon
_FEW_STEPS = 100  # for each question, once the long ones together have had all of the next
_SPARE_STEPS = 100_000


class Memo:
    def __init__(self) -> None:
        self.entered: dict[Scope, Any] = {}
        """The functions being followed into, each with its call."""
        self._active: dict[Hashable, int] = {}
        self._lasting: dict[Hashable, tuple[list[Value], set[Scope]]] = {}
        self._passing: dict[Hashable, tuple[list[Value], set[Scope], int]] = {}
        self._consulted: set[Scope] = set()
        self._cut_at = _DEEPEST + 1
        self._steps = 0
        self._spent = 0

    def consult(self, function: Scope) -> None:
        """The answer in hand depends on what this function is given."""
        self._consulted.add(function)

    def answer(self, key: Hashable, work: Callable[[], Iterable[Value]]) -> list[Value]:
        known = self._lasting.get(key)
        if known and known[1].isdisjoint(self.entered):
            self._consulted |= known[1]
            return known[0]
        depth = len(self._active)
        if not depth:
            self._spent += max(0, self._steps - _FEW_STEPS)
            self._steps = 0
            self._passing.clear()
        here = (key, *self.entered.values())
        if passing := self._passing.get(here):
            self._consulted |= passing[1]
            self._cut_at = min(self._cut_at, passing[2])
            return passing[0]
        self._steps += 1
        allowed = _MOST_STEPS if self._spent < _SPARE_STEPS else _FEW_STEPS
        if key in self._active or depth > _DEEPEST or self._steps > allowed:
            self._cut_at = min(self._cut_at, self._active.get(key, 0))
            return []
        outer_consulted, outer_cut = self._consulted, self._cut_at
        self._consulted, self._cut_at, self._active[key] = set(), _DEEPEST + 1, depth
        try:
            found = list(dict.fromkeys(work()))[:MOST_VALUES]
        except RecursionError:
            found, self._cut_at = [], 0
        finally:
            del self._active[key]
        if self._cut_at >= depth and self._consulted.isdisjoint(self.entered):
            self._lasting[key] = found, self._consulted
        else:
            self._passing[here] = found, self._consulted, self._cut_at
        outer_consulted |= self._consulted
        self._consulted = outer_consulted if depth else set()
        self._cut_at = min(outer_cut, self._cut_at)
        return found
