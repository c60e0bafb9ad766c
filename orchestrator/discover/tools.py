"""Finds the tools, by following what is handed to an agent or a server."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .flow.evaluate import Flow
from .flow.scopes import Scope, argument, last_name
from .flow.source import Where, is_sideline
from .flow.values import Class, Entries, Function, Instance, Items, Library, Made, Value
from .found import FoundTool
from .schemas import Schemas
from .vocabulary import Vocabulary

_TOOL_KEYWORDS = ("tools", "functions", "toolsets", "fnc_ctx", "function_declarations")
_BODY_KEYWORDS = ("func", "fn", "function", "coroutine", "async_fn", "on_invoke_tool")
_NAME_KEYWORDS = ("name_override", "name", "name_or_callable")
_AGENT_CLASS = re.compile(r".+\.([A-Z]\w*)?(Agent|Assistant)")
_OFFERS = re.compile(r"((register|add|ai|llm)_)?(function|action|skill|callable)")
_MARKS = re.compile(
    r"(?i)(\w+\.)*((\w+_)?tool|tool_(function|call|def)\w*|(ai|llm|agent|openai)_(function|action|callable)"
    rf"|\w*(tool|registry)\w*\.(register|add)\w*|\w*(agent|assistant|llm)\.{_OFFERS.pattern})"
)


@dataclass(frozen=True)
class Handover:
    """Tools that reach one agent or server together."""

    where: Where
    tools: list[FoundTool]
    scope: Scope


class ToolFinder:
    def __init__(self, flow: Flow, vocabulary: Vocabulary) -> None:
        self._flow, self._words = flow, vocabulary
        self._schemas = Schemas(flow)
        self._registered: defaultdict[Made | Instance, list[FoundTool]] = defaultdict(list)
        for scope in flow.scopes:
            for holder, tool in self._registrations(scope):
                self._registered[holder].append(tool)

    def _is(self, role: str, value: Value) -> bool:
        if isinstance(value, Class | Instance):
            return any(self._words.means(role, base) for base in self._flow.members.lineage(value.scope)[1])
        if role == "agents" and isinstance(value, Made) and _AGENT_CLASS.fullmatch(value.dotted):
            return True  # also of a library that no detector knows
        return isinstance(value, Library | Made) and self._words.means(role, value.dotted)

    def _name_in(self, call: ast.AST, scope: Scope) -> str | None:
        return self._flow.literal(argument(call, 0, *_NAME_KEYWORDS), scope) if isinstance(call, ast.Call) else None

    def _maker(self, function: Scope) -> ast.expr | None:
        """The decorator that makes a framework's tool of it."""
        for decorator in getattr(function.node, "decorator_list", ()):
            callee = decorator.func if isinstance(decorator, ast.Call) else decorator
            if any(self._is("tool_makers", one) for one in self._flow.values(callee, function.parent or function)):
                return decorator  # type: ignore[no-any-return]
        return None

    def _function(self, value: Function, name: str | None = None) -> FoundTool:
        scope = value.scope
        name = name or self._name_in(self._maker(scope) or scope.node, scope.parent or scope) or scope.name
        return FoundTool(name, scope.at(scope.node), scope, value.owner)

    def _registering(self, method: str) -> tuple[str, ...]:
        """The roles of the objects on which a method of this name takes a tool."""
        if method in self._words.registrars:
            return "holders", "agents", "servers"
        return ("agents",) if _OFFERS.fullmatch(method) else ()

    def _registrations(self, scope: Scope) -> Iterator[tuple[Made | Instance, FoundTool]]:
        """`@holder.tool`, `@holder.tool(…)`, `holder.add_tool(f)` and `holder.tool(…)(f)`."""
        uses: list[tuple[ast.expr, list[Value]]] = [
            (decorator, [Function(scope)]) for decorator in getattr(scope.node, "decorator_list", ())
        ]
        home = {id(use): scope.parent or scope for use, _ in uses}
        for call in scope.calls:
            if call.args and last_name(call) in self._words.registrars:
                uses.append(
                    (call.func if isinstance(call.func, ast.Call) else call, self._flow.values(call.args[0], scope))
                )
        for use, functions in uses:
            callee, at = use.func if isinstance(use, ast.Call) else use, home.get(id(use), scope)
            if isinstance(callee, ast.Attribute) and (roles := self._registering(callee.attr)):
                for holder in self._flow.values(callee.value, at):
                    if isinstance(holder, Made | Instance) and any(self._is(role, holder) for role in roles):
                        for function in functions:
                            named = self._name_in(use, at)
                            tools = (
                                [self._function(function, named)]
                                if isinstance(function, Function)
                                else self.tools([function])
                            )
                            yield from ((holder, tool) for tool in tools)

    def tools(self, values: Iterable[Value], depth: int = 0) -> Iterator[FoundTool]:
        for value in values if depth < 8 else ():
            if isinstance(value, Function):
                yield self._function(value)
            elif isinstance(value, Entries) and (declared := self._schemas.declared_by(value)):
                yield declared
            elif isinstance(value, Items | Entries):
                yield from self.tools(self._flow.items([value]), depth + 1)
            elif isinstance(value, Made):
                yield from self._made(value, depth)
            elif isinstance(value, Class | Instance):
                yield from self._object(value, depth)

    def _within(self, call: ast.Call, scope: Scope, depth: int) -> Iterator[FoundTool]:
        parts = [
            *call.args,
            *(one.value for one in call.keywords if one.arg in (*_TOOL_KEYWORDS, *_BODY_KEYWORDS, "wrapped")),
        ]
        return self.tools((value for part in parts for value in self._flow.values(part, scope)), depth + 1)

    def _made(self, made: Made, depth: int) -> Iterator[FoundTool]:
        call, scope = made.call, made.scope
        if self._is("agents", made) or made.dotted.endswith(("AgentTool", ".as_tool", ".handoff")):
            return
        yield from self._registered.get(made, ())
        name = self._name_in(call.func if isinstance(call.func, ast.Call) else call, scope)
        inner = list(self._within(call, scope, depth))
        if self._is("tool_makers", made) and inner:
            yield from [replace(tool, name=name or tool.name, made=made) for tool in (inner[:1] if name else inner)]
        elif name and self._is("tool_makers", made) and argument(call, None, *_BODY_KEYWORDS):
            yield FoundTool(name, scope.at(call), None)
        elif name and not inner and (schema := argument(call, None, "inputSchema", "input_schema", "parameters")):
            yield self._schemas.implemented(name, scope.at(schema), scope)
        else:
            yield from inner
            if isinstance(call.func, ast.Attribute):  # toolset.filtered(…)
                yield from self.tools(
                    [one for one in self._flow.values(call.func.value, scope) if self._is("holders", one)], depth + 1
                )

    def _object(self, value: Class | Instance, depth: int) -> Iterator[FoundTool]:
        members, cls = self._flow.members, value.scope
        owner, methods = value if isinstance(value, Instance) else Instance(cls), members.methods(cls)
        body = next((name for base in members.lineage(cls)[1] if (name := self._words.body_of(base))), None)
        names = [text.literal for text in members.of(value, "name") if getattr(text, "literal", None)]  # type: ignore[union-attr]
        if body and (method := methods.get(body) or methods.get("_arun")):
            yield FoundTool(str(names[0]) if names else cls.name, cls.at(cls.node), method, owner, whole_object=True)
        elif marked := [method for method in methods.values() if self._maker(method)]:
            yield from (self._function(Function(method, owner)) for method in marked)
        elif self._is("holders", value):
            yield from (tool for one in dict.fromkeys([owner, Instance(cls)]) for tool in self._registered.get(one, ()))
            yield from self._within(owner.call, owner.caller, depth) if owner.call and owner.caller else ()
        elif tool := self._schemas.class_tool(value, str(names[0]) if names else None):
            yield tool
        elif owner.call and owner.caller and (function := argument(owner.call, None, *_BODY_KEYWORDS, "handler")):
            name = self._name_in(owner.call, owner.caller)  # the repo's own record of a tool
            bodies = self._flow.values(function, owner.caller)
            yield from (self._function(one, name) for one in bodies[:1] if isinstance(one, Function))

    def _handed(self, scope: Scope) -> Iterator[tuple[ast.AST, list[FoundTool]]]:
        for node in scope.nodes:
            parts: list[ast.AST | None] = []
            if isinstance(node, ast.Call):
                parts = [argument(node, self._words.takers.get(last_name(node)))]
                parts += [one.value for one in node.keywords if one.arg in _TOOL_KEYWORDS]
            elif isinstance(node, ast.Dict):
                parts = [v for k, v in zip(node.keys, node.values, strict=True) if getattr(k, "value", None) == "tools"]
            if any(parts):
                yield node, list(self.tools(value for part in parts for value in self._flow.values(part, scope)))
        if isinstance(scope.node, ast.ClassDef) and any(
            base.endswith(".Agent") for base in self._flow.members.lineage(scope)[1]
        ):
            yield scope.node, list(self._object(Class(scope), 0))  # an agent class whose methods are its tools

    def _listed(self, scope: Scope) -> Iterator[Handover]:
        """A low-level MCP server answers `tools/list` from a function of its own."""
        uses = [(one, scope.parent or scope, [scope]) for one in getattr(scope.node, "decorator_list", ())]
        for call in (one for one in scope.calls if one.args and last_name(one) == "list_tools"):
            given = self._flow.values(call.args[0], scope)
            uses.append((call.func, scope, [one.scope for one in given if isinstance(one, Function)]))
        for use, at, functions in (one for one in uses if last_name(one[0]) == "list_tools"):
            for server in self._flow.values(getattr(getattr(use, "func", None), "value", None), at):
                if isinstance(server, Made | Instance) and self._is("servers", server):
                    listed = self.tools(value for one in functions for value in self._flow.returns(one))
                    yield Handover(scope.at(use), [replace(tool, server=server) for tool in listed], scope)

    def handovers(self) -> list[Handover]:
        found = [Handover(s.at(node), tools, s) for s in self._flow.scopes for node, tools in self._handed(s) if tools]
        found += [one for scope in self._flow.scopes for one in self._listed(scope)]
        for holder, tools in self._registered.items():
            scope = (holder.scope if isinstance(holder, Made) else holder.caller) or holder.scope
            server = holder if self._is("servers", holder) else None
            if server or self._is("agents", holder):
                found.append(
                    Handover(scope.at(holder.call or scope.node), [replace(t, server=server) for t in tools], scope)
                )
        return [one for one in found if not is_sideline(one.scope.module.path)] or found

    def collections(self) -> list[Handover]:
        """Where nothing is seen to be handed over: lists and dicts at the top of a module that are named for tools."""
        return [
            Handover(top.at(bindings[0].node), tools, top)
            for top in self._flow.tops.values()
            for name, bindings in top.bindings.items()
            if re.search("(?i)tool|function", name) and bindings[0].how == "is"
            if (
                tools := list(self.tools(one for one in self._flow.bound(bindings) if isinstance(one, Items | Entries)))
            )
        ]

    def marked(self) -> list[FoundTool]:
        """All that a framework would take as a tool, whether or not one is given it."""
        tools = [self._function(Function(scope)) for scope in self._flow.scopes if self._maker(scope)]
        for scope in self._flow.scopes:
            if isinstance(scope.node, ast.ClassDef) and any(
                map(self._words.body_of, self._flow.members.lineage(scope)[1])
            ):
                tools += self._object(Class(scope), 0)
        return tools + [tool for registered in self._registered.values() for tool in registered]

    def borrowed(self) -> list[Made]:
        """The tools and toolkits of libraries that are handed to an agent."""
        given = (
            value
            for scope in self._flow.scopes
            for call in scope.calls
            for value in self._flow.values(argument(call, self._words.takers.get(last_name(call)), "tools"), scope)
        )
        made = (one for value in given for one in (value, *self._flow.items([value])) if isinstance(one, Made))
        return [one for one in dict.fromkeys(made) if not any(self.tools([one])) and not self._is("agents", one)]

    def by_decorator_name(self) -> list[FoundTool]:
        """Under a decorator that no detector knows, such as one of the repo's own that fills a registry."""
        return [
            self._function(Function(scope), name if name and re.fullmatch(r"[\w.-]+", name) else None)
            for scope in self._flow.scopes
            if not isinstance(scope.node, ast.ClassDef)
            for decorator in getattr(scope.node, "decorator_list", ())
            if _MARKS.fullmatch(ast.unparse(getattr(decorator, "func", decorator)))
            for name in [self._name_in(decorator, scope.parent or scope)]
        ]

    def by_file_name(self) -> list[FoundTool]:
        makers = {one.scope for one in self.borrowed()}
        return [
            self._function(Function(top.child(node)))
            for module, top in self._flow.tops.items()
            if "tools" in module.path.stem or module.path.parent.name == "tools"
            for node in module.tree.body
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.name[0] != "_"
            and ast.get_docstring(node)
            and top.child(node) not in makers
        ]
