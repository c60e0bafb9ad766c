"""Calls the tools of the MCP SDK's own server and of FastMCP, in this process and so with no client."""

from __future__ import annotations

import functools
import gc
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter, Entrance, annotations_of, enter, in_repo

from .inside_reflection import (
    CALL_ID,
    asking_for,
    attributes,
    awaited,
    descends,
    do_nothing,
    first_injected,
    kept_by,
    loaded,
    refusing,
)

_SDK = ("mcp.server.mcpserver", "mcp.server.fastmcp")
_SDK_PARTS = ("_tool_manager", "_tools")
_FASTMCP_PARTS = (*_SDK_PARTS, "providers", "_components", "_inner", "server", "_mounted_servers")
_MESSAGES = ("log", "debug", "info", "warning", "error", "report_progress")
_DEEPEST = 6


class McpAdapter(Adapter):
    def __init__(self) -> None:
        self._empty_lifespan: dict[str, Any] = {}
        self._lifespans: dict[int, Any] = {}  # what each server's lifespan has yielded, by the server's id

    def is_tool(self, kind: type) -> bool:
        return any(descends(kind, package, "Tool") for package in _SDK) or descends(kind, "fastmcp", "FunctionTool")

    def parts(self, holder: Any) -> list[Any]:
        return attributes(holder, "mcp", *_SDK_PARTS) or attributes(holder, "fastmcp", *_FASTMCP_PARTS)

    def wrap(self, function: Any) -> Any:
        kind = None
        if hasattr(function, "__fastmcp__") or asking_for(function, "fastmcp", "Context"):
            kind = loaded("FunctionTool", "fastmcp.tools.function_tool", "fastmcp.tools.tool")
        elif asking_for(function, "mcp", "Context"):
            kind = loaded("Tool", *(f"{package}.tools.base" for package in _SDK))
        if kind is None:
            return None
        return kind.from_function(function)

    def adapt(self, tool: Any) -> AdaptedTool:
        parameters = inspect.signature(tool.fn).parameters
        properties = tool.parameters["properties"]
        annotated = [*asking_for(tool.fn, "mcp", "Context"), *asking_for(tool.fn, "fastmcp", "Context")]
        context = [name for name in parameters if name not in properties]
        if any(name not in parameters for name in properties):  # a parameter with an alias is no context
            context = annotated

        def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
            lifespan_value = first_injected(injected, annotated, self._empty_lifespan)
            if hasattr(tool, "fn_metadata"):
                return _call_sdk(tool, args, lifespan_value)
            return _call_fastmcp(tool, args, lifespan_value, context)

        def defaults(injected: Mapping[str, Any]) -> dict[str, Any]:
            if not annotated or any(name in injected for name in annotated):
                return {}
            return self._start_lifespan(tool.fn, annotated[0])

        return AdaptedTool(tool.name, tool.fn, call, tool.parameters, context, defaults=defaults)

    def entrances(self) -> list[Entrance]:
        def read(tool: Any, arguments: Any, *_: Any, **__: Any) -> tuple[str, Any, Any]:
            return tool.name, arguments, tool.fn

        kinds = [loaded("Tool", f"{package}.tools.base") for package in _SDK]
        kinds.append(loaded("FunctionTool", "fastmcp.tools.function_tool", "fastmcp.tools.tool"))
        return [Entrance(kind, "run", read) for kind in kinds]

    def _start_lifespan(self, function: Any, parameter: str) -> dict[str, Any]:
        """Return `{parameter: what the repo's lifespan yields}` for the server that has this tool, if it has one.

        The lifespan is left when the lease ends.
        """
        for server in _all_servers():
            if not self._holds(server, function):
                continue
            lifespan = _own_lifespan(server)
            if lifespan is None:
                continue
            if id(server) not in self._lifespans:
                self._lifespans[id(server)] = enter(lifespan(server))
            return {parameter: self._lifespans[id(server)]}
        return {}

    def _holds(self, holder: Any, function: Any, depth: int = 0) -> bool:
        if self.is_tool(type(holder)):
            return holder.fn is function
        if depth >= _DEEPEST:
            return False
        if isinstance(holder, dict):
            parts = list(holder.values())
        elif isinstance(holder, list):
            parts = holder
        else:
            parts = self.parts(holder)
        return any(self._holds(part, function, depth + 1) for part in parts)


