"""Calls pydantic-ai's tools, and runs its agents."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter, AgentOptions, Entrance, finish

from .inside_reflection import (
    CALL_ID,
    Turn,
    asking_for,
    attributes,
    awaited,
    comes_from,
    construct,
    descends,
    first_injected,
    loaded,
    named_parameters,
    payloads_of,
    refusing,
)


class PydanticAIAdapter(Adapter):
    def is_tool(self, kind: type) -> bool:
        return descends(kind, "pydantic_ai", "Tool")

    def parts(self, holder: Any) -> list[Any]:
        return attributes(holder, "pydantic_ai", "tools", "_function_tools", "_function_toolset", "toolsets", "wrapped")

    def wrap(self, function: Any) -> Any:
        if not asking_for(function, "pydantic_ai", "RunContext"):
            return None
        return loaded("Tool", "pydantic_ai")(function)

    def adapt(self, tool: Any) -> AdaptedTool:
        context = []
        if tool.takes_ctx:
            context = list(inspect.signature(tool.function).parameters)[:1]

        function_schema = getattr(tool, "function_schema", None)
        if function_schema:
            schema = function_schema.json_schema
            validator = function_schema.validator
            packed = function_schema.single_arg_name
        else:  # before 0.2.10, the tool held these itself
            schema = getattr(tool, "_base_parameters_json_schema", None) or tool._parameters_json_schema
            validator = tool._validator
            packed = tool._single_arg_name

        async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
            run = _run_context(tool.name, first_injected(injected, context))
            with refusing("ValidationError"):
                valid = validator.validate_json(json.dumps(args, default=str))
            if getattr(tool, "args_validator", None):
                await awaited(tool.args_validator(run, **valid))
            if function_schema:
                return await function_schema.call(valid, run)
            if packed:
                valid = {packed: valid}
            leading = [run] if context else []
            return await awaited(tool.function(*leading, **valid))

        payloads = payloads_of(tool.function, context, "pydantic_ai", "RunContext")
        return AdaptedTool(
            tool.name, tool.function, call, schema, context, payloads, payload_attribute="deps", packed=packed
        )

    def entrances(self) -> list[Entrance]:
        def read(manager: Any, call: Any, tool: Any, *_: Any, **__: Any) -> tuple[str, Any, Any]:
            registered = getattr(tool.toolset, "tools", {}).get(call.tool_name)
            return call.tool_name, call.args or {}, getattr(registered, "function", None)

        manager = loaded("ToolManager", "pydantic_ai.tool_manager", "pydantic_ai._tool_manager")
        return [Entrance(manager, "_validate_tool_args", read, ["ValidationError", "ModelRetry"])]

    def is_agent(self, kind: type) -> bool:
        return comes_from(kind, "pydantic_ai.agent.")

    def start(self, agent: Any, options: AgentOptions) -> Turn:
        deps_type = getattr(agent, "deps_type", None) or getattr(agent, "_deps_type", None)
        injected = options.inject(list(named_parameters(agent.run))[1:], payloads={"deps": deps_type})
        history: dict[str, Any] = {}

        def turn(message: str, args: dict[str, Any]) -> Any:
            result = finish(agent.run(message, **{**injected, **args, **history}))
            history["message_history"] = result.all_messages()
            if hasattr(result, "output"):
                return options.reply_in(result.output)
            return options.reply_in(result.data)

        return turn


def _run_context(tool_name: str, deps: Any) -> Any:
    if descends(type(deps), "pydantic_ai", "RunContext"):
        return deps
    usage_class = loaded("RunUsage", "pydantic_ai.usage") or loaded("Usage", "pydantic_ai.usage")
    return construct(
        loaded("RunContext", "pydantic_ai"),
        deps=deps,
        usage=usage_class() if usage_class else None,
        messages=[],
        tool_name=tool_name,
        tool_call_id=CALL_ID,
    )


adapter = PydanticAIAdapter()
