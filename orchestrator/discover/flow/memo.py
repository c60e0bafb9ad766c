"""Caches what each expression evaluates to, without letting one context's answer stand in for another's.

An answer is final unless it was cut short by a cycle or a limit, or it depends on the call through which a function
was entered. Any other answer is provisional, and is kept only until the outermost question has been answered.
"""

import ast
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from .scopes import Scope
from .values import Value

MAX_VALUES = 400
_MAX_DEPTH = 48
_NOT_CUT = _MAX_DEPTH + 1

# A tangled repo should cost an answer, and not hours. Each outermost question may take `_MAX_STEPS`, until the long
# ones together have used up `_SPARE_STEPS`. From then on each may take only `_FEW_STEPS`.
_MAX_STEPS = 5_000
_FEW_STEPS = 100
_SPARE_STEPS = 100_000


@dataclass(slots=True)
class _Answer:
    values: list[Value]
    depends_on: set[Scope]
    """The functions whose arguments were looked at."""
    cut_at: int
    """The depth of the outermost question at which a cycle or a limit cut the work short."""


class Memo:
    """The cache of one `Flow`, and the stack of the questions that it is answering."""

    def __init__(self) -> None:
        self.entered: dict[Scope, tuple[ast.Call, Scope]] = {}
        """The functions that are being followed into, each with its call and its caller."""
        self._open_depths: dict[Hashable, int] = {}
        self._final: dict[Hashable, _Answer] = {}
        self._provisional: dict[Hashable, _Answer] = {}
        # These two describe the answer that is being worked out.
        self._depends_on: set[Scope] = set()
        self._cut_at = _NOT_CUT
        self._steps = 0
        self._spare_steps_used = 0

    def depend_on(self, function: Scope) -> None:
        """Note that the answer being worked out depends on this function's arguments."""
        self._depends_on.add(function)

    def answer(self, key: Hashable, work: Callable[[], Iterable[Value]]) -> list[Value]:
        """Return the values for a key, from the cache or by calling `work`. A cycle or a limit gives none."""
        final = self._final.get(key)
        if final and final.depends_on.isdisjoint(self.entered):
            self._depends_on |= final.depends_on
            return final.values

        depth = len(self._open_depths)
        if depth == 0:
            self._start_outermost_question()
        key_in_context = (key, *self.entered.values())
        provisional = self._provisional.get(key_in_context)
        if provisional:
            self._depends_on |= provisional.depends_on
            self._cut_at = min(self._cut_at, provisional.cut_at)
            return provisional.values

        self._steps += 1
        allowed_steps = _MAX_STEPS if self._spare_steps_used < _SPARE_STEPS else _FEW_STEPS
        if key in self._open_depths or depth > _MAX_DEPTH or self._steps > allowed_steps:
            self._cut_at = min(self._cut_at, self._open_depths.get(key, 0))
            return []

        answer = self._work_out(key, depth, work)
        if answer.cut_at >= depth and answer.depends_on.isdisjoint(self.entered):
            self._final[key] = answer
        else:
            self._provisional[key_in_context] = answer
        return answer.values

    def _start_outermost_question(self) -> None:
        self._spare_steps_used += max(0, self._steps - _FEW_STEPS)
        self._steps = 0
        self._provisional.clear()

    def _work_out(self, key: Hashable, depth: int, work: Callable[[], Iterable[Value]]) -> _Answer:
        outer_depends_on = self._depends_on
        outer_cut_at = self._cut_at
        self._depends_on = set()
        self._cut_at = _NOT_CUT
        self._open_depths[key] = depth
        try:
            values = list(dict.fromkeys(work()))[:MAX_VALUES]
        except RecursionError:
            values = []
            self._cut_at = 0
        finally:
            del self._open_depths[key]
        answer = _Answer(values, self._depends_on, self._cut_at)

        # The question that asked this one inherits what its answer depends on, and where it was cut short.
        outer_depends_on |= answer.depends_on
        self._depends_on = outer_depends_on if depth else set()
        self._cut_at = min(outer_cut_at, answer.cut_at)
        return answer
