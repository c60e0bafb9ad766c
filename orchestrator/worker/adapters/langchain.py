"""LangChain and LangGraph, from 0.1 with pydantic 1."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from .. import entries, failures
from ..signatures import hints_of
from .adapted import Adapted, asking_for, attributes, construct, descends, loaded, mentions, model_schema, refusing

PACKAGES = ("langchain_core",)
_CALL_ID = "orch"
_state: dict[str, Any] = {"messages": []}
_stores: list[Any] = []


def is_tool(kind: type) -> bool:
    return descends(kind, "langchain_core", "BaseTool")


def parts(holder: Any) -> list[Any]:
    if descends(type(holder), "langchain_core", "BaseToolkit"):
        return [holder.get_tools()]
    in_graph = attributes(holder, "langgraph", "tools_by_name", "nodes", "bound", "runnable")
    return in_graph or attributes(holder, "langchain_core", "tools", "bound")


def wrap(function: Any) -> Any:
    kind = loaded("StructuredTool", "langchain_core.tools.structured", "langchain_core.tools")
    if not kind or not (_injected(function) or _configs(function)):
        return None
    role = "coroutine" if inspect.iscoroutinefunction(function) else "func"
    return kind.from_function(**{role: function}, description=function.__name__)


def _injected(body: Any) -> tuple[str, ...]:
    return asking_for(body, "langchain_core", "InjectedToolArg", "_DirectlyInjectedToolArg")


def _configs(body: Any) -> tuple[str, ...]:
    return asking_for(body, "langchain_core", "RunnableConfig")


def _bodies(tool: Any) -> tuple[Any, Any]:
    """The sync and the async one; None for either that the repo has not written."""
    if getattr(tool, "func", None) or getattr(tool, "coroutine", None):
        return tool.func, getattr(tool, "coroutine", None)
    codes = [inspect.unwrap(method).__code__ for method in (tool._run, tool._arun)]
    own = [failures.in_repo(code.co_filename) and code.co_names != ("NotImplementedError",) for code in codes]
    return tool._run if own[0] or not own[1] else None, tool._arun if own[1] else None


def _store() -> Any:
    kind = loaded("InMemoryStore", "langgraph.store.memory")
    if not kind and loaded("BaseStore", "langgraph.store.base"):
        kind = entries.find("langgraph.store.memory:InMemoryStore")
    if kind and not _stores:
        _stores.append(kind())
    return _stores[0] if _stores else None


def _supplied(body: Any, injected: Mapping[str, Any], config: Any) -> dict[str, Any]:
    values, hints = {}, hints_of(body)
    for name in _injected(body):
        hint, given = hints[name], injected.get(name)
        if mentions(hint, "langgraph", "ToolRuntime") and not descends(type(given), "langgraph", "ToolRuntime"):
            known = {"state": _state, "config": config, "store": _store(), "tool_call_id": _CALL_ID, "tools": []}
            kind = loaded("ToolRuntime", "langgraph.prebuilt.tool_node")
            values[name] = construct(kind, context=given, stream_writer=lambda _: None, **known)
        elif name in injected:
            values[name] = given
        elif mentions(hint, "langgraph", "InjectedStore"):
            values[name] = _store()
        elif mentions(hint, "langgraph", "InjectedState"):
            fields = [
                mark.field
                for mark in getattr(hint, "__metadata__", ())
                if isinstance(getattr(mark, "field", None), str)
            ]
            values[name] = _state.get(fields[0]) if fields else _state
    return values


@contextlib.contextmanager
def _unhandled(tool: Any, context: tuple[str, ...]) -> Iterator[None]:
    """A tool may be set to turn errors into text, which would read as success."""
    before = {name: vars(tool)[name] for name in ("handle_tool_error", "handle_validation_error") if name in vars(tool)}
    vars(tool).update(dict.fromkeys(before, False))
    try:
        yield
    except ValueError as error:
        faults = error.errors() if hasattr(error, "errors") else []
        for name in (name for name in context for fault in faults if tuple(fault["loc"][:1]) == (name,)):
            raise RuntimeError(f"{tool.name} has no fitting {name}. Give one under `inject` in orch.yaml") from None
        raise
    finally:
        vars(tool).update(before)


def _schema(tool: Any, context: tuple[str, ...]) -> dict[str, Any] | None:
    with contextlib.suppress(Exception):
        model = getattr(tool, "tool_call_schema", None) or tool.args_schema or tool.get_input_schema()
        schema = model_schema(model) or {}
        properties = {name: one for name, one in schema["properties"].items() if name not in context}
        return {
            **schema,
            "properties": properties,
            "required": [n for n in schema.get("required", ()) if n in properties],
        }
    return None


def adapt(tool: Any) -> Adapted:
    sync, asynchronous = _bodies(tool)
    body = sync or asynchronous
    names = list(inspect.signature(body).parameters)
    context = (*_injected(body), *_configs(body), *(name for name in names if name in ("run_manager", "callbacks")))
    schema = _schema(tool, context)
    takes_text = descends(type(tool), "langchain_core", "Tool") and not tool.args_schema and names[:1]
    if takes_text:
        schema = {"type": "object", "properties": {names[0]: {"type": "string"}}, "required": names[:1]}
    needs_id = asking_for(body, "langchain_core", "InjectedToolCallId")

    def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        config: Any = next((injected[name] for name in _configs(body) if name in injected), {})
        config = config if "configurable" in config else {"configurable": dict(config)}
        given = {**args, **_supplied(body, injected, config)}
        if needs_id:
            given = {"type": "tool_call", "id": _CALL_ID, "name": tool.name, "args": given}
        with refusing("ValidationError", "TypeError", "ToolException"), _unhandled(tool, context):
            result = tool.invoke(given, config) if sync else entries.wait(tool.ainvoke(given, config))
        if not descends(type(result), "langchain_core", "ToolMessage"):
            return result
        return {"error": result.content} if getattr(result, "status", None) == "error" else result.content

    return Adapted(tool.name, body, schema, context, call, twin=asynchronous if sync else None)
