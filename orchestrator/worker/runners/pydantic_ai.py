"""An `Agent` of pydantic-ai."""

from __future__ import annotations

from typing import Any

from .. import context, entries, replies
from . import Turn, options_for


def load(agent: Any, spec: dict[str, Any]) -> Turn:
    kind = getattr(agent, "deps_type", None) or getattr(agent, "_deps_type", None)
    injected = options_for(spec, context.parameter_names(agent.run)[1:], "deps", kind)
    history: dict[str, Any] = {}

    def turn(message: str, args: dict[str, Any]) -> Any:
        result = entries.wait(agent.run(message, **{**injected, **args, **history}))
        history["message_history"] = result.all_messages()
        return replies.chosen(result.output if hasattr(result, "output") else result.data, spec["reply"])

    return turn
