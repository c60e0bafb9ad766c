"""pydantic-ai's tools, and the agents and toolsets that hold them."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import Any

from .adapted import Adapted, asking_for, attributes, carried, construct, descends, loaded, refusing, settled

PACKAGES = ("pydantic_ai",)


def is_tool(kind: type) -> bool:
    return descends(kind, "pydantic_ai", "Tool")


def parts(holder: Any) -> list[Any]:
    return attributes(holder, "pydantic_ai", "tools", "_function_tools", "_function_toolset", "toolsets", "wrapped")


def wrap(function: Any) -> Any:
    return loaded("Tool", "pydantic_ai")(function) if asking_for(function, "pydantic_ai", "RunContext") else None


def _run_context(name: str, given: Any) -> Any:
    if descends(type(given), "pydantic_ai", "RunContext"):
        return given
    usage = loaded("RunUsage", "pydantic_ai.usage") or loaded("Usage", "pydantic_ai.usage")
    known = {"deps": given, "usage": usage and usage(), "messages": [], "tool_name": name, "tool_call_id": "orch"}
    return construct(loaded("RunContext", "pydantic_ai"), **known)


def adapt(tool: Any) -> Adapted:
    shape = getattr(tool, "function_schema", None)  # before 0.2.10, the tool held its parts itself
    context = tuple(inspect.signature(tool.function).parameters)[: bool(tool.takes_ctx)]

    async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        run = _run_context(tool.name, carried(injected, context))
        with refusing("ValidationError"):
            valid = (shape.validator if shape else tool._validator).validate_json(json.dumps(args, default=str))
        if getattr(tool, "args_validator", None):
            await settled(tool.args_validator(run, **valid))
        if shape:
            return await shape.call(valid, run)
        valid = {tool._single_arg_name: valid} if tool._single_arg_name else valid
        return await settled(tool.function(*[run][: len(context)], **valid))

    if not shape:
        schema = getattr(tool, "_base_parameters_json_schema", None) or tool._parameters_json_schema
        return Adapted(tool.name, tool.function, schema, context, call, tool._single_arg_name)
    return Adapted(tool.name, tool.function, shape.json_schema, context, call, shape.single_arg_name)
