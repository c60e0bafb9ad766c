"""An `Agent` of the OpenAI Agents SDK. After a handoff, the next message goes to the agent that took over."""

from __future__ import annotations

import importlib
from typing import Any

from .. import adapters, context, entries, replies
from ..adapters import payloads
from . import Turn, options_for


def load(agent: Any, spec: dict[str, Any]) -> Turn:
    sdk = importlib.import_module("agents")
    sdk.set_tracing_disabled(True)  # it would send the conversation to OpenAI
    tools = filter(None, map(adapters.adapt, adapters.held_by(agent)))
    kind = next((kind for tool in tools for kind in payloads.kinds_of(tool).values() if isinstance(kind, type)), None)
    injected = options_for(spec, context.parameter_names(sdk.Runner.run)[2:], "context", kind)
    last: Any = None

    def turn(message: str, args: dict[str, Any]) -> Any:
        nonlocal last
        options = {**injected, **args}
        request: Any = message
        if last and not options.get("session"):
            request = [*last.to_input_list(), {"role": "user", "content": message}]
        try:
            last = entries.wait(sdk.Runner.run(last.last_agent if last else agent, request, **options))
        except sdk.InputGuardrailTripwireTriggered:  # this is how such an agent declines
            return ""
        return replies.chosen(last.final_output, spec["reply"])

    return turn
