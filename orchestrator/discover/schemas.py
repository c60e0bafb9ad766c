"""Tools that are declared by a raw OpenAI or Anthropic schema, and the code behind each."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from .flow.evaluate import Flow
from .flow.scopes import FunctionNode, Scope
from .flow.source import Where
from .flow.values import Class, Entries, Function, Instance
from .found import FoundTool

_PARAMETERS = ("parameters", "input_schema", "inputSchema")
_BODIES = ("invoke", "run", "execute", "call", "__call__", "handle", "_run")


class Schemas:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def _inner(self, entries: Entries | None, *keys: str) -> Entries | None:
        values = (
            one for key in keys if entries for one in self._flow.values(self._flow.entry(entries, key), entries.scope)
        )
        return next((one for one in values if isinstance(one, Entries)), None)

    def _read(self, entries: Entries) -> tuple[str, tuple[str, ...]] | None:
        """The name and the arguments."""
        entries = self._inner(entries, "function", "toolSpec") or entries
        name = self._flow.literal(self._flow.entry(entries, "name"), entries.scope)
        if not name or not any(self._flow.entry(entries, key) for key in (*_PARAMETERS, "description")):
            return None
        properties = self._inner(self._inner(entries, *_PARAMETERS), "properties")
        keys = (self._flow.literal(key, properties.scope) for key, _ in properties.pairs) if properties else ()
        return name, tuple(filter(None, keys))

    def declared_by(self, entries: Entries) -> FoundTool | None:
        read = self._read(entries)
        if read is None:
            return None
        scope, where = entries.scope, entries.scope.at(entries.node)
        if scope.in_class and scope.parent and (tool := self.class_tool(Class(scope.parent), None)):
            return tool
        beside = [
            one for _, node in entries.pairs for one in self._flow.values(node, scope) if isinstance(one, Function)
        ]
        tool = (
            FoundTool(read[0], where, beside[0].scope, beside[0].owner)
            if beside
            else self.implemented(read[0], where, scope)
        )
        return replace(tool, declared=read[1], schema_in=_holder(entries))

    def class_tool(self, value: Class | Instance, name: str | None) -> FoundTool | None:
        """A class of the repo's own for each tool, with a schema or a name and a method that does the work."""
        cls, methods = value.scope, self._flow.members.methods(value.scope)
        body = next((methods[one] for one in _BODIES if one in methods), None)
        written = (
            Entries(tuple((k, v) for k, v in zip(n.keys, n.values, strict=True) if k), s, n)
            for s in cls.walk()
            for n in s.nodes
            if isinstance(n, ast.Dict)
        )
        entries, read = next(((one, read) for one in written if (read := self._read(one))), (None, None))
        name = read[0] if read else name
        if not (body and name):
            return None
        owner = (
            None
            if body.decorated("staticmethod") or body.decorated("classmethod")
            else value
            if isinstance(value, Instance)
            else Instance(cls)
        )
        tool = FoundTool(name, cls.at(cls.node), body, owner, whole_object=owner is not None)
        return replace(tool, declared=read[1], schema_in=_holder(entries)) if read and entries else tool

    @cached_property
    def _candidates(self) -> dict[str, list[FoundTool]]:
        """By name, the likeliest first: a branch on the name, then a function that is called so."""
        found: defaultdict[str, list[FoundTool]] = defaultdict(list)
        for way in (self._in_branches, self._by_own_name):
            for tool in (tool for scope in self._flow.scopes for tool in way(scope)):
                found[tool.name].append(tool)
        return found

    @cached_property
    def _keyed(self) -> dict[str, list[tuple[Scope, ast.expr, ast.expr]]]:
        """The entries of all dicts, by key. To follow every value would be most of the work on a large repo."""
        found: defaultdict[str, list[tuple[Scope, ast.expr, ast.expr]]] = defaultdict(list)
        for scope in self._flow.scopes:
            for node in (node for node in scope.nodes if isinstance(node, ast.Dict)):
                for key, value in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant) and isinstance(value, ast.Name | ast.Attribute | ast.Lambda):
                        found[str(key.value)].append((scope, key, value))
        return found

    def _in_dicts(self, name: str) -> Iterator[FoundTool]:
        for scope, key, value in self._keyed.get(name, ()):
            for function in self._flow.values(value, scope)[:1]:
                if isinstance(function, Function):
                    is_local = isinstance(value, ast.Lambda) and _takes_a_name(scope)
                    body = scope if is_local else function.scope
                    yield FoundTool(name, scope.at(key), body, function.owner, dispatched=is_local)

    def _in_branches(self, scope: Scope) -> Iterator[FoundTool]:
        names = {parameter.arg for parameter, _ in scope.given}
        for node in scope.nodes if _takes_a_name(scope) else ():
            subject = (
                node.left if isinstance(node, ast.Compare) else node.subject if isinstance(node, ast.Match) else None
            )
            if getattr(subject, "id", None) in names:
                tests = node.comparators if isinstance(node, ast.Compare) else [case.pattern for case in node.cases]  # type: ignore[attr-defined]
                for part in (part for test in tests for part in ast.walk(test) if isinstance(part, ast.Constant)):
                    owner = Instance(scope.parent) if scope.in_class and scope.parent else None
                    yield FoundTool(str(part.value), scope.at(part), scope, owner, dispatched=True)

    def _by_own_name(self, scope: Scope) -> Iterator[FoundTool]:
        if isinstance(scope.node, FunctionNode):
            owner = (
                Instance(scope.parent)
                if scope.parent and scope.in_class and not scope.decorated("staticmethod")
                else None
            )
            plain = scope.name.lstrip("_").removeprefix("tool_").removeprefix("handle_").removesuffix("_tool")
            for name in dict.fromkeys((scope.name, plain)):
                yield FoundTool(name, scope.at(scope.node), scope, owner)

    def implemented(self, name: str, where: Where, near: Scope) -> FoundTool:
        def distance(tool: FoundTool) -> bool:
            source = self._flow.source
            return tool.body is None or source.root_of(tool.body.module) != source.root_of(near.module)

        candidates = [*self._in_dicts(name), *self._candidates.get(name, ())]
        return min(candidates, key=distance, default=FoundTool(name, where, None))


def _takes_a_name(scope: Scope) -> bool:
    takes_more = len(scope.given) > 1 or getattr(getattr(scope.node, "args", None), "kwarg", None) is not None
    return takes_more and any(
        word in one.arg for one, _ in scope.given[:3] for word in ("name", "tool", "func", "action")
    )


def _holder(entries: Entries) -> tuple[Scope, str] | None:
    """The name through which a schema can be had: of a list or dict that holds it, or a function that returns it."""
    scope = entries.scope
    if isinstance(scope.node, FunctionNode):
        return (
            (scope.parent, scope.name)
            if scope.parent and not scope.parameters and not isinstance(scope.parent.node, FunctionNode)
            else None
        )
    for name, bindings in scope.bindings.items():
        if any(binding.how == "is" and entries.node in ast.walk(binding.node) for binding in bindings):
            return scope, name
    return None
