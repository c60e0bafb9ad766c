"""An agent of smolagents. Its memory is kept from the first turn on."""

from __future__ import annotations

from typing import Any

from .. import context, replies
from . import Turn


def load(agent: Any, spec: dict[str, Any]) -> Turn:
    injected = context.supply(spec["inject"], context.parameter_names(agent.run)[1:])

    def turn(message: str, args: dict[str, Any]) -> Any:
        return replies.chosen(agent.run(message, **{**injected, **args, "reset": False}), spec["reply"])

    return turn
