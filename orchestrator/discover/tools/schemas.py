"""Tools that are declared by a raw OpenAI or Anthropic schema, and the code behind each."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ..findings import FoundTool
from ..flow.evaluate import Flow
from ..flow.scopes import Bound, FunctionNode, Scope
from ..flow.source import Where
from ..flow.values import Class, Entries, Function, Instance

_PARAMETER_KEYS = ("parameters", "input_schema", "inputSchema")
_BODY_METHODS = ("invoke", "run", "execute", "call", "__call__", "handle", "_run")


@dataclass(frozen=True)
class _Schema:
    name: str
    arguments: tuple[str, ...]
    entries: Entries

    def declare(self, tool: FoundTool) -> FoundTool:
        return replace(tool, declared=self.arguments, schema_in=_name_holding(self.entries))


@dataclass(frozen=True)
class _DictEntry:
    scope: Scope
    key: ast.expr
    value: ast.expr


class SchemaTools:
    """Reads dicts as tool schemas, and finds the function for a tool of which only the name is known."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def declared_by(self, entries: Entries) -> FoundTool | None:
        """Return the tool that a dict declares, or None if the dict is no schema."""
        schema = self._read(entries)
        if schema is None:
            return None
        scope = entries.scope
        if scope.in_class:
            tool = self.class_tool(Class(scope.outer), None)
            if tool:
                return tool
        where = scope.at(entries.node)
        for value in self._flow.items([entries]):
            if isinstance(value, Function):  # The dict holds the function beside its schema.
                return schema.declare(FoundTool(schema.name, where, value.scope, value.owner))
        return schema.declare(self.implemented(schema.name, where, scope))

    def class_tool(self, value: Class | Instance, name: str | None) -> FoundTool | None:
        """Return the tool that a class of the repo's own is, if it has a schema or a name and a method to run."""
        cls = value.scope
        methods = self._flow.members.methods(cls)
        bodies = [methods[method] for method in _BODY_METHODS if method in methods]
        schema = self._first_schema_in(cls)
        if schema:
            name = schema.name
        if not bodies or not name:
            return None
        body = bodies[0]
        if body.decorated("staticmethod") or body.decorated("classmethod"):
            tool = FoundTool(name, cls.where, body)
        else:
            owner = value if isinstance(value, Instance) else Instance(cls)
            tool = FoundTool(name, cls.where, body, owner, whole_object=True)
        return schema.declare(tool) if schema else tool

    def implemented(self, name: str, where: Where, near: Scope) -> FoundTool:
        """Return the tool of this name with its likeliest function, from the same program as `near` if there is one."""
        candidates = [*self._in_dispatch_tables(name), *self._by_name.get(name, ())]
        if not candidates:
            return FoundTool(name, where, None)
        root_of = self._flow.source.root_of
        for tool in candidates:
            if tool.body and root_of(tool.body.module) == root_of(near.module):
                return tool
        return candidates[0]

    def _read(self, entries: Entries) -> _Schema | None:
        flow = self._flow
        definition = self._dict_under(entries, "function", "toolSpec") or entries
        name = flow.literal(flow.entry(definition, "name"), definition.scope)
        if not name or not any(flow.entry(definition, key) for key in (*_PARAMETER_KEYS, "description")):
            return None
        parameters = self._dict_under(definition, *_PARAMETER_KEYS)
        properties = self._dict_under(parameters, "properties")
        if properties is None:
            return _Schema(name, (), entries)
        keys = [flow.literal(key, properties.scope) for key, _ in properties.pairs]
        return _Schema(name, tuple(key for key in keys if key), entries)

    def _dict_under(self, entries: Entries | None, *keys: str) -> Entries | None:
        if entries is None:
            return None
        for key in keys:
            for value in self._flow.values(self._flow.entry(entries, key), entries.scope):
                if isinstance(value, Entries):
                    return value
        return None

    def _first_schema_in(self, cls: Scope) -> _Schema | None:
        for scope in cls.walk():
            for node in scope.nodes:
                if isinstance(node, ast.Dict):
                    schema = self._read(Entries.of_literal(node, scope))
                    if schema:
                        return schema
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[FoundTool]]:
        """The code for each name, likeliest first: a branch on the name, and then a function that is called so."""
        found: defaultdict[str, list[FoundTool]] = defaultdict(list)
        for tools_of in (_tools_in_branches, _tools_named_after):
            for scope in self._flow.scopes:
                for tool in tools_of(scope):
                    found[tool.name].append(tool)
        return found

    @cached_property
    def _dict_entries(self) -> dict[str, list[_DictEntry]]:
        """The entries of all dicts, by key. To follow every value would be most of the work on a large repo."""
        found: defaultdict[str, list[_DictEntry]] = defaultdict(list)
        for scope in self._flow.scopes:
            for node in scope.nodes:
                if not isinstance(node, ast.Dict):
                    continue
                for key, value in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant) and isinstance(value, ast.Name | ast.Attribute | ast.Lambda):
                        found[str(key.value)].append(_DictEntry(scope, key, value))
        return found

    def _in_dispatch_tables(self, name: str) -> Iterator[FoundTool]:
        for entry in self._dict_entries.get(name, ()):
            values = self._flow.values(entry.value, entry.scope)
            if not values or not isinstance(values[0], Function):
                continue
            function = values[0]
            where = entry.scope.at(entry.key)
            if isinstance(entry.value, ast.Lambda) and _takes_tool_name(entry.scope):
                yield FoundTool(name, where, entry.scope, function.owner, dispatched=True)
            else:
                yield FoundTool(name, where, function.scope, function.owner)


