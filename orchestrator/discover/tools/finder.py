"""Searches the repo for tools: by what is handed to an agent or a server, and by weaker signs."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..findings import FoundTool
from ..flow.evaluate import Flow
from ..flow.scopes import Bound, Scope, argument, last_name
from ..flow.source import Where, is_sideline
from ..flow.values import Class, Entries, Function, Items, LibraryObject, Value, creation_scope
from ..vocabulary import Vocabulary
from .reader import OFFERING_METHOD, TOOL_KEYWORDS, Holder, ToolReader, called

_TOOL_DECORATOR = re.compile(
    r"(?i)(\w+\.)*((\w+_)?tool|tool_(function|call|def)\w*|(ai|llm|agent|openai)_(function|action|callable)"
    rf"|\w*(tool|registry)\w*\.(register|add)\w*|\w*(agent|assistant|llm)\.{OFFERING_METHOD.pattern})"
)


@dataclass(frozen=True)
class Handover:
    """Tools that reach one agent or server together."""

    where: Where
    tools: list[FoundTool]
    scope: Scope


class ToolFinder:
    """Has a method for each sign of a tool, from the surest to the weakest."""

    def __init__(self, flow: Flow, vocabulary: Vocabulary) -> None:
        self._flow = flow
        self._vocabulary = vocabulary
        self._reader = ToolReader(flow, vocabulary)

    def handovers(self) -> list[Handover]:
        """Return the places where tools are given to an agent or a server."""
        found: list[Handover] = []
        for scope in self._flow.scopes:
            found += [handover for handover in self._passed_in(scope) if handover.tools]
        for scope in self._flow.scopes:
            found += self._listed_by_server(scope)
        found += self._registered_on_holders()
        return [handover for handover in found if not is_sideline(handover.scope.module.path)] or found

    def collections(self) -> list[Handover]:
        """Return the lists and dicts at the top of a module that are named for tools."""
        found = []
        for scope in self._flow.module_scopes.values():
            for name, bindings in scope.bindings.items():
                if not re.search("(?i)tool|function", name) or bindings[0].how is not Bound.ASSIGNED:
                    continue
                collections = [value for value in self._flow.bound(bindings) if isinstance(value, Items | Entries)]
                tools = self._reader.tools(collections)
                if tools:
                    found.append(Handover(scope.at(bindings[0].node), tools, scope))
        return found

    def marked(self) -> list[FoundTool]:
        """Return all that a framework would take as a tool, whether or not an agent is given it."""
        reader = self._reader
        tools = [reader.function_tool(Function(scope)) for scope in self._flow.scopes if reader.tool_decorator(scope)]
        for scope in self._flow.scopes:
            if scope.is_class and reader.tool_class_body(scope):
                tools += reader.tools([Class(scope)])
        for registered in reader.registered.values():
            tools += registered
        return tools

    def by_decorator_name(self) -> list[FoundTool]:
        """Return the functions under a decorator that only sounds like a tool's, such as one of the repo's own."""
        tools = []
        for scope in self._flow.scopes:
            if scope.is_class:
                continue
            for decorator in scope.decorators:
                if _TOOL_DECORATOR.fullmatch(ast.unparse(called(decorator))):
                    name = self._reader.name_in(decorator, scope.outer)
                    if name and not re.fullmatch(r"[\w.-]+", name):  # It is a description.
                        name = None
                    tools.append(self._reader.function_tool(Function(scope), name))
        return tools

    def by_file_name(self) -> list[FoundTool]:
        """Return the public, documented functions in files that are named for tools."""
        factories = {tool.scope for tool in self.library_tools()}
        tools = []
        for module, module_scope in self._flow.module_scopes.items():
            if "tools" not in module.path.stem and module.path.parent.name != "tools":
                continue
            for node in module.tree.body:
                if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    continue
                function = module_scope.child(node)
                if not node.name.startswith("_") and ast.get_docstring(node) and function not in factories:
                    tools.append(self._reader.function_tool(Function(function)))
        return tools

    def library_tools(self) -> list[LibraryObject]:
        """Return the tools and toolkits of libraries that are handed to an agent."""
        handed: list[Value] = []
        for scope in self._flow.scopes:
            for call in scope.calls:
                position = self._vocabulary.takers.get(last_name(call))
                for value in self._flow.values(argument(call, position, "tools"), scope):
                    handed += [value, *self._flow.items([value])]
        objects = dict.fromkeys(value for value in handed if isinstance(value, LibraryObject))
        reader = self._reader
        return [value for value in objects if not reader.tools([value]) and not reader.has_role("agents", value)]

    def _passed_in(self, scope: Scope) -> Iterator[Handover]:
        for node in scope.nodes:
            expressions = self._tool_expressions(node)
            if expressions:
                yield Handover(scope.at(node), self._reader.tools_in(expressions, scope), scope)
        if scope.is_class and any(base.endswith(".Agent") for base in self._flow.members.lineage(scope).library_bases):
            # The methods of an agent's own class may be its tools.
            yield Handover(scope.where, self._reader.tools([Class(scope)]), scope)

    def _tool_expressions(self, node: ast.AST) -> list[ast.expr]:
        """Return the arguments of a call, or the values of a dict, that are meant to hold tools."""
        if isinstance(node, ast.Call):
            expressions = [keyword.value for keyword in node.keywords if keyword.arg in TOOL_KEYWORDS]
            positional = argument(node, self._vocabulary.takers.get(last_name(node)))
            if positional:
                expressions.insert(0, positional)
            return expressions
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return [value for key, value in pairs if isinstance(key, ast.Constant) and key.value == "tools"]
        return []

    def _listed_by_server(self, scope: Scope) -> Iterator[Handover]:
        """A low-level MCP server answers `tools/list` from a function that is given to `server.list_tools()`."""
        for decorator in scope.decorators:
            if last_name(decorator) == "list_tools":
                for server, tools in self._listings(decorator, scope.outer, [Function(scope)]):
                    yield Handover(scope.at(decorator), _served_by(server, tools), scope)
        for call in scope.calls:
            if call.args and last_name(call) == "list_tools":
                for server, tools in self._listings(call.func, scope, self._flow.values(call.args[0], scope)):
                    yield Handover(scope.at(call.func), _served_by(server, tools), scope)

    def _listings(
        self, registrar: ast.expr, scope: Scope, listers: list[Value]
    ) -> Iterator[tuple[Holder, list[FoundTool]]]:
        if not (isinstance(registrar, ast.Call) and isinstance(registrar.func, ast.Attribute)):
            return
        for server in self._flow.values(registrar.func.value, scope):
            if isinstance(server, Holder) and self._reader.has_role("servers", server):
                tools: list[FoundTool] = []
                for lister in listers:
                    if isinstance(lister, Function):
                        tools += self._reader.tools(self._flow.returns(lister.scope))
                yield server, tools

    def _registered_on_holders(self) -> Iterator[Handover]:
        for holder, tools in self._reader.registered.items():
            scope = creation_scope(holder)
            where = scope.at(holder.call or scope.node)
            if self._reader.has_role("servers", holder):
                yield Handover(where, _served_by(holder, tools), scope)
            elif self._reader.has_role("agents", holder):
                yield Handover(where, list(tools), scope)


def _served_by(server: Holder, tools: list[FoundTool]) -> list[FoundTool]:
    return [replace(tool, server=server) for tool in tools]
