"""An agent, an `App` or a `Runner` of Google's ADK. A conversation is one session."""

from __future__ import annotations

import importlib
import inspect
from typing import Any

from .. import context, entries
from . import Turn


def _share(service: Any, session_id: str, state: dict[str, Any]) -> None:
    """A service hands out copies of a session's state. A world must be the very mapping that the tools change."""
    fetch = service.get_session

    def shared(session: Any) -> Any:
        if session is not None and session.id == session_id:
            session.state = state
        return session

    async def later(pending: Any) -> Any:
        return shared(await pending)

    def get_session(*args: Any, **options: Any) -> Any:
        found = fetch(*args, **options)
        return later(found) if inspect.isawaitable(found) else shared(found)

    service.get_session = get_session


def load(agent: Any, spec: dict[str, Any]) -> Turn:
    types, runner = importlib.import_module("google.genai.types"), agent
    if not hasattr(agent, "session_service"):
        root = {"app": agent} if "root_agent" in vars(agent) else {"agent": agent}
        runner = importlib.import_module("google.adk.runners").InMemoryRunner(**root)
    injected = context.supply(spec["inject"], ["state", "user_id", "run_config"])
    session: Any = None

    def turn(message: str, args: dict[str, Any]) -> Any:
        nonlocal session
        options = {"user_id": "user", **injected, **args}
        opening = {"app_name": runner.app_name, "user_id": options["user_id"], "state": options.pop("state", None)}
        if session is None:
            session = entries.finish(runner.session_service.create_session(**opening))
            if any(opening["state"] is world for world in context.worlds.values()):
                _share(runner.session_service, session.id, opening["state"])
        said = types.Content(role="user", parts=[types.Part(text=message)])
        events = entries.finish(runner.run_async(session_id=session.id, new_message=said, **options))
        finals = [event.content.parts or () for event in events if event.is_final_response() and event.content]
        texts = ["".join(part.text for part in parts if part.text and not part.thought) for parts in finals]
        return "\n".join(filter(None, texts))

    return turn
