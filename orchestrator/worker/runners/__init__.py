"""Agents: a function of the message, or a framework's agent object."""

from __future__ import annotations

from typing import Any, Callable

from .. import context, entries

Turn = Callable[[str, "dict[str, Any]"], Any]
"""Given the message and the agent's `args`, gives the reply."""


def load(spec: dict[str, Any]) -> Turn:
    inject = spec["inject"]
    agent = context.made_by(spec["from"], inject) if spec.get("from") else entries.find(spec["entry"])
    if not callable(agent):
        raise entries.Unreachable(f"{spec.get('from') or spec['entry']} is not a function of the message")
    injected = context.supply(inject, context.parameter_names(agent)[1:], rest=context.takes_any(agent))
    return lambda message, args: entries.finish(agent(message, **injected, **args))
