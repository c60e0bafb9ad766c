"""What each name in a module, class or function is bound to."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from .source import Module, Where
from .trees import children

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_SCOPE_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NEVER_BINDS = (ast.Name, ast.Constant, ast.Attribute)
_REGISTRY_NAME = re.compile(r"(?i)[^.]*(tool|function|regist|handler|schema)[^.]*")


class Bound(Enum):
    """The ways in which a name is bound to a node."""

    ASSIGNED = auto()  # name = node
    LOOPED = auto()  # for name in node
    UNPACKED = auto()  # name, other = node
    APPENDED = auto()  # name.append(node)
    KEYED = auto()  # name[key] = node
    IMPORTED = auto()
    DEFINED = auto()  # The node is a `def` or a `class`.
    PARAMETER = auto()


@dataclass(frozen=True)
class Binding:
    """One place in the source that gives a name a value."""

    how: Bound
    node: ast.AST
    scope: "Scope"
    alias: ast.alias | None = None
    """Which of the statement's names is imported."""
    key: ast.AST | None = None
    """The key under which the node is stored."""
    position: int = 0
    """Which of the node's items is unpacked."""


class Parameter(NamedTuple):
    """A parameter of a function."""

    node: ast.arg
    default: ast.expr | None

    @property
    def name(self) -> str:
        return self.node.arg

    @property
    def annotation(self) -> ast.expr | None:
        return self.node.annotation


