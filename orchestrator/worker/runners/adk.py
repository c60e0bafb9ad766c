"""An agent, an `App` or a `Runner` of Google's ADK. A conversation is one session."""

from __future__ import annotations

import importlib
from typing import Any

from .. import context, entries
from . import Turn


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
        session = session or entries.finish(runner.session_service.create_session(**opening))
        said = types.Content(role="user", parts=[types.Part(text=message)])
        events = entries.finish(runner.run_async(session_id=session.id, new_message=said, **options))
        finals = [event.content.parts or () for event in events if event.is_final_response() and event.content]
        texts = ["".join(part.text for part in parts if part.text and not part.thought) for parts in finals]
        return "\n".join(filter(None, texts))

    return turn
