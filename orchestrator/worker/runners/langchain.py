"""LangChain's runnables: an `AgentExecutor`, a chain, or either with a message history of its own."""

from __future__ import annotations

import importlib
import uuid
from typing import Any

from .. import context, entries, replies
from . import Turn, message_field
from .langgraph import configured

_HISTORIES = ("chat_history", "history")


def _inputs(runnable: Any) -> list[str]:
    if getattr(runnable, "input_messages_key", None):
        return [runnable.input_messages_key]
    if hasattr(runnable, "input_keys"):
        return list(runnable.input_keys) or ["input"]
    return [name for name in runnable.get_input_jsonschema().get("properties", {}) if name != "root"]


def load(runnable: Any, spec: dict[str, Any]) -> Turn:
    messages = importlib.import_module("langchain_core.messages")
    inputs = [name for name in _inputs(runnable) if name != "agent_scratchpad"]
    injected = context.supply(spec["inject"], ["config", *inputs])
    remembers = getattr(runnable, "memory", None) is not None or hasattr(runnable, "get_session_history")
    session = str(uuid.uuid4())
    history: list[Any] = []

    def turn(message: str, args: dict[str, Any]) -> Any:
        given = {**injected, **args}
        config = configured(given, session_id=session, thread_id=session)
        history.append(messages.HumanMessage(message))
        request: Any = message
        if inputs or spec["message"]:
            key = message_field(spec, [name for name in inputs if name not in (*given, *_HISTORIES)])
            request = {**given, key: history[-1 if remembers else 0 :] if key == "messages" else message}
            if not remembers:
                request.setdefault(next((name for name in _HISTORIES if name in inputs), _HISTORIES[0]), history[:-1])
        result = entries.wait(runnable.ainvoke(request, config))
        if isinstance(result, dict) and isinstance(request, dict) and not spec["reply"]:
            result = {name: one for name, one in result.items() if name not in request} or result
        reply = replies.chosen(result, spec["reply"])
        history.append(messages.AIMessage(str(reply)))
        return reply

    return turn
