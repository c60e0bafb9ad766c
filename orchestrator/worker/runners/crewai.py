"""A `Crew`, a `Flow` or an `Agent` of CrewAI. Only an agent takes a history; the others start afresh each turn."""

from __future__ import annotations

from typing import Any

from .. import context, entries, replies
from . import Turn, message_field


def load(agent: Any, spec: dict[str, Any]) -> Turn:
    names = sorted(agent.fetch_inputs()) if hasattr(agent, "fetch_inputs") else []
    injected = context.supply(spec["inject"], names)
    history: list[dict[str, str]] = []

    def turn(message: str, args: dict[str, Any]) -> Any:
        given = {**injected, **args}
        history.append({"role": "user", "content": message})
        if hasattr(agent, "backstory"):
            result = agent.kickoff([dict(one) for one in history], **given)
        else:
            key = message_field(spec, [name for name in names if name not in given])
            result = agent.kickoff(inputs={**given, key: message})
        result = entries.finish(result)
        reply = replies.chosen(result if spec["reply"] else getattr(result, "raw", result), spec["reply"])
        history.append({"role": "assistant", "content": str(reply)})
        return reply

    return turn
