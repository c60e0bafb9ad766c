"""Calls the tools of LangChain and LangGraph, from LangChain 0.1 with pydantic 1 on."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

from orchestrator.inside import (
    AdaptedTool,
    Adapter,
    AgentOptions,
    Entrance,
    Unreachable,
    annotations_of,
    finish,
    in_repo,
)

from .inside_langchain_agents import GraphConversation, RunnableConversation
from .inside_reflection import (
    CALL_ID,
    Turn,
    asking_for,
    attributes,
    comes_from,
    construct,
    descends,
    first_injected,
    loaded,
    mentions,
    model_schema,
    payloads_of,
    refusing,
)

_CORE = "langchain_core"
_ERROR_HANDLERS = ("handle_tool_error", "handle_validation_error")


class LangChainAdapter(Adapter):
    def __init__(self) -> None:
        self._state: dict[str, Any] = {"messages": []}
        self._store: Any = None

    def is_tool(self, kind: type) -> bool:
        return descends(kind, _CORE, "BaseTool")

    def parts(self, holder: Any) -> list[Any]:
        if descends(type(holder), _CORE, "BaseToolkit"):
            return [holder.get_tools()]
        in_graph = attributes(holder, "langgraph", "tools_by_name", "nodes", "bound", "runnable")
        return in_graph or attributes(holder, _CORE, "tools", "bound")

    def wrap(self, function: Any) -> Any:
        kind = loaded("StructuredTool", "langchain_core.tools.structured", "langchain_core.tools")
        if not kind or not (_injected_parameters(function) or _config_parameters(function)):
            return None
        if inspect.iscoroutinefunction(function):
            return kind.from_function(coroutine=function, description=function.__name__)
        return kind.from_function(func=function, description=function.__name__)

    def adapt(self, tool: Any) -> AdaptedTool:
        sync_body, async_body = _bodies(tool)
        body = sync_body or async_body
        names = list(inspect.signature(body).parameters)
        callbacks = [name for name in names if name in ("run_manager", "callbacks")]
        context = [*_injected_parameters(body), *_config_parameters(body), *callbacks]
        needs_call_id = asking_for(body, _CORE, "InjectedToolCallId")

        def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
            config = first_injected(injected, _config_parameters(body), {})
            if "configurable" not in config:
                config = {"configurable": dict(config)}
            request = {**args, **self._supplied(body, injected, config)}
            if needs_call_id:
                request = {"type": "tool_call", "id": CALL_ID, "name": tool.name, "args": request}
            with refusing("ValidationError", "TypeError", "ToolException"), _errors_unhandled(tool, context):
                if sync_body:
                    return _content(tool.invoke(request, config))
                return _content(finish(tool.ainvoke(request, config)))

        return AdaptedTool(
            tool.name,
            body,
            call,
            _schema(tool, names, context),
            context,
            payloads_of(body, context, "langgraph", "ToolRuntime"),
            async_body=async_body if sync_body else None,
        )

    def _supplied(self, body: Any, injected: Mapping[str, Any], config: Any) -> dict[str, Any]:
        """Return the values that a graph's tool node would add to the model's arguments."""
        hints = annotations_of(body)
        values = {}
        for name in _injected_parameters(body):
            hint = hints[name]
            given = injected.get(name)
            if mentions(hint, "langgraph", "ToolRuntime") and not descends(type(given), "langgraph", "ToolRuntime"):
                values[name] = self._runtime(given, config)
            elif name in injected:
                values[name] = given
            elif mentions(hint, "langgraph", "InjectedStore"):
                values[name] = self._shared_store()
            elif mentions(hint, "langgraph", "InjectedState"):
                values[name] = self._state_for(hint)
        return values

    def _runtime(self, payload: Any, config: Any) -> Any:
        return construct(
            loaded("ToolRuntime", "langgraph.prebuilt.tool_node"),
            context=payload,
            state=self._state,
            config=config,
            store=self._shared_store(),
            tool_call_id=CALL_ID,
            tools=[],
            stream_writer=lambda _: None,
        )

    def _shared_store(self) -> Any:
        """Return the lease's one store, or None if this version of LangGraph has no stores."""
        if self._store is None and loaded("BaseStore", "langgraph.store.base"):
            self._store = import_module("langgraph.store.memory").InMemoryStore()
        return self._store

    def _state_for(self, hint: Any) -> Any:
        """Return the whole state, or the one field that `InjectedState("field")` asks for."""
        for mark in getattr(hint, "__metadata__", ()):
            if isinstance(getattr(mark, "field", None), str):
                return self._state.get(mark.field)
        return self._state

    def entrances(self) -> list[Entrance]:
        def read(tool: Any, tool_input: Any, *_: Any, **__: Any) -> tuple[str, Any, Any]:
            sync_body, async_body = _bodies(tool)
            body = sync_body or async_body
            if isinstance(tool_input, dict):  # a graph has by now added its state and its runtime
                supplied = _injected_parameters(body)
                tool_input = {name: value for name, value in tool_input.items() if name not in supplied}
            return tool.name, tool_input, body

        base = loaded("BaseTool", "langchain_core.tools.base")
        single_input = loaded("Tool", "langchain_core.tools.simple")
        return [
            Entrance(base, "_parse_input", read, ["Exception"]),
            Entrance(single_input, "_to_args_and_kwargs", read, ["ToolException"]),
        ]

    def is_agent(self, kind: type) -> bool:
        return comes_from(kind, "langgraph.") or comes_from(kind, "langchain_core.runnables.")

    def start(self, agent: Any, options: AgentOptions) -> Turn:
        if comes_from(type(agent), "langgraph."):  # a compiled graph is a runnable as well
            return GraphConversation(agent, options).turn
        return RunnableConversation(agent, options).turn


