"""Calls the tools of the OpenAI Agents SDK, which keep their functions in closures, and runs its agents."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter, AgentOptions, Entrance, Invalid, finish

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
    kept_by,
    loaded,
    model_schema,
    named_parameters,
    payloads_of,
    refusing,
)

_MOST_LAYERS = 4


class OpenAIAgentsAdapter(Adapter):
    def is_tool(self, kind: type) -> bool:
        return descends(kind, "agents", "FunctionTool") and _is_sdk_loaded()

    def parts(self, holder: Any) -> list[Any]:
        if not _is_sdk_loaded():
            return []
        if descends(type(holder), "agents", "Handoff"):  # it keeps its agent by a weak reference, or in a closure
            referred = [reference() for reference in attributes(holder, "agents", "_agent_ref")]
            return referred or [kept_by(holder.on_invoke_handoff).get("agent")]
        return attributes(holder, "agents", "tools", "handoffs")

    def wrap(self, function: Any) -> Any:
        if not _is_sdk_loaded() or not asking_for(function, "agents", "RunContextWrapper"):
            return None
        return loaded("function_tool", "agents.tool")(function, strict_mode=False)

    def adapt(self, tool: Any) -> AdaptedTool:
        schema = tool.params_json_schema
        model: Any = None
        packed = None
        invoke = _validating_layer(tool.on_invoke_tool)
        if invoke:
            kept = kept_by(invoke)
            body = kept["the_func"]
            context = []
            if kept["schema"].takes_context:
                context = list(kept["schema"].signature.parameters)[:1]
            # The strict schema lists parameters with defaults as required, which the validation does not.
            model = kept["schema"].params_pydantic_model
            schema = model_schema(model) or schema
        else:  # it was built by hand, around a function of the context and the JSON text
            invoke = body = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
            names = list(inspect.signature(body).parameters)
            context = names[:1]
            if len(names) > 1:
                packed = names[1]

        async def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
            text = json.dumps(args, default=str)
            wrapper = _context_wrapper(tool.name, text, first_injected(injected, context))
            try:
                with refusing("ModelBehaviorError"):
                    return await awaited(invoke(wrapper, text))
            except Invalid:
                if model:  # newer versions keep the reason to themselves, as it quotes the arguments
                    with refusing("ValidationError"):
                        model(**json.loads(text))
                raise

        payloads = payloads_of(body, context, "agents", "RunContextWrapper")
        return AdaptedTool(tool.name, body, call, schema, context, payloads, packed=packed)

    def entrances(self) -> list[Entrance]:
        def read(invoker: Any, ctx: Any, input: str) -> tuple[str, Any, Any]:
            return ctx.tool_name, input, kept_by(_validating_layer(invoker)).get("the_func")

        return [Entrance(loaded("_FailureHandlingFunctionToolInvoker", "agents.tool"), "__call__", read)]

    def is_agent(self, kind: type) -> bool:
        return comes_from(kind, "agents.agent.Agent") and _is_sdk_loaded()

    def start(self, agent: Any, options: AgentOptions) -> Turn:
        """After a handoff, the next message goes to the agent that took over."""
        sdk = import_module("agents")
        sdk.set_tracing_disabled(True)  # it would send the conversation to OpenAI
        run_options = list(named_parameters(sdk.Runner.run))[2:]
        injected = options.inject(run_options, payloads={"context": _payload_class(options.tools())})
        last_run: Any = None

        def turn(message: str, args: dict[str, Any]) -> Any:
            nonlocal last_run
            given = {**injected, **args}
            speaker = last_run.last_agent if last_run else agent
            request: Any = message
            if last_run and not given.get("session"):
                request = [*last_run.to_input_list(), {"role": "user", "content": message}]
            try:
                last_run = finish(sdk.Runner.run(speaker, request, **given))
            except sdk.InputGuardrailTripwireTriggered:  # this is how such an agent declines
                return ""
            return options.reply_in(last_run.final_output)

        return turn


def _is_sdk_loaded() -> bool:
    """Many repos have a package of their own that is called `agents`."""
    return loaded("function_tool", "agents.tool") is not None


def _validating_layer(invoker: Any, depth: int = 0) -> Any:
    """Return the layer that validates and calls. The one above it turns every exception into text for the model."""
    kept = kept_by(invoker)
    if "the_func" in kept:
        return invoker
    if depth >= _MOST_LAYERS:
        return None
    for name, inner in kept.items():
        if "invoke" in name:
            found = _validating_layer(inner, depth + 1)
            if found:
                return found
    return None


def _context_wrapper(tool_name: str, arguments: str, payload: Any) -> Any:
    kind = loaded("ToolContext", "agents.tool_context") or loaded("RunContextWrapper", "agents.run_context")
    if descends(type(payload), "agents", "RunContextWrapper"):
        payload = payload.context
    return construct(kind, context=payload, tool_name=tool_name, tool_call_id=CALL_ID, tool_arguments=arguments)


def _payload_class(tools: list[AdaptedTool]) -> type | None:
    """An agent does not say what class its context has, but its tools' annotations do."""
    for tool in tools:
        for kind in tool.payloads.values():
            if isinstance(kind, type):
                return kind
    return None


adapter = OpenAIAgentsAdapter()
