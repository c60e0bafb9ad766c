"""LiveKit Agents: `ai_callable` before 1.0 and `function_tool` since. There is no room, so nothing is spoken."""

from __future__ import annotations

import inspect
import json
import types
from collections.abc import Mapping
from typing import Any

from .adapted import (
    Adapted,
    asking_for,
    attributes,
    carried,
    construct,
    descends,
    loaded,
    model_schema,
    nothing,
    refusing,
    settled,
)

PACKAGES = ("livekit.agents",)
_LLM = "livekit.agents.llm"
_userdata: dict[str, Any] = {}


def is_tool(kind: type) -> bool:
    return descends(kind, "livekit.agents", "FunctionTool", "RawFunctionTool")


def parts(holder: Any) -> list[Any]:
    return attributes(holder, "livekit.agents", "tools", "function_tools", "ai_functions", "callable", "fnc_ctx")


def adapt_marked(function: Any) -> Adapted | None:
    """Older decorators only leave a mark on the function."""
    if not inspect.isroutine(function):
        return None
    if hasattr(function, "__livekit_ai_metadata__"):
        return _adapt_callable(function)
    return adapt(function) if _info(function) else None


def _adapt_callable(function: Any) -> Adapted:
    name = function.__livekit_ai_metadata__.name

    def call(args: dict[str, Any], _: Mapping[str, Any]) -> Any:
        functions = loaded("FunctionContext", _LLM)()
        functions._register_ai_function(function)
        validate = loaded("_create_ai_function_info", _LLM) or loaded("create_ai_function_info", f"{_LLM}._oai_api")
        with refusing("ValueError"):
            valid = validate(functions, "orch", name, json.dumps(args, default=str)).arguments if validate else args
        return function(**valid)

    return Adapted(name, function, None, (), call)


def _info(tool: Any) -> Any:
    marks = (getattr(tool, mark, None) for mark in ("info", "__livekit_tool_info", "__livekit_raw_tool_info"))
    return next((mark for mark in marks if hasattr(mark, "name")), None)


class _Speech:
    """Speech that is over as soon as it begins."""

    num_steps, allow_interruptions, interrupted = 1, True, False
    wait_for_playout = _wait_for_generation = nothing

    def __await__(self) -> Any:
        return nothing().__await__()


class _Session:
    """A real one cannot speak until it has been started with models."""

    _global_run_state = None

    def __init__(self, userdata: Any) -> None:
        self.userdata = userdata

    def say(self, *_: Any, **__: Any) -> _Speech:
        return _Speech()

    generate_reply = say


def _run_context(name: str, text: str, given: Any) -> Any:
    if descends(type(given), "livekit.agents", "RunContext"):
        return given
    session = loaded("AgentSession", "livekit.agents")
    return construct(
        loaded("RunContext", "livekit.agents"),
        session=given if isinstance(given, session) else _Session(given),
        speech_handle=_Speech(),
        function_call=loaded("FunctionCall", _LLM)(call_id="orch", name=name, arguments=text),
    )


def adapt(tool: Any) -> Adapted:
    info, body = _info(tool), getattr(tool, "_func", tool)
    if getattr(tool, "_instance", None) is not None:
        body = types.MethodType(body, tool._instance)
    context, raw = asking_for(body, "livekit.agents", "RunContext"), getattr(info, "raw_schema", None)
    model = None if raw else loaded("function_arguments_to_pydantic_model", f"{_LLM}.utils")(tool)

    async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        text = json.dumps(args, default=str)
        run = _run_context(info.name, text, carried(injected, context, _userdata)) if context else None
        prepare = loaded("prepare_function_arguments", f"{_LLM}.utils")
        with refusing("ValueError", "ToolError", "TypeError"):
            positional, named = prepare(fnc=tool, json_arguments=text, call_ctx=run)
        return await settled(tool(*positional, **named))

    schema = raw.get("parameters") if raw else model_schema(model)
    return Adapted(info.name, body, schema, context, call, "raw_arguments" if raw else None)
