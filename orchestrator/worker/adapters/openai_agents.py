"""The OpenAI Agents SDK, whose tools keep the function in closures."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import Any

from ..values import captured
from .adapted import (
    Adapted,
    Invalid,
    asking_for,
    attributes,
    carried,
    construct,
    descends,
    loaded,
    model_schema,
    refusing,
    settled,
)

PACKAGES = ("agents.tool",)


def is_tool(kind: type) -> bool:
    return descends(kind, "agents", "FunctionTool")


def parts(holder: Any) -> list[Any]:
    if descends(type(holder), "agents", "Handoff"):  # it keeps its agent by a weak reference, or in a closure
        referred = [reference() for reference in attributes(holder, "agents", "_agent_ref")]
        return referred or [captured(holder.on_invoke_handoff).get("agent")]
    return attributes(holder, "agents", "tools", "handoffs")


def wrap(function: Any) -> Any:
    if not asking_for(function, "agents", "RunContextWrapper"):
        return None
    return loaded("function_tool", "agents.tool")(function, strict_mode=False)


def _validating(invoker: Any, depth: int = 0) -> Any:
    """The layer that validates and calls, below the one that turns every exception into text for the model."""
    held = captured(invoker)
    if "the_func" in held:
        return invoker
    inner = (_validating(one, depth + 1) for name, one in held.items() if depth < 4 and "invoke" in name)
    return next(filter(None, inner), None)


def _wrapper(name: str, text: str, given: Any) -> Any:
    kind = loaded("ToolContext", "agents.tool_context") or loaded("RunContextWrapper", "agents.run_context")
    inner = given.context if descends(type(given), "agents", "RunContextWrapper") else given
    return construct(kind, context=inner, tool_name=name, tool_call_id="orch", tool_arguments=text)


def adapt(tool: Any) -> Adapted:
    invoke, schema, packed = _validating(tool.on_invoke_tool), tool.params_json_schema, None
    model: Any = None
    if invoke:
        held = captured(invoke)
        body, context = held["the_func"], tuple(held["schema"].signature.parameters)[: held["schema"].takes_context]
        # The strict schema lists parameters with defaults as required, which the validation does not.
        model = held["schema"].params_pydantic_model
        schema = model_schema(model) or schema
    else:  # built by hand, around a function of the context and the JSON text
        invoke = body = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
        names = tuple(inspect.signature(body).parameters)
        context, packed = names[:1], next(iter(names[1:]), None)

    async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        text = json.dumps(args, default=str)
        wrapper = _wrapper(tool.name, text, carried(injected, context))
        try:
            with refusing("ModelBehaviorError"):
                return await settled(invoke(wrapper, text))
        except Invalid:
            if model:  # newer versions keep the reason to themselves, as it quotes the arguments
                with refusing("ValidationError"):
                    model(**json.loads(text))
            raise

    return Adapted(tool.name, body, schema, context, call, packed)
