"""What the parts of the evaluation need from the whole, since expressions nest within each other."""

import ast
from collections.abc import Iterable, Iterator
from typing import Protocol

from .scopes import Binding, Scope
from .source import Module, RepoSource
from .values import Entries, Text, Value


class Evaluator(Protocol):
    """The methods of `evaluate.Flow` that `members` and `operations` call back. They are documented there."""

    source: RepoSource
    module_scopes: dict[Module, Scope]
    scopes: list[Scope]

    def values(self, node: ast.AST | None, scope: Scope) -> list[Value]: ...

    def texts(self, node: ast.AST | None, scope: Scope) -> list[Text]: ...

    def literal(self, node: ast.AST | None, scope: Scope) -> str | None: ...

    def items(self, values: Iterable[Value]) -> Iterator[Value]: ...

    def entry(self, entries: Entries, key: str) -> ast.AST | None: ...

    def named(self, name: str, scope: Scope) -> list[Value]: ...

    def bound(self, bindings: Iterable[Binding]) -> list[Value]: ...

    def passed(self, function: Scope, name: str, position: int | None) -> list[tuple[ast.expr, Scope]]: ...

    def annotated_classes(self, annotation: ast.AST | None, scope: Scope) -> list[Scope]: ...

    def returns(self, function: Scope, call_site: tuple[ast.Call, Scope] | None = None) -> list[Value]: ...