def _injected_parameters(body: Any) -> tuple[str, ...]:
    return asking_for(body, _CORE, "InjectedToolArg", "_DirectlyInjectedToolArg")


def _config_parameters(body: Any) -> tuple[str, ...]:
    return asking_for(body, _CORE, "RunnableConfig")


def _bodies(tool: Any) -> tuple[Any, Any]:
    """Return the sync and the async body, with None for one that the repo has not written."""
    if getattr(tool, "func", None) or getattr(tool, "coroutine", None):
        return tool.func, getattr(tool, "coroutine", None)
    if not _is_written(tool._arun):
        return tool._run, None
    if not _is_written(tool._run):
        return None, tool._arun
    return tool._run, tool._arun


def _is_written(method: Any) -> bool:
    code = inspect.unwrap(method).__code__
    return in_repo(code.co_filename) and code.co_names != ("NotImplementedError",)


def _schema(tool: Any, parameters: list[str], context: Sequence[str]) -> dict[str, Any] | None:
    """Return the schema without the context parameters, or None if LangChain cannot give one."""
    takes_text = descends(type(tool), _CORE, "Tool") and not tool.args_schema
    if takes_text and parameters:
        return {"type": "object", "properties": {parameters[0]: {"type": "string"}}, "required": parameters[:1]}
    with contextlib.suppress(Exception):
        model = getattr(tool, "tool_call_schema", None) or tool.args_schema or tool.get_input_schema()
        schema = model_schema(model) or {}
        properties = {name: declared for name, declared in schema["properties"].items() if name not in context}
        required = [name for name in schema.get("required", ()) if name in properties]
        return {**schema, "properties": properties, "required": required}
    return None


@contextlib.contextmanager
def _errors_unhandled(tool: Any, context: Sequence[str]) -> Iterator[None]:
    """A tool may be set to turn errors into text, which would read as success. Switch that off meanwhile."""
    handlers = {name: vars(tool)[name] for name in _ERROR_HANDLERS if name in vars(tool)}
    vars(tool).update(dict.fromkeys(handlers, False))
    try:
        yield
    except ValueError as error:
        problems = error.errors() if hasattr(error, "errors") else []
        for name in context:  # a context that does not fit is no refusal of the model's arguments
            if any(tuple(problem["loc"][:1]) == (name,) for problem in problems):
                raise Unreachable(f"{tool.name} has no fitting {name}. Give one under `inject` in orch.yaml") from None
        raise
    finally:
        vars(tool).update(handlers)


def _content(result: Any) -> Any:
    """Return what the body returned. A tool that is given a call's id wraps that in a message."""
    if not descends(type(result), _CORE, "ToolMessage"):
        return result
    if getattr(result, "status", None) == "error":
        return {"error": result.content}
    return result.content


adapter = LangChainAdapter()
