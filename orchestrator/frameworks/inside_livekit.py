"""Calls the tools of LiveKit Agents: `ai_callable` before 1.0, and `function_tool` since.

There is no room, so nothing is spoken.
"""

from __future__ import annotations

import json
import types
from collections.abc import Mapping
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter

from .inside_reflection import (
    CALL_ID,
    asking_for,
    attributes,
    awaited,
    construct,
    descends,
    do_nothing,
    first_injected,
    loaded,
    model_schema,
    payloads_of,
    refusing,
)

_AGENTS = "livekit.agents"
_LLM = "livekit.agents.llm"


class LiveKitAdapter(Adapter):
    def __init__(self) -> None:
        self._userdata: dict[str, Any] = {}

    def is_tool(self, kind: type) -> bool:
        return descends(kind, _AGENTS, "FunctionTool", "RawFunctionTool")

    def parts(self, holder: Any) -> list[Any]:
        return attributes(holder, _AGENTS, "tools", "function_tools", "ai_functions", "callable", "fnc_ctx")

    def adapt_marked(self, function: Any) -> AdaptedTool | None:
        """Older decorators only leave a mark on the function."""
        if hasattr(function, "__livekit_ai_metadata__"):
            return _adapt_ai_callable(function)
        if _info(function):
            return self.adapt(function)
        return None

    def adapt(self, tool: Any) -> AdaptedTool:
        info = _info(tool)
        body = getattr(tool, "_func", tool)
        if getattr(tool, "_instance", None) is not None:
            body = types.MethodType(body, tool._instance)
        context = asking_for(body, _AGENTS, "RunContext")

        async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
            text = json.dumps(args, default=str)
            run = None
            if context:
                run = _run_context(info.name, text, first_injected(injected, context, self._userdata))
            prepare = loaded("prepare_function_arguments", f"{_LLM}.utils")
            with refusing("ValueError", "ToolError", "TypeError"):
                positional, named = prepare(fnc=tool, json_arguments=text, call_ctx=run)
            return await awaited(tool(*positional, **named))

        raw_schema = getattr(info, "raw_schema", None)
        if raw_schema:
            schema = raw_schema.get("parameters")
            packed = "raw_arguments"
        else:
            schema = model_schema(loaded("function_arguments_to_pydantic_model", f"{_LLM}.utils")(tool))
            packed = None
        payloads = payloads_of(body, context, _AGENTS, "RunContext")
        return AdaptedTool(
            info.name, body, call, schema, context, payloads, payload_attribute="userdata", packed=packed
        )


def _adapt_ai_callable(function: Any) -> AdaptedTool:
    name = function.__livekit_ai_metadata__.name

    def call(args: dict[str, Any], _: Mapping[str, Any]) -> Any:
        functions = loaded("FunctionContext", _LLM)()
        functions._register_ai_function(function)
        validate = loaded("_create_ai_function_info", _LLM) or loaded("create_ai_function_info", f"{_LLM}._oai_api")
        if validate:
            with refusing("ValueError"):
                args = validate(functions, CALL_ID, name, json.dumps(args, default=str)).arguments
        return function(**args)

    return AdaptedTool(name, function, call)


def _info(tool: Any) -> Any:
    """Return what `function_tool` has recorded about a tool, or None."""
    for attribute in ("info", "__livekit_tool_info", "__livekit_raw_tool_info"):
        info = getattr(tool, attribute, None)
        if hasattr(info, "name"):
            return info
    return None


class _Speech:
    """Speech that is over as soon as it begins."""

    num_steps = 1
    allow_interruptions = True
    interrupted = False
    wait_for_playout = _wait_for_generation = do_nothing

    def __await__(self) -> Any:
        return do_nothing().__await__()


class _Session:
    """Stands in for a real session, which cannot speak until it has been started with models."""

    _global_run_state = None

    def __init__(self, userdata: Any) -> None:
        self.userdata = userdata

    def say(self, *_: Any, **__: Any) -> _Speech:
        return _Speech()

    generate_reply = say


def _run_context(tool_name: str, arguments: str, given: Any) -> Any:
    """`given` is the userdata, unless `inject` has made a whole session or context."""
    if descends(type(given), _AGENTS, "RunContext"):
        return given
    session = given
    if not isinstance(given, loaded("AgentSession", _AGENTS)):
        session = _Session(given)
    return construct(
        loaded("RunContext", _AGENTS),
        session=session,
        speech_handle=_Speech(),
        function_call=loaded("FunctionCall", _LLM)(call_id=CALL_ID, name=tool_name, arguments=arguments),
    )


adapter = LiveKitAdapter()
