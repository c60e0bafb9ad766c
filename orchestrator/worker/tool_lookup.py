"""Finds a tool by name in whatever the repo keeps its tools in."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from . import entries, framework_tools, frameworks
from .replies import field

_FUNCTION_FIELDS = ("function", "func", "fn", "handler", "callable", "implementation")
_ACTING_METHODS = ("invoke", "run", "execute", "call", "handle", "_run")
_DEEPEST = 4


def find(holder: Any, name: str, source: str) -> Any:
    """Return the tool of this name in `holder`, which the contract's `source` has made."""
    tools: dict[str, Any] = {}
    for tool_name, tool in _named_tools(holder):
        tools.setdefault(tool_name, tool)
    if name in tools:
        return tools[name]

    attribute = getattr(holder, name, None)
    if attribute is not None and (callable(attribute) or framework_tools.adapt(attribute)):
        return attribute
    method = _method_declared_as(holder, name)
    if method is not None:
        return method

    frameworks.raise_any_fault()
    message = f"what {source} gives has no tool {name}"
    nearest = difflib.get_close_matches(name, [*tools, *dir(holder)], 1)
    if nearest:
        message += f"; did you mean {nearest[0]}?"
    elif tools:
        message += f"; it has {', '.join(tools)}"
    raise entries.Unreachable(message)


def _method_declared_as(holder: Any, name: str) -> Any:
    """Return the method that a framework's decorator has given this name, or else None."""
    for attribute in dir(type(holder)):
        if attribute.startswith("_") or isinstance(inspect.getattr_static(holder, attribute), property):
            continue
        method = getattr(holder, attribute, None)
        adapted = framework_tools.adapt(method)
        if adapted and adapted.name == name:
            return method
    return None


def _named_tools(holder: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each tool within `holder`, under each name that it goes by."""
    adapted = framework_tools.adapt(holder)
    if adapted:
        yield adapted.name, holder
        return
    if inspect.isroutine(holder):
        yield holder.__name__, holder
        return
    if depth >= _DEEPEST:
        return

    name = field(holder, "name")
    if isinstance(name, str) and _body_of(holder):
        yield name, _body_of(holder)
    if isinstance(holder, Mapping):
        for key, item in holder.items():
            if framework_tools.adapt(item):
                yield key, item
            elif _body_of(item):
                yield key, _body_of(item)
    for item in _contents(holder):
        if item is not None and not isinstance(item, (str, int, float)):
            yield from _named_tools(item, depth + 1)


def _contents(holder: Any) -> list[Any]:
    if isinstance(holder, Mapping):
        return list(holder.values())
    if isinstance(holder, (list, tuple, set)):
        return list(holder)
    return [*framework_tools.held_by(holder), getattr(holder, "tools", None)]


def _body_of(record: Any) -> Any:
    """Return the function of a tool of the repo's own making: a record that holds one, or an object that acts."""
    if frameworks.fault_behind(record):  # it would be called without its framework
        return None
    if callable(record) and not inspect.isclass(record):
        return record
    for name in (*_FUNCTION_FIELDS, *_ACTING_METHODS):
        candidate = field(record, name)
        if callable(candidate):
            return candidate
    return None
