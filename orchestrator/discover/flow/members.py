"""Evaluates attributes: of modules, classes, instances, settings classes and parsed command lines."""

import ast
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from . import texts
from .evaluator import Evaluator
from .scopes import Scope, argument, last_name
from .source import Importable, Module
from .values import Class, Function, Instance, Library, LibraryObject, Text, Value


class Lineage(NamedTuple):
    """What a class inherits from."""

    classes: list[Scope]
    """The class itself, and then its bases in the repo."""
    library_bases: list[str]
    """The dotted names of its bases in libraries."""


class Field(NamedTuple):
    """An annotated attribute of a class, with the class that declares it."""

    node: ast.AnnAssign
    scope: Scope


class Members:
    """Knows the attributes of every value, and the bases, methods and fields of the repo's classes."""

    def __init__(self, flow: Evaluator) -> None:
        self._flow = flow
        self._lineages: dict[Scope, Lineage] = {}
        self.methods = cache(self._methods)
        self.fields = cache(self._fields)

    def of(self, value: Value, name: str) -> list[Value]:
        """Return the values of an attribute."""
        match value:
            case Module() | PurePosixPath():
                return self._of_package(value, name)
            case LibraryObject(dotted=dotted) if dotted.endswith(".parse_args"):
                return list(self._option_defaults(value, name))
            case Library(dotted=dotted) | LibraryObject(dotted=dotted):
                return [Library(f"{dotted}.{name}")]
            case Class() | Instance():
                return self._of_object(value, name)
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
            if scope.is_function:
                found |= {name.removeprefix("self.") for name in scope.bindings if name.startswith("self.")}
            else:
                found |= {*scope.bindings, *self.fields(scope)}
        return found

    def lineage(self, cls: Scope) -> Lineage:
        """Return all that a class inherits from, directly or not."""
        if cls in self._lineages:
            return self._lineages[cls]
        # It is cached before it is filled in, because evaluating a base may ask for it again.
        lineage = Lineage([cls], [])
        self._lineages[cls] = lineage
        for scope in lineage.classes:  # The list grows as it is read.
            for node in getattr(scope.node, "bases", ()):
                for base in self._flow.values(node, scope.outer):
                    if isinstance(base, Class) and base.scope not in lineage.classes:
                        lineage.classes.append(base.scope)
                    elif isinstance(base, Library):
                        lineage.library_bases.append(base.dotted)
        return lineage

    def is_settings(self, cls: Scope) -> bool:
        """Say whether pydantic-settings fills the class's fields from the environment."""
        return self._extends_base_settings(cls) or cls in self._nested_settings

    def setting(self, cls: Scope, name: str) -> list[Text]:
        """Return the variable behind a field of a settings class. The source may never spell its name out."""
        node, scope = self.fields(cls)[name]
        alias = None
        default = node.value
        if isinstance(node.value, ast.Call) and last_name(node.value) == "Field":
            alias = argument(node.value, None, "validation_alias", "alias", "env")
            default = argument(node.value, 0, "default", "default_factory")
        if isinstance(alias, ast.Call):  # Such as `AliasChoices("FIRST", "SECOND")`.
            alias = argument(alias, 0)
        variable = self._flow.literal(alias, scope) or f"{self._variable_prefix(cls)}{name}".upper()
        required = default is None or (isinstance(default, ast.Constant) and default.value is ...)
        if isinstance(default, ast.Lambda):
            defaults = self._flow.texts(default.body, scope.child(default))
        else:
            defaults = self._flow.texts(default, scope)
        return texts.setting([Text((variable,))], defaults, scope.at(node), required)

    def _methods(self, cls: Scope) -> dict[str, Scope]:
        methods = {}
        for scope in reversed(self.lineage(cls).classes):
            for node in scope.nodes:
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    methods[node.name] = scope.child(node)
        return methods

    def _fields(self, cls: Scope) -> dict[str, Field]:
        fields = {}
        for scope in reversed(self.lineage(cls).classes):
            for node in scope.nodes:
                if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                    fields[node.target.id] = Field(node, scope)
        return fields

    def _of_package(self, package: Importable, name: str) -> list[Value]:
        flow = self._flow
        if isinstance(package, Module):
            found = flow.named(name, flow.module_scopes[package])
            if found:
                return found
        child = flow.source.child(package, name)
        if isinstance(child, PurePosixPath) or (child and child in flow.module_scopes):
            return [child]
        return []

    def _option_defaults(self, parsed: LibraryObject, name: str) -> Iterator[Value]:
        """Yield the default of an option of argparse."""
        for call in parsed.scope.calls:
            flags = [self._flow.literal(node, parsed.scope) or "" for node in call.args]
            attributes = [flag.lstrip("-").replace("-", "_") for flag in flags]
            if last_name(call) == "add_argument" and name in attributes:
                yield from self._flow.values(argument(call, None, "default"), parsed.scope)

    def _of_object(self, value: Class | Instance, name: str) -> list[Value]:
        cls = value.scope
        method = self.methods(cls).get(name)
        if method:
            if method.decorated("property") or method.decorated("cached_property"):
                return self._flow.returns(method)
            owner = value if isinstance(value, Instance) else None
            return [Function(method, owner)]

        by_annotation: list[Value] = []
        field = self.fields(cls).get(name)
        if field:
            classes = self._flow.annotated_classes(field.node.annotation, field.scope)
            if not classes and self.is_settings(cls):
                return list(self.setting(cls, name))
            by_annotation = [Instance(annotated) for annotated in classes]
        found = self._assigned_values(cls, name) or by_annotation
        if found:
            return found
        return [Library(f"{base}.{name}") for base in self.lineage(cls).library_bases[:1]]

    def _assigned_values(self, cls: Scope, name: str) -> list[Value]:
        """Return what an attribute is set to: in the class, in a method, or by a generated `__init__`."""
        flow = self._flow
        methods = self.methods(cls)
        fields = self.fields(cls)
        found: list[Value] = []
        for scope in self.lineage(cls).classes:
            found += flow.bound(scope.bindings.get(name, ()))
        for method in methods.values():
            found += flow.bound(method.bindings.get(f"self.{name}", ()))
        if name in fields and "__init__" not in methods:
            for node, scope in flow.passed(cls, name, list(fields).index(name)):
                found += flow.values(node, scope)
        return found

    def _extends_base_settings(self, cls: Scope) -> bool:
        return any(base.endswith(".BaseSettings") for base in self.lineage(cls).library_bases)

    def _settings_option(self, cls: Scope, option: str) -> str:
        """Return an option of a settings class, such as `env_prefix`, or nothing if it is not set."""
        for ancestor in self.lineage(cls).classes:
            for scope in ancestor.walk():
                for node in _option_nodes(scope, option):
                    value = self._flow.literal(node, scope)
                    if value:
                        return value
        return ""

    @cached_property
    def _nested_settings(self) -> dict[Scope, tuple[Scope, str]]:
        """The models that are fields of a settings class with a delimiter, each with that class and the field."""
        nested = {}
        for cls in self._flow.scopes:
            if not (cls.is_class and self._extends_base_settings(cls)):
                continue
            if not self._settings_option(cls, "env_nested_delimiter"):
                continue
            for name, field in self.fields(cls).items():
                for model in self._flow.annotated_classes(field.node.annotation, field.scope):
                    if not self._extends_base_settings(model):
                        nested[model] = (cls, name)
        return nested

    def _variable_prefix(self, cls: Scope) -> str:
        if cls not in self._nested_settings:
            return self._settings_option(cls, "env_prefix")
        outer, field_name = self._nested_settings[cls]
        prefix = self._settings_option(outer, "env_prefix")
        return prefix + field_name + self._settings_option(outer, "env_nested_delimiter")


def _option_nodes(scope: Scope, option: str) -> Iterator[ast.AST]:
    """Yield what an option is set to, in any of the three ways: a keyword argument, an assignment or a dict entry."""
    for node in scope.nodes:
        match node:
            case ast.keyword(arg=name) if name == option:
                yield node.value
            case ast.Assign(targets=[target, *_]) if last_name(target) == option:
                yield node.value
            case ast.Dict():
                for key, value in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == option:
                        yield value
