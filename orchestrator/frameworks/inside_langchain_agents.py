"""Holds a conversation with a graph of LangGraph, or with a runnable of LangChain."""

from __future__ import annotations

import uuid
from importlib import import_module
from typing import Any

from orchestrator.inside import AgentOptions, finish, text_of

_HISTORY_INPUTS = ("chat_history", "history")


class GraphConversation:
    """A conversation with a graph, which is also what LangChain's `create_agent` makes."""

    def __init__(self, graph: Any, options: AgentOptions) -> None:
        if not hasattr(graph, "ainvoke"):
            graph = graph.compile()
        self._graph = graph
        self._options = options
        self._channels = [name for name in graph.channels if name.isidentifier() and not name.startswith("__")]
        payloads = {"context": getattr(graph, "context_schema", None)}
        self._injected = options.inject(["config", *self._channels], payloads)
        self._message_key = options.message_input(self._channels)
        self._thread = str(uuid.uuid4())
        self._state: dict[str, Any] = {}

    def turn(self, message: str, args: dict[str, Any]) -> Any:
        given = {**self._injected, **args}
        run_options = {"config": _filled_config(given.pop("config", None), thread_id=self._thread)}
        if "context" in given:
            run_options["context"] = given.pop("context")
        invoke = self._graph.ainvoke
        if _is_sync_only(self._graph.checkpointer):
            invoke = self._graph.invoke
        result = finish(invoke(self._request(message, given), **run_options))
        self._state = dict(result) if isinstance(result, dict) else {"output": result}
        return self._reply()

    def _request(self, message: str, given: dict[str, Any]) -> Any:
        if self._graph.checkpointer and self._state.get("__interrupt__"):
            return import_module("langgraph.types").Command(resume=message)
        if not self._state:
            request = dict(given)
        elif self._graph.checkpointer:
            request = {}
        else:  # the graph remembers nothing, so it is given its last state
            request = {name: self._state[name] for name in self._channels if name in self._state}
        if self._message_key == "messages":
            said = import_module("langchain_core.messages").HumanMessage(message)
            request["messages"] = [*request.get("messages", ()), said]
        else:
            request[self._message_key] = message
        return request

    def _reply(self) -> Any:
        if self._state.get("__interrupt__"):
            question = self._state["__interrupt__"][0].value
            text = text_of(question)
            return question if text is None else text
        if self._options.reply:
            return self._options.reply_in(self._state)
        if self._message_key == "messages":
            return text_of(self._state.get("messages", [])[-1:])
        return self._options.reply_in({name: value for name, value in self._state.items() if name != self._message_key})


class RunnableConversation:
    """A conversation with an `AgentExecutor`, a chain, or either with a message history of its own."""

    def __init__(self, runnable: Any, options: AgentOptions) -> None:
        self._runnable = runnable
        self._options = options
        self._messages = import_module("langchain_core.messages")
        self._inputs = [name for name in _input_names(runnable) if name != "agent_scratchpad"]
        self._injected = options.inject(["config", *self._inputs])
        self._remembers = getattr(runnable, "memory", None) is not None or hasattr(runnable, "get_session_history")
        self._session = str(uuid.uuid4())
        self._history: list[Any] = []

    def turn(self, message: str, args: dict[str, Any]) -> Any:
        given = {**self._injected, **args}
        config = _filled_config(given.pop("config", None), session_id=self._session, thread_id=self._session)
        self._history.append(self._messages.HumanMessage(message))
        request = self._request(message, given)
        result = finish(self._runnable.ainvoke(request, config))
        if isinstance(result, dict) and isinstance(request, dict) and not self._options.reply:
            outputs = {name: value for name, value in result.items() if name not in request}
            result = outputs or result
        reply = self._options.reply_in(result)
        self._history.append(self._messages.AIMessage(str(reply)))
        return reply

    def _request(self, message: str, given: dict[str, Any]) -> Any:
        if not self._inputs and not self._options.message:
            return message
        key = self._options.message_input([name for name in self._inputs if name not in (*given, *_HISTORY_INPUTS)])
        request = dict(given)
        if key != "messages":
            request[key] = message
        elif self._remembers:
            request[key] = self._history[-1:]
        else:
            request[key] = list(self._history)
        if not self._remembers:
            request.setdefault(self._history_input(), self._history[:-1])
        return request

    def _history_input(self) -> str:
        for name in _HISTORY_INPUTS:
            if name in self._inputs:
                return name
        return _HISTORY_INPUTS[0]


def _filled_config(config: Any, **defaults: str) -> dict[str, Any]:
    """Return the user's config, with these `configurable` values unless it has its own."""
    filled = dict(config or {})
    filled["configurable"] = {**defaults, **filled.get("configurable", {})}
    return filled


def _is_sync_only(checkpointer: Any) -> bool:
    """The savers for databases come in pairs, and the plain one of each has no async methods."""
    name = type(checkpointer).__name__
    return name.endswith("Saver") and not name.startswith("Async") and "Memory" not in name


def _input_names(runnable: Any) -> list[str]:
    if getattr(runnable, "input_messages_key", None):
        return [runnable.input_messages_key]
    if hasattr(runnable, "input_keys"):
        return list(runnable.input_keys) or ["input"]
    return [name for name in runnable.get_input_jsonschema().get("properties", {}) if name != "root"]
