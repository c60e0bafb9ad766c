"""Attributes: of modules, classes, instances, settings classes and parsed command lines."""

import ast
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from . import texts
from .scopes import FunctionNode, Scope, argument, last_name
from .source import Module
from .values import Class, Function, Instance, Library, Made, Text, Value

if TYPE_CHECKING:
    from .evaluate import Flow


class Members:
    def __init__(self, flow: "Flow") -> None:
        self._flow = flow
        self._lineages: dict[Scope, tuple[list[Scope], list[str]]] = {}
        self.methods = cache(self._methods)
        self.fields = cache(self._fields)

    def of(self, value: Value, name: str) -> list[Value]:
        flow = self._flow
        match value:
            case Module() | PurePosixPath():
                found = flow.named(name, flow.tops[value]) if isinstance(value, Module) else []
                child = None if found else flow.source.child(value, name)
                return [child] if isinstance(child, PurePosixPath) or (child and child in flow.tops) else found
            case Made(dotted=dotted) if dotted.endswith(".parse_args"):
                return list(self._option(value, name))
            case Library(dotted=dotted) | Made(dotted=dotted):
                return [Library(f"{dotted}.{name}")]
            case Class() | Instance():
                return self._member(value, name)
            case Function(scope=scope) if name == "__name__":
                return [Text((scope.name,))]
            case Text() if name == "parent":
                return list(texts.parent([value]))
        return []

    @cached_property
    def defined(self) -> set[str]:
        """The names that the repo's modules, classes and instances have. Any other attribute is a library's."""
        found = set()
        for scope in self._flow.scopes:
            if isinstance(scope.node, FunctionNode):
                found |= {name.removeprefix("self.") for name in scope.bindings if name.startswith("self.")}
            else:
                found |= {*scope.bindings, *self.fields(scope)}
        return found

    def _option(self, parsed: Made, name: str) -> Iterator[Value]:
        for call in parsed.scope.calls:
            flags = [self._flow.literal(one, parsed.scope) or "" for one in call.args]
            if last_name(call) == "add_argument" and name in [flag.lstrip("-").replace("-", "_") for flag in flags]:
                yield from self._flow.values(argument(call, None, "default"), parsed.scope)

    def lineage(self, cls: Scope) -> tuple[list[Scope], list[str]]:
        """The class with its bases in the repo, and the dotted names of those in libraries."""
        if cls in self._lineages:
            return self._lineages[cls]
        own, libraries = self._lineages[cls] = [cls], list[str]()
        for scope in own:
            for base in (
                one
                for node in getattr(scope.node, "bases", ())
                for one in self._flow.values(node, scope.parent or scope)
            ):
                if isinstance(base, Class) and base.scope not in own:
                    own.append(base.scope)
                elif isinstance(base, Library):
                    libraries.append(base.dotted)
        return own, libraries

    def _methods(self, cls: Scope) -> dict[str, Scope]:
        return {
            node.name: scope.child(node)
            for scope in reversed(self.lineage(cls)[0])
            for node in scope.nodes
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        }

    def _fields(self, cls: Scope) -> dict[str, tuple[ast.AnnAssign, Scope]]:
        return {
            node.target.id: (node, scope)
            for scope in reversed(self.lineage(cls)[0])
            for node in scope.nodes
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
        }

    def is_settings(self, cls: Scope) -> bool:
        return self._is_base(cls) or cls in self._nested

    def _is_base(self, cls: Scope) -> bool:
        return any(base.endswith(".BaseSettings") for base in self.lineage(cls)[1])

    def _configured(self, cls: Scope, option: str) -> str:
        values = (
            self._flow.literal(value, one)
            for part in self.lineage(cls)[0]
            for one in part.walk()
            for key, value in _named_values(one)
            if key == option
        )
        return next(filter(None, values), "")

    @cached_property
    def _nested(self) -> dict[Scope, tuple[Scope, str]]:
        """Models that are fields of a settings class with a delimiter, each with that class and field."""
        return {
            one.scope: (cls, name)
            for cls in self._flow.scopes
            if isinstance(cls.node, ast.ClassDef)
            and self._is_base(cls)
            and self._configured(cls, "env_nested_delimiter")
            for name, (node, scope) in self.fields(cls).items()
            for one in self._flow.annotated(node.annotation, scope)
            if isinstance(one, Class) and not self._is_base(one.scope)
        }

    def _prefix(self, cls: Scope) -> str:
        outer, name = self._nested.get(cls, (cls, ""))
        return self._configured(outer, "env_prefix") + (name and name + self._configured(outer, "env_nested_delimiter"))

    def setting(self, cls: Scope, name: str) -> list[Text]:
        """A field of a pydantic-settings class, whose variable the source may never spell out."""
        flow, (node, scope) = self._flow, self.fields(cls)[name]
        is_field = isinstance(node.value, ast.Call) and last_name(node.value) == "Field"
        alias = argument(node.value, None, "validation_alias", "alias", "env") if is_field else None  # type: ignore[arg-type]
        alias = argument(alias, 0) if isinstance(alias, ast.Call) else alias
        variable = flow.literal(alias, scope) or f"{self._prefix(cls)}{name}".upper()
        default = argument(node.value, 0, "default", "default_factory") if is_field else node.value  # type: ignore[arg-type]
        required = default is None or (isinstance(default, ast.Constant) and default.value is ...)
        defaults = flow.texts(
            default.body if isinstance(default, ast.Lambda) else default,
            scope.child(default) if isinstance(default, ast.Lambda) else scope,
        )
        return texts.setting([Text((variable,))], defaults, scope.at(node), required)

    def _member(self, value: Class | Instance, name: str) -> list[Value]:
        flow, cls = self._flow, value.scope
        methods, fields = self.methods(cls), self.fields(cls)
        if method := methods.get(name):
            is_property = any(map(method.decorated, ("property", "cached_property")))
            return (
                flow.returns(method)
                if is_property
                else [Function(method, value if isinstance(value, Instance) else None)]
            )
        annotation = flow.annotated(fields[name][0].annotation, fields[name][1]) if name in fields else []
        nested: list[Value] = [Instance(one.scope) for one in annotation if isinstance(one, Class)]
        if name in fields and not nested and self.is_settings(cls):
            return list(self.setting(cls, name))
        found = flow.bound(binding for scope in self.lineage(cls)[0] for binding in scope.bindings.get(name, ()))
        found += flow.bound(
            binding for method in methods.values() for binding in method.bindings.get(f"self.{name}", ())
        )
        if name in fields and "__init__" not in methods:
            passed = flow.passed(cls, name, list(fields).index(name))
            found += [one for node, scope in passed for one in flow.values(node, scope)]
        return found or nested or [Library(f"{base}.{name}") for base in self.lineage(cls)[1][:1]]


def _named_values(scope: Scope) -> Iterator[tuple[str | None, ast.AST]]:
    """Keyword arguments, dict entries and assignments, which are the three ways to configure a settings class."""
    for node in scope.nodes:
        if isinstance(node, ast.keyword):
            yield node.arg, node.value
        elif isinstance(node, ast.Assign):
            yield last_name(node.targets[0]), node.value
        elif isinstance(node, ast.Dict):
            yield from ((getattr(key, "value", None), value) for key, value in zip(node.keys, node.values, strict=True))
