"""Frameworks' tool objects. An adapter never imports a framework that the repo has not imported.

Each has `is_tool(kind)`, `adapt(tool)` and `parts(holder)`. One whose framework takes plain functions also has
`wrap(function)`, which gives the framework's tool for a function whose signature asks for its context.
"""

from __future__ import annotations

import contextlib
import gc
import inspect
import sys
from collections.abc import Mapping
from typing import Any

from . import adk, crewai, langchain, livekit, mcp, openai_agents, pydantic_ai, smolagents, unclaimed
from .adapted import Adapted, Invalid

__all__ = ["Adapted", "Invalid", "adapt", "adapt_function", "held_by"]

_ALL: tuple[Any, ...] = (langchain, openai_agents, pydantic_ai, mcp, adk, crewai, smolagents, livekit)


def _active() -> list[Any]:
    return [adapter for adapter in _ALL if any(package in sys.modules for package in adapter.PACKAGES)]


def adapt(tool: Any) -> Adapted | None:
    """None for a plain function."""
    active = _active()
    for adapter in active:
        if adapter.is_tool(type(tool)):
            adapted: Adapted = adapter.adapt(tool)
            return adapted
    return livekit.adapt_marked(tool) if livekit in active else None


def _registered(function: Any, name: str) -> Adapted | None:
    """Many decorators hand the function back, and nothing on it leads to the tool that they made of it."""
    active, found = _active(), []
    objects = gc.get_objects() if active else []
    kinds = {id(type(one)): type(one) for one in objects}
    owners = {key: adapter for key, kind in kinds.items() for adapter in active if adapter.is_tool(kind)}
    for one in (one for one in objects if id(type(one)) in owners):
        with contextlib.suppress(Exception):  # some other tool, perhaps half built
            adapted = owners[id(type(one))].adapt(one)
            if function in (adapted.body, adapted.twin):
                found.append(adapted)
    return max(found, key=lambda adapted: adapted.name == name, default=None)


def adapt_function(function: Any, name: str) -> Adapted | None:
    """A plain function, as the framework that it is written for would call it; None if it shows no sign of one."""
    if not inspect.isroutine(function):
        return None
    wrapped = (adapter.wrap(function) for adapter in _active() if hasattr(adapter, "wrap"))
    return (
        _registered(function, name)
        or adapt(next((tool for tool in wrapped if tool is not None), None))
        or unclaimed.adapt(function)
    )


def held_by(holder: Any) -> list[Any]:
    """The tools of a framework's agent, toolset or server."""
    active, tools, seen, waiting = _active(), [], {id(holder): holder}, [holder]
    while waiting:
        one = waiting.pop(0)
        if inspect.isroutine(one) or any(adapter.is_tool(type(one)) for adapter in active):
            tools.append(one)
            continue
        if one is not holder and isinstance(one, (Mapping, list, tuple)):
            parts = list(one.values() if isinstance(one, Mapping) else one)
        else:
            parts = [part for adapter in active for part in adapter.parts(one)]
        waiting += [part for part in parts if id(part) not in seen]
        seen.update({id(part): part for part in parts})
    return tools
