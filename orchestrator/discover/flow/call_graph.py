"""Which of the repo's functions each one leads to."""

import ast
from collections.abc import Iterator, Sequence
from functools import cache

from .evaluate import Flow
from .scopes import Scope, last_name
from .source import closure
from .values import Class, Function


class CallGraph:
    """The calls between the repo's functions, which are followed only as they are asked for."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.direct = cache(self._direct)

    def of(self, nodes: Sequence[ast.AST], scope: Scope) -> Iterator[Scope]:
        """Yield the functions that the calls among these nodes run."""
        own_attributes = self._flow.members.defined
        for node in nodes:
            if not isinstance(node, ast.Call):
                continue
            callees = [node.func]
            # `run_sync(create)` calls what it is given. To follow every call's arguments would be most of the work.
            if "run" in last_name(node):
                callees += node.args
            for callee in callees:
                if not isinstance(callee, ast.Attribute) or callee.attr in own_attributes:
                    yield from self._functions_run_by(callee, scope)

    def reached(self, *starts: Scope) -> list[Scope]:
        """Return these functions and all that they call, directly or not."""
        return closure(starts, self.direct)

    def _direct(self, scope: Scope) -> list[Scope]:
        return list(dict.fromkeys(self.of(scope.nodes, scope)))

    def _functions_run_by(self, callee: ast.expr, scope: Scope) -> Iterator[Scope]:
        for value in self._flow.values(callee, scope):
            if isinstance(value, Function):
                yield value.scope
            elif isinstance(value, Class):
                for name, method in self._flow.members.methods(value.scope).items():
                    if name in ("__init__", "__post_init__"):
                        yield method
