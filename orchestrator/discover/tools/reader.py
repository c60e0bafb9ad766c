"""Reads the tools out of a value: a function, a schema, a framework's object, or a collection of those."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..findings import FoundTool
from ..flow.evaluate import Flow
from ..flow.scopes import Scope, argument, last_name
from ..flow.values import Class, Entries, Function, Instance, Items, Library, LibraryObject, Text, Value
from ..vocabulary import Role, Vocabulary
from .schemas import SchemaTools

TOOL_KEYWORDS = ("tools", "functions", "toolsets", "fnc_ctx", "function_declarations")
"""The keywords under which a list of tools is passed."""
OFFERING_METHOD = re.compile(r"((register|add|ai|llm)_)?(function|action|skill|callable)")
"""The methods with which an agent of any library may take a tool."""

_BODY_KEYWORDS = ("func", "fn", "function", "coroutine", "async_fn", "on_invoke_tool")
_NAME_KEYWORDS = ("name_override", "name", "name_or_callable")
_AGENT_CLASS = re.compile(r".+\.([A-Z]\w*)?(Agent|Assistant)")
_MAX_DEPTH = 8

Holder = LibraryObject | Instance
"""An agent, a server or a toolset that tools are registered on."""


class ToolReader:
    """Knows which values are tools, and which tools are registered on each holder."""

    def __init__(self, flow: Flow, vocabulary: Vocabulary) -> None:
        self._flow = flow
        self._vocabulary = vocabulary
        self._schemas = SchemaTools(flow)
        self.registered: defaultdict[Holder, list[FoundTool]] = defaultdict(list)
        for scope in flow.scopes:
            self._read_registrations(scope)

    def has_role(self, role: Role, value: Value) -> bool:
        """Say whether a value, or a base of its class, has this role in some framework."""
        if isinstance(value, Class | Instance):
            bases = self._flow.members.lineage(value.scope).library_bases
            return any(self._vocabulary.means(role, base) for base in bases)
        if role == "agents" and isinstance(value, LibraryObject) and _AGENT_CLASS.fullmatch(value.dotted):
            return True  # This holds also for a library that no framework plugin knows.
        return isinstance(value, Library | LibraryObject) and self._vocabulary.means(role, value.dotted)

    def name_in(self, call: ast.AST | None, scope: Scope) -> str | None:
        """Return the name that a call or a decorator gives to a tool."""
        if not isinstance(call, ast.Call):
            return None
        return self._flow.literal(argument(call, 0, *_NAME_KEYWORDS), scope)

    def tool_decorator(self, function: Scope) -> ast.expr | None:
        """Return the decorator that makes a framework's tool of a function."""
        for decorator in function.decorators:
            callees = self._flow.values(called(decorator), function.outer)
            if any(self.has_role("tool_makers", callee) for callee in callees):
                return decorator
        return None

    def function_tool(self, function: Function, name: str | None = None) -> FoundTool:
        """Return the tool that a function is, under the given name, its decorator's or its own."""
        scope = function.scope
        name = name or self.name_in(self.tool_decorator(scope), scope.outer) or scope.name
        return FoundTool(name, scope.where, scope, function.owner)

    def tool_class_body(self, cls: Scope) -> str | None:
        """Return the name of the method that does the work, if the class extends a framework's class of tools."""
        for base in self._flow.members.lineage(cls).library_bases:
            body = self._vocabulary.body_of(base)
            if body:
                return body
        return None

    def tools(self, values: Iterable[Value], depth: int = 0) -> list[FoundTool]:
        """Return the tools that these values are or hold."""
        if depth >= _MAX_DEPTH:
            return []
        found: list[FoundTool] = []
        for value in values:
            found += self._tools_in_value(value, depth)
        return found

    def tools_in(self, nodes: Iterable[ast.AST | None], scope: Scope, depth: int = 0) -> list[FoundTool]:
        """Return the tools that these expressions are or hold."""
        found: list[FoundTool] = []
        for node in nodes:
            found += self.tools(self._flow.values(node, scope), depth)
        return found

    def _read_registrations(self, scope: Scope) -> None:
        """Read `@holder.tool`, `@holder.tool(…)`, `holder.add_tool(f)` and `holder.tool(…)(f)`."""
        for decorator in scope.decorators:
            self._register(decorator, scope.outer, [Function(scope)])
        for call in scope.calls:
            if call.args and last_name(call) in self._vocabulary.registrars:
                registrar = call.func if isinstance(call.func, ast.Call) else call
                self._register(registrar, scope, self._flow.values(call.args[0], scope))

    def _register(self, registrar: ast.expr, scope: Scope, given: list[Value]) -> None:
        for holder in self._holders(called(registrar), scope):
            for value in given:
                if isinstance(value, Function):
                    tools = [self.function_tool(value, self.name_in(registrar, scope))]
                else:
                    tools = self.tools([value])
                if tools:
                    self.registered[holder] += tools

    def _holders(self, method: ast.expr, scope: Scope) -> Iterator[Holder]:
        """Yield the objects that this method belongs to, if on them it takes a tool."""
        if not isinstance(method, ast.Attribute):
            return
        roles: list[Role]
        if method.attr in self._vocabulary.registrars:
            roles = ["holders", "agents", "servers"]
        elif OFFERING_METHOD.fullmatch(method.attr):
            roles = ["agents"]
        else:
            return
        for owner in self._flow.values(method.value, scope):
            if isinstance(owner, Holder) and any(self.has_role(role, owner) for role in roles):
                yield owner

    def _tools_in_value(self, value: Value, depth: int) -> list[FoundTool]:
        if isinstance(value, Function):
            return [self.function_tool(value)]
        if isinstance(value, Entries):
            declared = self._schemas.declared_by(value)
            if declared:
                return [declared]
        if isinstance(value, Items | Entries):
            return self.tools(self._flow.items([value]), depth + 1)
        if isinstance(value, LibraryObject) and not self._is_another_agent(value):
            return [*self.registered.get(value, ()), *self._tools_in_library_object(value, depth)]
        if isinstance(value, Class | Instance):
            return self._tools_in_object(value, depth)
        return []

    def _is_another_agent(self, value: LibraryObject) -> bool:
        return self.has_role("agents", value) or value.dotted.endswith(("AgentTool", ".as_tool", ".handoff"))

    def _tools_in_arguments(self, call: ast.Call, scope: Scope, depth: int) -> list[FoundTool]:
        keywords = (*TOOL_KEYWORDS, *_BODY_KEYWORDS, "wrapped")
        by_keyword = [keyword.value for keyword in call.keywords if keyword.arg in keywords]
        return self.tools_in([*call.args, *by_keyword], scope, depth + 1)

    def _tools_in_library_object(self, value: LibraryObject, depth: int) -> list[FoundTool]:
        call = value.call
        naming_call = call.func if isinstance(call.func, ast.Call) else call  # As in `tool("name")(function)`.
        name = self.name_in(naming_call, value.scope)
        inner = self._tools_in_arguments(call, value.scope, depth)
        if self.has_role("tool_makers", value):
            if inner and name:
                return [replace(inner[0], name=name, wrapper=value)]
            if inner:
                return [replace(tool, wrapper=value) for tool in inner]
            if name and argument(call, None, *_BODY_KEYWORDS):
                return [FoundTool(name, value.where, None)]
        schema = argument(call, None, "inputSchema", "input_schema", "parameters")
        if name and schema and not inner:
            return [self._schemas.implemented(name, value.scope.at(schema), value.scope)]
        if isinstance(call.func, ast.Attribute):  # As in `toolset.filtered(…)`.
            owners = self._flow.values(call.func.value, value.scope)
            inner += self.tools([owner for owner in owners if self.has_role("holders", owner)], depth + 1)
        return inner

    def _tools_in_object(self, value: Class | Instance, depth: int) -> list[FoundTool]:
        cls = value.scope
        owner = value if isinstance(value, Instance) else Instance(cls)
        methods = self._flow.members.methods(cls)
        name = self._name_attribute(value)

        body_name = self.tool_class_body(cls)
        if body_name:
            body = methods.get(body_name) or methods.get("_arun")
            if body:
                return [FoundTool(name or cls.name, cls.where, body, owner, whole_object=True)]
        decorated = [method for method in methods.values() if self.tool_decorator(method)]
        if decorated:
            return [self.function_tool(Function(method, owner)) for method in decorated]
        if self.has_role("holders", value):
            return self._tools_in_holder(owner, depth)
        tool = self._schemas.class_tool(value, name)
        if tool:
            return [tool]
        return self._tools_in_record(owner)

    def _name_attribute(self, value: Class | Instance) -> str | None:
        for name in self._flow.members.of(value, "name"):
            if isinstance(name, Text) and name.literal:
                return name.literal
        return None

    def _tools_in_holder(self, holder: Instance, depth: int) -> list[FoundTool]:
        found = list(self.registered.get(holder, ()))
        if holder.call and holder.caller:
            found += self.registered.get(Instance(holder.scope), ())  # These are registered on `self`.
            found += self._tools_in_arguments(holder.call, holder.caller, depth)
        return found

    def _tools_in_record(self, record: Instance) -> list[FoundTool]:
        """Read the repo's own record of a tool, such as `Tool("name", handler=function)`."""
        if not (record.call and record.caller):
            return []
        bodies = self._flow.values(argument(record.call, None, *_BODY_KEYWORDS, "handler"), record.caller)
        if bodies and isinstance(bodies[0], Function):
            return [self.function_tool(bodies[0], self.name_in(record.call, record.caller))]
        return []


def called(decorator: ast.expr) -> ast.expr:
    """Return `f` for both `@f` and `@f(…)`."""
    if isinstance(decorator, ast.Call):
        return decorator.func
    return decorator
