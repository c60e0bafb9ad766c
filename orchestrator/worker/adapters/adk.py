"""Google's Agent Development Kit."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from .. import entries
from .adapted import Adapted, asking_for, attributes, carried, descends, refusing

PACKAGES = ("google.adk",)
_state: dict[str, Any] = {}


def is_tool(kind: type) -> bool:
    return descends(kind, "google.adk", "FunctionTool")


def parts(holder: Any) -> list[Any]:
    return attributes(holder, "google.adk", "tools", "sub_agents", "agent")


def _context_of(function: Any) -> tuple[str, ...]:
    named = ("tool_context",) if "tool_context" in inspect.signature(function).parameters else ()
    return asking_for(function, "google.adk", "ToolContext", "Context") or named


def wrap(function: Any) -> Any:
    return entries.find("google.adk.tools.function_tool:FunctionTool")(function) if _context_of(function) else None


def _tool_context(given: Any) -> Any:
    """`given` is the session's state, which lasts from one call to the next."""
    kind = entries.find("google.adk.tools.tool_context:ToolContext")
    if isinstance(given, kind):
        return given
    session = entries.find("google.adk.sessions:Session")(id="orch", app_name="orch", user_id="orch")
    session.state = given
    invocation = entries.find("google.adk.agents.invocation_context:InvocationContext")(
        session_service=entries.find("google.adk.sessions:InMemorySessionService")(),
        invocation_id="orch",
        agent=entries.find("google.adk.agents:BaseAgent")(name="orch"),
        session=session,
    )
    return kind(invocation, function_call_id="orch")


def adapt(tool: Any) -> Adapted:
    context = _context_of(tool.func)

    async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        tool_context = _tool_context(carried(injected, context, _state))
        others = {name: value for name, value in injected.items() if name not in context}
        with refusing("TypeError", "ValidationError"):
            return await tool.run_async(args={**args, **others}, tool_context=tool_context)

    return Adapted(tool.name, tool.func, None, context, call)