@dataclass(eq=False)
class Scope:
    """A module, a class or a function."""

    module: Module
    node: ast.AST
    parent: "Scope | None" = None
    _children: dict[ast.AST, "Scope"] = field(default_factory=dict)

    def child(self, node: ast.AST) -> "Scope":
        """Return the scope of a definition within this one. It is always the same object."""
        if node not in self._children:
            self._children[node] = Scope(self.module, node, self)
        return self._children[node]

    def at(self, node: ast.AST) -> Where:
        return self.module.at(node)

    @property
    def where(self) -> Where:
        return self.module.at(self.node)

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def outer(self) -> "Scope":
        """The scope in which its decorators, bases, defaults and annotations are evaluated."""
        return self.parent or self

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, FunctionNode)

    @property
    def in_class(self) -> bool:
        return self.parent is not None and self.parent.is_class

    @property
    def decorators(self) -> list[ast.expr]:
        return getattr(self.node, "decorator_list", [])

    def decorated(self, name: str) -> bool:
        return any(last_name(decorator) == name for decorator in self.decorators)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """The nodes that run in this scope. An inner definition and its decorators do, but its body does not."""
        body = getattr(self.node, "body", [])
        if not isinstance(body, list):  # A lambda's body is one expression.
            body = [body]
        found = []
        waiting = list(reversed(body))
        while waiting:
            node = waiting.pop()
            found.append(node)
            if isinstance(node, _SCOPE_NODES):
                waiting += reversed(getattr(node, "decorator_list", []))
            else:
                waiting += reversed(children(node))
        return found

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def results(self) -> list[ast.expr]:
        """The expressions that the function returns or yields."""
        if isinstance(self.node, ast.Lambda):
            return [self.node.body]
        return [node.value for node in self.nodes if isinstance(node, ast.Return | ast.Yield) and node.value]

    def walk(self) -> Iterator["Scope"]:
        """Yield this scope and all that are within it."""
        yield self
        for inner in self._inner_scopes:
            yield from inner.walk()

    @cached_property
    def _inner_scopes(self) -> list["Scope"]:
        return [self.child(node) for node in self.nodes if isinstance(node, _SCOPE_NODES)]

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The function's parameters, without `*args` and `**kwargs`."""
        if not isinstance(self.node, FunctionNode):
            return []
        args = self.node.args
        positional = [*args.posonlyargs, *args.args]
        no_defaults = [None] * (len(positional) - len(args.defaults))
        defaults = [*no_defaults, *args.defaults, *args.kw_defaults]
        return list(map(Parameter, [*positional, *args.kwonlyargs], defaults))

    @cached_property
    def given(self) -> list[Parameter]:
        """The parameters that a caller gives, which leaves out `self` and `cls`."""
        if self.in_class and not self.decorated("staticmethod"):
            return self.parameters[1:]
        return self.parameters

    @property
    def takes_self(self) -> bool:
        return self.given != self.parameters and not self.decorated("classmethod")

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        """The bindings of each name. `self.x = …` binds the name `self.x`."""
        found: defaultdict[str, list[Binding]] = defaultdict(list)
        for parameter in self.parameters:
            found[parameter.name].append(Binding(Bound.PARAMETER, parameter.node, self))
        for node in self.nodes:
            if not isinstance(node, _NEVER_BINDS):
                for name, binding in self._bound_by(node):
                    found[name].append(binding)
        if self.parent is None:
            for inner in islice(self.walk(), 1, None):
                _add_global_bindings(inner, found)
        return {name: bindings for name, bindings in found.items() if bindings}

    def _bound_by(self, node: ast.AST) -> Iterator[tuple[str, Binding]]:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    yield from self._bind(target, Bound.ASSIGNED, value)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target=target, value=value)
                | ast.AugAssign(target=target, value=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                yield from self._bind(target, Bound.ASSIGNED, value)
            case (
                ast.For(target=target, iter=value)
                | ast.AsyncFor(target=target, iter=value)
                | ast.comprehension(target=target, iter=value)
            ):
                yield from self._bind(target, Bound.LOOPED, value)
            case ast.Call(func=ast.Attribute(value=owner, attr="append" | "add"), args=[value]):
                yield from self._bind(owner, Bound.APPENDED, value)
            case ast.Call(func=ast.Attribute(value=owner, attr="extend" | "update"), args=[value]):
                yield from self._bind(owner, Bound.ASSIGNED, value)
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    yield name, Binding(Bound.IMPORTED, node, self, alias=alias)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, Binding(Bound.DEFINED, node, self)

    def _bind(self, target: ast.AST, how: Bound, value: ast.AST) -> Iterator[tuple[str, Binding]]:
        match target:
            case ast.Name() | ast.Attribute(value=ast.Name()):
                yield ast.unparse(target), Binding(how, value, self)
            case ast.Subscript(value=ast.Name() | ast.Attribute(value=ast.Name()) as owner, slice=key):
                if how is Bound.ASSIGNED:
                    yield ast.unparse(owner), Binding(Bound.KEYED, value, self, key=key)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                yield from self._unpack(targets, how, value)

    def _unpack(self, targets: list[ast.expr], how: Bound, value: ast.AST) -> Iterator[tuple[str, Binding]]:
        for position, target in enumerate(targets):
            if how is Bound.ASSIGNED and isinstance(value, ast.Tuple) and len(value.elts) == len(targets):
                yield from self._bind(target, Bound.ASSIGNED, value.elts[position])
            elif how is Bound.ASSIGNED and isinstance(target, ast.Name):
                yield target.id, Binding(Bound.UNPACKED, value, self, position=position)
            else:
                yield from self._bind(target, Bound.LOOPED, value)


def _add_global_bindings(inner: Scope, module_bindings: defaultdict[str, list[Binding]]) -> None:
    """Add what a function binds for its module: by `global`, or by filling a list or dict that is a registry."""
    for node in inner.nodes:
        if isinstance(node, ast.Global):
            for name in node.names:
                module_bindings[name] += inner.bindings.get(name, [])
    for name, bindings in inner.bindings.items():
        if name not in module_bindings:
            continue
        only_fills = all(binding.how in (Bound.APPENDED, Bound.KEYED) for binding in bindings)
        if only_fills and _REGISTRY_NAME.fullmatch(name):
            module_bindings[name] += bindings


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c`, `a.b.c(…)` and `a.b.c[…]`, and nothing for an expression that ends in no name."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr
    return getattr(node, "id", "")


def argument(call: ast.Call, position: int | None, *names: str) -> ast.expr | None:
    """Return the argument that is passed under the first of these names, or else at this position."""
    for name in names:
        for keyword in call.keywords:
            if keyword.arg == name:
                return keyword.value
    if position is not None and position < len(call.args):
        return call.args[position]
    return None


def is_main_guard(node: ast.AST) -> bool:
    """Say whether a statement is `if __name__ == "__main__":`."""
    if not isinstance(node, ast.If):
        return False
    test = ast.unparse(node.test)
    return "__name__" in test and "__main__" in test


def script_only_nodes(module: Module) -> set[ast.AST]:
    """Return the nodes that run when the module is a script, and not when it is imported."""
    nodes: set[ast.AST] = set()
    for statement in module.tree.body:
        if is_main_guard(statement):
            nodes.update(ast.walk(statement))
    return nodes
