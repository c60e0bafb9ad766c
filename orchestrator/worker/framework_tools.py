"""Asks the frameworks' adapters which objects are their tools, and which tools an agent, toolset or server holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import inspect
from collections import deque
from collections.abc import Mapping
from typing import Any

from . import conversion, entries, frameworks
from .api import AdaptedTool
from .frameworks import Framework
from .signatures import evaluated


def adapt(candidate: Any) -> AdaptedTool | None:
    """Describe a framework's tool. Return None for anything else, such as a plain function."""
    in_use = frameworks.in_use()
    owner = _owner_of(type(candidate), in_use)
    if owner:
        return _adapt_with(owner, owner.adapter.adapt, candidate)
    if inspect.isroutine(candidate):
        for framework in in_use:
            adapted = _adapt_with(framework, framework.adapter.adapt_marked, candidate)
            if adapted:
                return adapted
    return None


def adapt_function(function: Any, name: str) -> AdaptedTool | None:
    """Describe a plain function as the framework that it is written for would call it, if it shows any sign of one."""
    adapted = _registered(function, name) or _wrapped(function)
    if adapted:
        return adapted
    frameworks.raise_fault_behind(function)
    return conversion.adapt(function)


def held_by(holder: Any) -> list[Any]:
    """Return the tools of a framework's agent, toolset or server, the nearest first."""
    in_use = frameworks.in_use()
    tools = []
    seen = {id(holder): holder}  # it keeps each object alive, so that no id is used again
    waiting = deque([holder])
    while waiting:
        current = waiting.popleft()
        if inspect.isroutine(current) or _owner_of(type(current), in_use):
            tools.append(current)
            continue
        if current is not holder and isinstance(current, Mapping):
            parts = list(current.values())
        elif current is not holder and isinstance(current, (list, tuple)):
            parts = list(current)
        else:
            parts = _parts_of(current, in_use)
        waiting.extend(part for part in parts if id(part) not in seen)
        seen.update({id(part): part for part in parts})
    return tools


def _owner_of(kind: type, in_use: list[Framework]) -> Framework | None:
    for framework in in_use:
        if framework.ask(framework.adapter.is_tool, kind):
            return framework
    return None


def _parts_of(holder: Any, in_use: list[Framework]) -> list[Any]:
    parts: list[Any] = []
    for framework in in_use:
        parts += framework.ask(functools.partial(_listed_parts, framework), holder) or []
    return parts


def _listed_parts(framework: Framework, holder: Any) -> list[Any]:
    """An adapter may give a generator, which fails only as it is read."""
    return list(framework.adapter.parts(holder))


def _adapt_with(framework: Framework, method: Any, candidate: Any) -> AdaptedTool | None:
    def describe(candidate: Any) -> AdaptedTool | None:
        adapted = method(candidate)
        if adapted is None:
            return None
        if not isinstance(adapted, AdaptedTool):
            raise TypeError(f"{method.__name__} returned a {type(adapted).__name__}, not an AdaptedTool")
        return _completed(adapted, framework)

    return framework.ask(describe, candidate)


def _completed(adapted: AdaptedTool, framework: Framework) -> AdaptedTool:
    """Evaluate the payloads that are forward references, and have the tool's functions name the adapter's faults."""

    def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        with framework.naming_faults():
            return entries.finish(adapted.call(args, injected))

    def defaults(injected: Mapping[str, Any]) -> dict[str, Any]:
        if adapted.defaults is None:
            return {}
        with framework.naming_faults():
            return adapted.defaults(injected)

    scope = getattr(inspect.unwrap(adapted.body), "__globals__", {})
    payloads = {name: evaluated(kind, scope) for name, kind in adapted.payloads.items()}
    return dataclasses.replace(adapted, call=call, defaults=defaults, payloads=payloads)


def _registered(function: Any, name: str) -> AdaptedTool | None:
    """Find the tool that a decorator made of this function, preferring one with this name.

    Many decorators hand the function back, and nothing on it leads to the tool. So look through every object.
    """
    in_use = frameworks.in_use()
    if not in_use:
        return None
    objects = gc.get_objects()
    kinds = {id(type(found)): type(found) for found in objects}  # by id, as a class need not be hashable
    owners = {key: _owner_of(kind, in_use) for key, kind in kinds.items()}
    matches = []
    for found in objects:
        owner = owners[id(type(found))]
        if owner is None:
            continue
        with contextlib.suppress(Exception):  # it is some other tool, perhaps half built
            adapted = owner.adapter.adapt(found)
            if function in (adapted.body, adapted.async_body):
                matches.append(_completed(adapted, owner))
    return max(matches, key=lambda match: match.name == name, default=None)


def _wrapped(function: Any) -> AdaptedTool | None:
    for framework in frameworks.in_use():
        tool = framework.ask(framework.adapter.wrap, function)
        if tool is not None:
            return adapt(tool)
    return None
