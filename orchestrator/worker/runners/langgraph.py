"""LangGraph's graphs, and so LangChain's `create_agent`."""

from __future__ import annotations

import importlib
import uuid
from typing import Any

from .. import entries, replies
from . import Turn, message_field, options_for


def configured(given: dict[str, Any], **configurable: str) -> dict[str, Any]:
    """Takes `config` out of `given`, and fills it up."""
    config = dict(given.pop("config", None) or {})
    return {**config, "configurable": {**configurable, **config.get("configurable", {})}}


def _blocks(checkpointer: Any) -> bool:
    """The savers for databases come in pairs, and the plain one of each has no async methods."""
    name = type(checkpointer).__name__
    return name.endswith("Saver") and not name.startswith("Async") and "Memory" not in name


def load(graph: Any, spec: dict[str, Any]) -> Turn:
    graph = graph if hasattr(graph, "ainvoke") else graph.compile()
    channels = [name for name in graph.channels if name.isidentifier() and not name.startswith("__")]
    injected = options_for(spec, ["config", *channels], "context", getattr(graph, "context_schema", None))
    key, thread = message_field(spec, channels), str(uuid.uuid4())
    state: dict[str, Any] = {}

    def turn(message: str, args: dict[str, Any]) -> Any:
        given = {**injected, **args}
        options = {"config": configured(given, thread_id=thread)}
        options.update({"context": given.pop("context")} if "context" in given else {})
        earlier = {} if graph.checkpointer else {name: state[name] for name in channels if name in state}
        request: Any = {**({} if state else given), **earlier, key: message}
        if key == "messages":
            said = importlib.import_module("langchain_core.messages").HumanMessage(message)
            request[key] = [*earlier.get(key, given.get(key, ()) if not state else ()), said]
        if graph.checkpointer and state.get("__interrupt__"):
            request = importlib.import_module("langgraph.types").Command(resume=message)
        result = entries.finish((graph.invoke if _blocks(graph.checkpointer) else graph.ainvoke)(request, **options))
        state.clear()
        state.update(result if isinstance(result, dict) else {"output": result})
        if state.get("__interrupt__"):
            return replies.chosen(state["__interrupt__"][0].value, None)
        if key == "messages" and not spec["reply"]:
            return replies.words(state.get(key, [])[-1:])
        return replies.chosen({name: one for name, one in state.items() if name != key or spec["reply"]}, spec["reply"])

    return turn
