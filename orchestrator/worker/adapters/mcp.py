"""Tools of the MCP SDK's own server and of fastmcp, called in this process and so with no client."""

from __future__ import annotations

import functools
import gc
import inspect
import types
from collections.abc import Mapping
from typing import Any

from .. import failures
from ..context import entered
from ..signatures import hints_of
from ..values import captured
from .adapted import Adapted, asking_for, attributes, carried, descends, loaded, nothing, refusing, settled

PACKAGES = ("mcp", "fastmcp")
_SDK = ("mcp.server.mcpserver", "mcp.server.fastmcp")
_MESSAGES = ("log", "debug", "info", "warning", "error", "report_progress")
_lifespan: dict[str, Any] = {}
_running: dict[int, Any] = {}


def is_tool(kind: type) -> bool:
    return any(descends(kind, package, "Tool") for package in _SDK) or descends(kind, "fastmcp", "FunctionTool")


def parts(holder: Any) -> list[Any]:
    names = ("_tool_manager", "_tools", "providers", "_components", "_inner", "server", "_mounted_servers")
    return attributes(holder, "mcp", *names[:2]) or attributes(holder, "fastmcp", *names)


def wrap(function: Any) -> Any:
    if hasattr(function, "__fastmcp__") or asking_for(function, "fastmcp", "Context"):
        kind = loaded("FunctionTool", "fastmcp.tools.function_tool", "fastmcp.tools.tool")
    elif asking_for(function, "mcp", "Context"):
        kind = loaded("Tool", *(f"{package}.tools.base" for package in _SDK))
    else:
        return None
    return kind and kind.from_function(function)


def _context(kind: Any, given: Any, *args: Any) -> Any:
    """The framework's own class, outside a request: `given` is what the lifespan made, and messages go nowhere."""
    if isinstance(given, kind):
        return given
    request = types.SimpleNamespace(lifespan_context=given, request_id="orch", request=None, meta=None, session=None)
    fixed = {"request_context": request, "lifespan_context": given, "session_id": "orch"}
    members = {name: property(functools.partial(lambda value, _: value, value)) for name, value in fixed.items()}
    return type(kind)("Context", (kind,), {"__module__": __name__, **members, **dict.fromkeys(_MESSAGES, nothing)})(
        *args
    )


async def _call_sdk(tool: Any, args: dict[str, Any], given: Any) -> Any:
    metadata, name = tool.fn_metadata, tool.context_kwarg
    direct = {name: _context(loaded("Context", *_SDK), given)} if name else None
    with refusing("ValidationError"):
        return await metadata.call_fn_with_arg_validation(tool.fn, tool.is_async, args, direct)


def _validated(function: Any, args: dict[str, Any], context: tuple[str, ...]) -> dict[str, Any]:
    """fastmcp validates by having pydantic call the function. Here pydantic calls one that only has its signature."""

    def collect(**valid: Any) -> dict[str, Any]:
        return valid

    hints = hints_of(function)
    parameters = [
        one.replace(kind=one.KEYWORD_ONLY, annotation=hints.get(one.name, Any))
        for one in inspect.signature(function).parameters.values()
        if one.name not in context
    ]
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    collect.__annotations__ = {one.name: one.annotation for one in parameters}
    with refusing("ValidationError"):
        return dict(loaded("TypeAdapter", "pydantic")(collect).validate_python(args))


@functools.cache
def _server() -> Any:
    """A context keeps its state on a server, and refers to it only weakly."""
    return loaded("FastMCP", "fastmcp.server.server")("orch")


async def _call_fastmcp(tool: Any, args: dict[str, Any], given: Any, context: tuple[str, ...]) -> Any:
    valid = _validated(tool.fn, args, context)
    resolving = loaded("without_injected_parameters", "fastmcp.server.dependencies")
    function = resolving(tool.fn) if resolving else tool.fn
    async with _context(loaded("Context", "fastmcp.server.context"), given, _server()) as current:
        direct = dict.fromkeys(() if resolving else asking_for(function, "fastmcp", "Context"), current)
        return await settled(function(**valid, **direct))


def _holds(holder: Any, function: Any, depth: int = 0) -> bool:
    if is_tool(type(holder)):
        return holder.fn is function
    inner = holder.values() if isinstance(holder, dict) else holder if isinstance(holder, list) else parts(holder)
    return depth < 6 and any(_holds(one, function, depth + 1) for one in inner)


def _lifespan_of(function: Any) -> list[Any]:
    """What the repo's lifespan yields, for the server that has this tool. It is left when the lease ends."""
    objects = gc.get_objects()
    kinds = {id(type(one)): type(one) for one in objects}
    servers = {
        key
        for key, kind in kinds.items()
        if any(descends(kind, package, "FastMCP", "MCPServer") for package in PACKAGES)
    }
    for server in (one for one in objects if id(type(one)) in servers and _holds(one, function)):
        lifespan = getattr(getattr(server, "settings", None), "lifespan", None) or getattr(server, "_lifespan", None)
        # Before 2.13, fastmcp kept it only in a wrapper.
        wrapper: Any = getattr(getattr(server, "_mcp_server", None), "lifespan", None)
        lifespan = lifespan or captured(inspect.unwrap(wrapper)).get("lifespan")
        start: Any = getattr(lifespan, "_fn", lifespan)
        code = getattr(inspect.unwrap(start), "__code__", None)
        if code and failures.in_repo(code.co_filename):
            if id(server) not in _running:
                _running[id(server)] = entered(start(server))
            return [_running[id(server)]]
    return []


def adapt(tool: Any) -> Adapted:
    context = tuple(name for name in inspect.signature(tool.fn).parameters if name not in tool.parameters["properties"])
    asked = (*asking_for(tool.fn, "mcp", "Context"), *asking_for(tool.fn, "fastmcp", "Context"))
    aliased = set(tool.parameters["properties"]) - set(inspect.signature(tool.fn).parameters)
    context = asked if aliased else context

    def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        given = carried(injected, asked, _lifespan)
        return (
            _call_sdk(tool, args, given) if hasattr(tool, "fn_metadata") else _call_fastmcp(tool, args, given, context)
        )

    def defaults(injected: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(asked, _lifespan_of(tool.fn))) if asked and not injected.keys() & set(asked) else {}

    return Adapted(tool.name, tool.fn, tool.parameters, context, call, defaults=defaults)