def _all_servers() -> list[Any]:
    """Nothing on a tool leads to its server, so look through every object."""
    objects = gc.get_objects()
    kinds = {id(type(found)): type(found) for found in objects}  # by id, as a class need not be hashable
    server_kinds = {key for key, kind in kinds.items() if _is_server(kind)}
    return [found for found in objects if id(type(found)) in server_kinds]


def _is_server(kind: type) -> bool:
    return any(descends(kind, package, "FastMCP", "MCPServer") for package in ("mcp", "fastmcp"))


def _own_lifespan(server: Any) -> Any:
    """Return the server's lifespan function if the repo wrote it, or else None."""
    lifespan: Any = getattr(getattr(server, "settings", None), "lifespan", None) or getattr(server, "_lifespan", None)
    if not lifespan:  # before 2.13, FastMCP kept it only in a wrapper
        wrapper: Any = getattr(getattr(server, "_mcp_server", None), "lifespan", None)
        lifespan = kept_by(inspect.unwrap(wrapper)).get("lifespan")
    function = getattr(lifespan, "_fn", lifespan)
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code and in_repo(code.co_filename):
        return function
    return None


def _constant(value: Any) -> property:
    return property(lambda _: value)


def _context(kind: Any, lifespan_value: Any, *args: Any) -> Any:
    """Make a context of the framework's own class that works outside a request. Its messages go nowhere."""
    if isinstance(lifespan_value, kind):  # `inject` has made the whole context
        return lifespan_value
    request = types.SimpleNamespace(
        lifespan_context=lifespan_value, request_id=CALL_ID, request=None, meta=None, session=None
    )
    members = {
        "__module__": __name__,
        "request_context": _constant(request),
        "lifespan_context": _constant(lifespan_value),
        "session_id": _constant("orch"),
        **dict.fromkeys(_MESSAGES, do_nothing),
    }
    subclass = type(kind)("Context", (kind,), members)
    return subclass(*args)


async def _call_sdk(tool: Any, args: dict[str, Any], lifespan_value: Any) -> Any:
    supplied = None
    if tool.context_kwarg:
        supplied = {tool.context_kwarg: _context(loaded("Context", *_SDK), lifespan_value)}
    with refusing("ValidationError"):
        return await tool.fn_metadata.call_fn_with_arg_validation(tool.fn, tool.is_async, args, supplied)


async def _call_fastmcp(tool: Any, args: dict[str, Any], lifespan_value: Any, context: Sequence[str]) -> Any:
    valid = _validated(tool.fn, args, context)
    resolve_dependencies = loaded("without_injected_parameters", "fastmcp.server.dependencies")
    async with _context(loaded("Context", "fastmcp.server.context"), lifespan_value, _empty_server()) as current:
        if resolve_dependencies:
            return await awaited(resolve_dependencies(tool.fn)(**valid))
        supplied = dict.fromkeys(asking_for(tool.fn, "fastmcp", "Context"), current)
        return await awaited(tool.fn(**valid, **supplied))


def _validated(function: Any, args: dict[str, Any], context: Sequence[str]) -> dict[str, Any]:
    """FastMCP validates by having pydantic call the function. Here pydantic calls one that only has its signature."""

    def collect(**valid: Any) -> dict[str, Any]:
        return valid

    hints = annotations_of(function)
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints.get(name, Any))
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in context
    ]
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    with refusing("ValidationError"):
        return dict(loaded("TypeAdapter", "pydantic")(collect).validate_python(args))


@functools.cache
def _empty_server() -> Any:
    """A context keeps its state on a server, and refers to it only weakly."""
    return loaded("FastMCP", "fastmcp.server.server")("orch")


adapter = McpAdapter()
