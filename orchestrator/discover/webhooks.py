"""Tools that a model elsewhere calls over HTTP: a voice platform's webhooks, or a service that speaks MCP."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .building import Calls
from .flow.evaluate import Flow
from .flow.scopes import argument, last_name
from .found import Draft, FoundTool
from .layout import text_of
from .routes import Route

_PLATFORM = re.compile(r"(?i)\b(vapi|retell|eleven ?labs|bland\.?ai|synthflow|ultravox|custom gpt|gpt actions?)")
_TOOL_WORD = re.compile(r"(?i)tool_?call|tool_?response|function_?call|vapi_?request")
_TOOL_PATH = re.compile(r"/(tools?|functions?|actions?)/[^{]")
_PLUMBING = re.compile(r"(?i)/(|health\w*|ping|status|ready\w*|live\w*|docs|metrics|version|favicon.ico|login|token)/?")


def _words(route: Route) -> Iterator[str]:
    for node in ast.walk(route.handler.node):
        yield str(node.value) if isinstance(node, ast.Constant) else last_name(node)


def _name(flow: Flow, route: Route) -> str:
    return flow.literal(argument(route.decorator, None, "operation_id"), route.handler) or route.handler.name


def _tool(name: str, route: Route) -> FoundTool:
    return FoundTool(name, route.where, route.handler, server=route.app, route=str(route))


def _caller(flow: Flow) -> str | None:
    """What the repo says calls its routes."""
    for scope in flow.scopes:
        if any(last_name(call) in ("FastApiMCP", "from_fastapi", "add_mcp_server") for call in scope.calls):
            return "an MCP client"
    readmes = (path for path in flow.source.files if path.stem.lower() == "readme" and len(path.parts) < 3)
    return next((found[0] for path in readmes if (found := _PLATFORM.search(text_of(flow.source, path)))), None)


def route_tools(flow: Flow, routes: Sequence[Route], draft: Draft) -> list[FoundTool]:
    """For a repo in which no function is a tool."""
    caller = _caller(flow) if routes else None
    chosen = [one for one in routes if _TOOL_PATH.search(one.path) or any(map(_TOOL_WORD.search, _words(one)))]
    if chosen:
        draft.ask("The tools are the routes that speak of tool calls. Remove any that is not one.", about_tools=True)
    elif caller:
        chosen = [one for one in routes if not _PLUMBING.fullmatch(one.path)]
        draft.ask(
            f"The tools are taken to be the routes, as {caller} seems to call them. Remove any that is not one.",
            about_tools=True,
        )
    elif routes:
        first = next((one for one in routes if one.method != "GET"), routes[0])
        draft.ask(
            "Does an agent elsewhere call this service's routes as its tools?",
            f"{{worlds: {{api: {{kind: http_tool, run: COMMAND}}}}, "
            f'tools: {{{first.handler.name}: {{world: api, http: "{first}"}}}}}}',
            first.where,
            about_tools=True,
        )
    tools: dict[str, FoundTool] = {}
    for route in chosen:
        name = _name(flow, route)
        name = f"{route.method.lower()}_{name}" if name in tools else name
        tools[name] = _tool(name, route)
    _ask_for_envelope(flow, chosen, draft)
    return list(tools.values())


def _ask_for_envelope(flow: Flow, routes: Sequence[Route], draft: Draft) -> None:
    """Such a route takes the platform's whole message, which the gate cannot draw from the baseline."""
    for route in routes:
        modules = flow.source.imported_by([route.handler.module])
        names = (getattr(node, "value", None) or last_name(node) for module in modules for node in module.nodes)
        if key := next((name for name in names if name in ("toolCalls", "toolCallList")), None):
            call = "{id: c1, function: {name: NAME, arguments: {}}}"
            fill = f"tools: {{{_name(flow, route)}: {{example: {{message: {{{key}: [{call}]}}}}}}}}"
            question = (
                "These routes take a call inside a message. What is a good one for each? "
                "Or give the assistant's export to `orch draft contract --from`."
            )
            draft.ask(question, fill, route.where, about_tools=True)
            return


def served(flow: Flow, routes: Sequence[Route], tools: Sequence[FoundTool]) -> list[FoundTool]:
    """Tools that have a schema and no function of their own may be answered by a route."""
    if not routes or all(tool.body and tool.body not in [one.handler for one in routes] for tool in tools):
        return list(tools)
    calls = Calls(flow)
    speaks_mcp = (
        route
        for route in routes
        if route.method == "POST"
        for scope in calls.reached(route.handler)
        if any(isinstance(node, ast.Constant) and node.value == "tools/call" for node in scope.nodes)
    )
    mcp = next(speaks_mcp, None)

    def answered(tool: FoundTool) -> FoundTool:
        for route in routes if tool.declared is not None else ():
            by_path = not tool.body and _plain(route.path.rstrip("/").rpartition("/")[2]) == _plain(tool.name)
            if by_path or route.handler is tool.body:
                return _tool(tool.name, route)
        if mcp and not tool.body:
            return replace(tool, body=mcp.handler, server=mcp.app, endpoint=mcp.path)
        return tool

    return list(map(answered, tools))


def _plain(name: str) -> str:
    return re.sub(r"[-_]", "", name).lower()
