"""Tools that a model elsewhere calls over HTTP: a voice platform's webhooks, or a service that speaks MCP."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from ..findings import Draft, FoundTool
from ..flow.call_graph import CallGraph
from ..flow.evaluate import Flow
from ..flow.scopes import argument, last_name
from ..routes import Route

_PLATFORM = re.compile(r"(?i)\b(vapi|retell|eleven ?labs|bland\.?ai|synthflow|ultravox|custom gpt|gpt actions?)")
_TOOL_WORD = re.compile(r"(?i)tool_?call|tool_?response|function_?call|vapi_?request")
_TOOL_PATH = re.compile(r"/(tools?|functions?|actions?)/[^{]")
_PLUMBING = re.compile(r"(?i)/(|health\w*|ping|status|ready\w*|live\w*|docs|metrics|version|favicon.ico|login|token)/?")


def route_tools(flow: Flow, routes: Sequence[Route], draft: Draft) -> list[FoundTool]:
    """Return the routes that seem to be tools, for a repo in which no function is one."""
    if not routes:
        return []
    chosen = _tool_routes(flow, routes, draft)
    tools: dict[str, FoundTool] = {}
    for route in chosen:
        name = _tool_name(flow, route)
        if name in tools:
            name = f"{route.method.lower()}_{name}"
        tools[name] = _route_tool(name, route)
    _ask_for_envelope(flow, chosen, draft)
    return list(tools.values())


def with_serving_routes(flow: Flow, routes: Sequence[Route], tools: Sequence[FoundTool]) -> list[FoundTool]:
    """Return the tools, with a route behind each that has a schema but no function of its own."""
    handlers = {route.handler for route in routes}
    if not routes or all(tool.body and tool.body not in handlers for tool in tools):
        return list(tools)
    mcp_route = _mcp_route(flow, routes)
    return [_with_serving_route(tool, routes, mcp_route) for tool in tools]


def _tool_routes(flow: Flow, routes: Sequence[Route], draft: Draft) -> list[Route]:
    chosen = [route for route in routes if _mentions_tool_calls(route)]
    if chosen:
        question = "The tools are the routes that speak of tool calls. Remove any that is not one."
        draft.ask(question, about_tools=True)
        return chosen
    caller = _named_caller(flow)
    if caller:
        question = f"The tools are taken to be the routes, as {caller} seems to call them. Remove any that is not one."
        draft.ask(question, about_tools=True)
        return [route for route in routes if not _PLUMBING.fullmatch(route.path)]
    writing_routes = [route for route in routes if route.method != "GET"]
    example = (writing_routes or routes)[0]
    draft.ask(
        "Does an agent elsewhere call this service's routes as its tools?",
        "{worlds: {api: {kind: http_tool, run: COMMAND}}, "
        f'tools: {{{example.handler.name}: {{world: api, http: "{example}"}}}}}}',
        example.where,
        about_tools=True,
    )
    return []


def _word(node: ast.AST) -> str:
    """Return the text of a constant, or the name that an expression ends in."""
    if isinstance(node, ast.Constant):
        return str(node.value)
    return last_name(node)


def _mentions_tool_calls(route: Route) -> bool:
    if _TOOL_PATH.search(route.path):
        return True
    return any(_TOOL_WORD.search(_word(node)) for node in ast.walk(route.handler.node))


def _named_caller(flow: Flow) -> str | None:
    """Return who calls the routes, if the code or a README says so."""
    for scope in flow.scopes:
        if any(last_name(call) in ("FastApiMCP", "from_fastapi", "add_mcp_server") for call in scope.calls):
            return "an MCP client"
    for path in flow.source.files:
        if path.stem.lower() == "readme" and len(path.parts) < 3:
            platform = _PLATFORM.search(flow.source.text(path))
            if platform:
                return platform[0]
    return None


def _tool_name(flow: Flow, route: Route) -> str:
    return flow.literal(argument(route.decorator, None, "operation_id"), route.handler) or route.handler.name


def _route_tool(name: str, route: Route) -> FoundTool:
    return FoundTool(name, route.where, route.handler, server=route.app, route=str(route))


def _ask_for_envelope(flow: Flow, routes: Sequence[Route], draft: Draft) -> None:
    """Ask for an example if a route takes the platform's whole message. The gate cannot draw one from the baseline."""
    for route in routes:
        key = _envelope_key(flow, route)
        if key:
            call = "{id: c1, function: {name: NAME, arguments: {}}}"
            draft.ask(
                "These routes take a call inside a message. What is a good one for each? "
                "Or give the assistant's export to `orch draft contract --from`.",
                f"tools: {{{_tool_name(flow, route)}: {{example: {{message: {{{key}: [{call}]}}}}}}}}",
                route.where,
                about_tools=True,
            )
            return


def _envelope_key(flow: Flow, route: Route) -> str | None:
    """Return the key under which the route's code looks for the calls in a message."""
    for module in flow.source.imported_by([route.handler.module]):
        for node in module.nodes:
            if isinstance(node, ast.Constant | ast.Name | ast.Call) and _word(node) in ("toolCalls", "toolCallList"):
                return _word(node)
    return None


def _mcp_route(flow: Flow, routes: Sequence[Route]) -> Route | None:
    calls = CallGraph(flow)
    for route in routes:
        if route.method == "POST":
            for scope in calls.reached(route.handler):
                if any(isinstance(node, ast.Constant) and node.value == "tools/call" for node in scope.nodes):
                    return route
    return None


def _with_serving_route(tool: FoundTool, routes: Sequence[Route], mcp_route: Route | None) -> FoundTool:
    if tool.declared is not None:
        for route in routes:
            last_segment = route.path.rstrip("/").rpartition("/")[2]
            is_named_for_it = not tool.body and _normalized(last_segment) == _normalized(tool.name)
            if is_named_for_it or route.handler is tool.body:
                return _route_tool(tool.name, route)
    if mcp_route and not tool.body:
        return replace(tool, body=mcp_route.handler, server=mcp_route.app, endpoint=mcp_route.path)
    return tool


def _normalized(name: str) -> str:
    return re.sub(r"[-_]", "", name).lower()
