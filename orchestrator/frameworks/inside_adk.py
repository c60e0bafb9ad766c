"""Calls the tools of Google's ADK, and runs an agent, an `App` or a `Runner`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter, AgentOptions, Entrance, finish

from .inside_reflection import (
    CALL_ID,
    Turn,
    asking_for,
    attributes,
    comes_from,
    descends,
    first_injected,
    loaded,
    refusing,
)


class AdkAdapter(Adapter):
    def __init__(self) -> None:
        self._state: dict[str, Any] = {}  # the session's state, which lasts from one call to the next

    def is_tool(self, kind: type) -> bool:
        return descends(kind, "google.adk", "FunctionTool")

    def parts(self, holder: Any) -> list[Any]:
        return attributes(holder, "google.adk", "tools", "sub_agents", "agent")

    def wrap(self, function: Any) -> Any:
        if not _context_parameters(function):
            return None
        return import_module("google.adk.tools.function_tool").FunctionTool(function)

    def adapt(self, tool: Any) -> AdaptedTool:
        context = _context_parameters(tool.func)

        async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
            tool_context = _tool_context(first_injected(injected, context, self._state))
            others = {name: value for name, value in injected.items() if name not in context}
            with refusing("TypeError", "ValidationError"):
                return await tool.run_async(args={**args, **others}, tool_context=tool_context)

        return AdaptedTool(tool.name, tool.func, call, context=context)

    def entrances(self) -> list[Entrance]:
        def read(tool: Any, args: Any, **_: Any) -> tuple[str, Any, Any]:
            return tool.name, args, tool.func

        return [Entrance(loaded("FunctionTool", "google.adk.tools.function_tool"), "run_async", read)]

    def is_agent(self, kind: type) -> bool:
        return comes_from(kind, "google.adk.")

    def start(self, agent: Any, options: AgentOptions) -> Turn:
        """A conversation is one session."""
        types = import_module("google.genai.types")
        runner = _runner_for(agent)
        injected = options.inject(["state", "user_id", "run_config"])
        session: Any = None

        def turn(message: str, args: dict[str, Any]) -> Any:
            nonlocal session
            given = {"user_id": "user", **injected, **args}
            state = given.pop("state", None)
            if session is None:
                service = runner.session_service
                session = finish(
                    service.create_session(app_name=runner.app_name, user_id=given["user_id"], state=state)
                )
                if options.is_world(state):
                    _share_state(service, session.id, state)
            said = types.Content(role="user", parts=[types.Part(text=message)])
            return _final_text(finish(runner.run_async(session_id=session.id, new_message=said, **given)))

        return turn


def _context_parameters(function: Any) -> tuple[str, ...]:
    annotated = asking_for(function, "google.adk", "ToolContext", "Context")
    if not annotated and "tool_context" in inspect.signature(function).parameters:
        return ("tool_context",)
    return annotated


def _tool_context(state: Any) -> Any:
    context_class = import_module("google.adk.tools.tool_context").ToolContext
    if isinstance(state, context_class):
        return state
    sessions = import_module("google.adk.sessions")
    session = sessions.Session(id="orch", app_name="orch", user_id="orch")
    session.state = state
    invocation = import_module("google.adk.agents.invocation_context").InvocationContext(
        session_service=sessions.InMemorySessionService(),
        invocation_id="orch",
        agent=import_module("google.adk.agents").BaseAgent(name="orch"),
        session=session,
    )
    return context_class(invocation, function_call_id=CALL_ID)


def _runner_for(agent: Any) -> Any:
    if hasattr(agent, "session_service"):
        return agent
    runner_class = import_module("google.adk.runners").InMemoryRunner
    if "root_agent" in vars(agent):
        return runner_class(app=agent)
    return runner_class(agent=agent)


def _share_state(service: Any, session_id: str, state: Any) -> None:
    """A service hands out copies of a session's state, but a world must be the very mapping that the tools change."""
    original = service.get_session

    def with_shared_state(session: Any) -> Any:
        if session is not None and session.id == session_id:
            session.state = state
        return session

    async def once_fetched(pending: Any) -> Any:
        return with_shared_state(await pending)

    def get_session(*args: Any, **kwargs: Any) -> Any:
        found = original(*args, **kwargs)
        if inspect.isawaitable(found):
            return once_fetched(found)
        return with_shared_state(found)

    service.get_session = get_session


def _final_text(events: Iterable[Any]) -> str:
    """Return what the final responses say, without the model's thoughts."""
    texts = []
    for event in events:
        if event.is_final_response() and event.content:
            text = "".join(part.text for part in event.content.parts or () if part.text and not part.thought)
            if text:
                texts.append(text)
    return "\n".join(texts)


adapter = AdkAdapter()
