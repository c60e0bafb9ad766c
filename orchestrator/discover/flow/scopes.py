"""What each name in a module, class or function is bound to."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

from .source import Module, Where
from .trees import children

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_INERT = (ast.Name, ast.Constant, ast.Attribute)
_REGISTRY = re.compile(r"(?i)[^.]*(tool|function|regist|handler|schema)[^.]*")


@dataclass(frozen=True)
class Binding:
    how: Literal["is", "each", "part", "holds", "entry", "import", "defined", "parameter"]
    """`each` is a loop's variable over the node; `holds` a collection that gains it; `entry` one set by key."""
    node: ast.AST
    scope: "Scope"
    extra: ast.AST | None = None
    """For an import its alias; for an entry its key; for a `part` of an unpacked value, its position."""


@dataclass(eq=False)
class Scope:
    module: Module
    node: ast.AST
    parent: "Scope | None" = None
    _children: dict[ast.AST, "Scope"] = field(default_factory=dict)

    def child(self, node: ast.AST) -> "Scope":
        if node not in self._children:
            self._children[node] = Scope(self.module, node, self)
        return self._children[node]

    def at(self, node: ast.AST) -> Where:
        return self.module.at(node)

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def in_class(self) -> bool:
        return self.parent is not None and isinstance(self.parent.node, ast.ClassDef)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Those that run in this scope: an inner definition and its decorators, but not its body."""
        body = getattr(self.node, "body", [])
        found, waiting = [], list(reversed(body)) if isinstance(body, list) else [body]
        while waiting:
            found.append(node := waiting.pop())
            inner = getattr(node, "decorator_list", []) if isinstance(node, _SCOPES) else children(node)
            waiting += reversed(inner)
        return found

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def results(self) -> list[ast.expr]:
        """What it returns or yields."""
        if isinstance(self.node, ast.Lambda):
            return [self.node.body]
        return [node.value for node in self.nodes if isinstance(node, ast.Return | ast.Yield) and node.value]

    def walk(self) -> Iterator["Scope"]:
        yield self
        for inner in self._inner:
            yield from inner.walk()

    @cached_property
    def _inner(self) -> list["Scope"]:
        return [self.child(node) for node in self.nodes if isinstance(node, _SCOPES)]

    @cached_property
    def parameters(self) -> list[tuple[ast.arg, ast.expr | None]]:
        """Each with its default, and without `*args` and `**kwargs`."""
        if not isinstance(self.node, FunctionNode):
            return []
        args = self.node.args
        positional = [*args.posonlyargs, *args.args]
        defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults, *args.kw_defaults]
        return list(zip([*positional, *args.kwonlyargs], defaults, strict=True))

    def decorated(self, name: str) -> bool:
        return any(last_name(one) == name for one in getattr(self.node, "decorator_list", ()))

    @cached_property
    def given(self) -> list[tuple[ast.arg, ast.expr | None]]:
        """The parameters that a caller gives: without `self` or `cls`."""
        return self.parameters[1:] if self.in_class and not self.decorated("staticmethod") else self.parameters

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        """`self.x = …` binds the name `self.x`."""
        found: defaultdict[str, list[Binding]] = defaultdict(list)
        for parameter, _ in self.parameters:
            found[parameter.arg].append(Binding("parameter", parameter, self))
        for node in self.nodes:
            for name, binding in () if isinstance(node, _INERT) else self._bound_by(node):
                found[name].append(binding)
        for inner in islice(self.walk(), 1, None) if self.parent is None else ():
            for name in (name for node in inner.nodes if isinstance(node, ast.Global) for name in node.names):
                found[name] += inner.bindings.get(name, [])
            for name, added in inner.bindings.items():  # a function that fills the module's list or dict
                if name in found and all(one.how in ("holds", "entry") for one in added) and _REGISTRY.fullmatch(name):
                    found[name] += added
        return {name: bindings for name, bindings in found.items() if bindings}

    def _bound_by(self, node: ast.AST) -> Iterator[tuple[str, Binding]]:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    yield from self._targets(target, "is", value)
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.NamedExpr(target=target, value=value):
                yield from self._targets(target, "is", value)
            case (
                ast.AugAssign(target=target, value=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                yield from self._targets(target, "is", value)
            case (
                ast.For(target=target, iter=value)
                | ast.AsyncFor(target=target, iter=value)
                | ast.comprehension(target=target, iter=value)
            ):
                yield from self._targets(target, "each", value)
            case ast.Call(
                func=ast.Attribute(value=owner, attr="append" | "add" | "extend" | "update" as verb), args=[value]
            ):
                yield from self._targets(owner, "holds" if verb in ("append", "add") else "is", value)
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                for alias in names:
                    yield alias.asname or alias.name.partition(".")[0], Binding("import", node, self, alias)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, Binding("defined", node, self)

    def _targets(
        self, target: ast.AST, how: Literal["is", "each", "holds"], value: ast.AST
    ) -> Iterator[tuple[str, Binding]]:
        match target:
            case ast.Name() | ast.Attribute(value=ast.Name()):
                yield ast.unparse(target), Binding(how, value, self)
            case ast.Subscript(value=ast.Name() | ast.Attribute(value=ast.Name()) as owner, slice=key) if how == "is":
                yield ast.unparse(owner), Binding("entry", value, self, key)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                paired = how == "is" and isinstance(value, ast.Tuple) and len(value.elts) == len(parts)
                for index, part in enumerate(parts):
                    if paired:
                        yield from self._targets(part, "is", value.elts[index])  # type: ignore[attr-defined]
                    elif how == "is" and isinstance(part, ast.Name):
                        yield part.id, Binding("part", value, self, ast.Constant(index))
                    else:
                        yield from self._targets(part, "each", value)


def last_name(node: ast.AST) -> str:
    """`c` of `a.b.c`, of `a.b.c(…)` and of `a.b.c[…]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def argument(call: ast.Call, position: int | None, *names: str) -> ast.expr | None:
    by_name = next((keyword.value for name in names for keyword in call.keywords if keyword.arg == name), None)
    return by_name or (call.args[position] if position is not None and position < len(call.args) else None)


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__name__" in (test := ast.unparse(node.test)) and "__main__" in test