def _takes_tool_name(scope: Scope) -> bool:
    """Say whether a function looks like a dispatcher, which takes a tool's name and its arguments."""
    takes_keywords = isinstance(scope.node, FunctionNode) and scope.node.args.kwarg is not None
    if len(scope.given) < 2 and not takes_keywords:
        return False
    return any(re.search("name|tool|func|action", parameter.name) for parameter in scope.given[:3])


def _tools_in_branches(scope: Scope) -> Iterator[FoundTool]:
    """Yield a tool for each constant that a dispatcher compares one of its parameters with."""
    if not _takes_tool_name(scope):
        return
    parameters = {parameter.name for parameter in scope.given}
    owner = Instance(scope.outer) if scope.in_class else None
    for node in scope.nodes:
        for alternative in _compared_with(node, parameters):
            for part in ast.walk(alternative):
                if isinstance(part, ast.Constant):
                    yield FoundTool(str(part.value), scope.at(part), scope, owner, dispatched=True)


def _compared_with(node: ast.AST, names: set[str]) -> list[ast.AST]:
    match node:
        case ast.Compare(left=ast.Name(id=name)) if name in names:
            return list(node.comparators)
        case ast.Match(subject=ast.Name(id=name)) if name in names:
            return [case.pattern for case in node.cases]
    return []


def _tools_named_after(scope: Scope) -> Iterator[FoundTool]:
    if not scope.is_function:
        return
    owner = None
    if scope.in_class and not scope.decorated("staticmethod"):
        owner = Instance(scope.outer)
    bare_name = scope.name.lstrip("_").removeprefix("tool_").removeprefix("handle_").removesuffix("_tool")
    for name in dict.fromkeys((scope.name, bare_name)):
        yield FoundTool(name, scope.where, scope, owner)


def _name_holding(entries: Entries) -> tuple[Scope, str] | None:
    """Return the name that leads to a schema: of a list or a dict that holds it, or of a function that returns it."""
    scope = entries.scope
    if scope.is_function:
        if scope.parameters or scope.outer.is_function:
            return None
        return scope.outer, scope.name
    for name, bindings in scope.bindings.items():
        if any(binding.how is Bound.ASSIGNED and entries.node in ast.walk(binding.node) for binding in bindings):
            return scope, name
    return None
