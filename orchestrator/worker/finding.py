"""Finds a tool, or its schema, by name in whatever the repo keeps them in."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from . import adapters, entries
from .values import parsed_json, plain

_BODIES = ("invoke", "run", "execute", "call", "handle", "_run")
_HELD = ("function", "func", "fn", "handler", "callable", "implementation")


def _body_of(record: Any) -> Any:
    """A tool of the repo's own making: a record with a function in it, or an object with a method that acts."""
    if callable(record) and not inspect.isclass(record):
        return record
    get = record.get if isinstance(record, Mapping) else lambda name: getattr(record, name, None)
    return next(filter(callable, map(get, (*_HELD, *_BODIES))), None)


def _named(holder: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    adapted = adapters.adapt(holder)
    if adapted:
        yield adapted.name, holder
    elif inspect.isroutine(holder):
        yield holder.__name__, holder
    elif depth < 4:
        name = holder.get("name") if isinstance(holder, Mapping) else getattr(holder, "name", None)
        if isinstance(name, str) and _body_of(holder):
            yield name, _body_of(holder)
        for key, item in holder.items() if isinstance(holder, Mapping) else ():
            if adapters.adapt(item) or _body_of(item):
                yield key, item if adapters.adapt(item) else _body_of(item)
        inner = list(holder.values()) if isinstance(holder, Mapping) else holder
        inner = (
            inner
            if isinstance(inner, (list, tuple, set))
            else [*adapters.held_by(holder), getattr(holder, "tools", None)]
        )
        for item in (item for item in inner if item is not None and not isinstance(item, (str, int, float))):
            yield from _named(item, depth + 1)


def tool_in(holder: Any, name: str, source: str) -> Any:
    known = dict(reversed(list(_named(holder))))
    if name in known:
        return known[name]
    attribute = getattr(holder, name, None)
    if attribute is not None and (callable(attribute) or adapters.adapt(attribute)):
        return attribute
    for other in (other for other in dir(type(holder)) if not other.startswith("_")):
        is_method = not isinstance(inspect.getattr_static(holder, other), property)
        adapted = adapters.adapt(getattr(holder, other, None)) if is_method else None
        if adapted and adapted.name == name:
            return getattr(holder, other)
    nearest = difflib.get_close_matches(name, [*known, *dir(holder)], 1)
    hint = f"; did you mean {nearest[0]}?" if nearest else f"; it has {', '.join(known)}" if known else ""
    raise entries.Unreachable(f"what {source} gives has no tool {name}{hint}")


def _declarations(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _declarations(item)
    elif isinstance(value, dict) and isinstance(value.get("name"), str):
        schemas = (value[key] for key in ("parameters", "input_schema", "inputSchema") if key in value)
        yield value["name"], next(schemas, {"type": "object", "properties": {}})
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from [(key, item)] if isinstance(item, dict) and "properties" in item else _declarations(item)


def schema_for(name: str, given: Any) -> dict[str, Any]:
    """`given` is a JSON Schema, an OpenAI or Anthropic declaration, several of those, a model, or an entry to one."""
    value = entries.find(given) if isinstance(given, str) else given
    if hasattr(value, "model_json_schema"):
        return dict(value.model_json_schema())
    value = parsed_json(plain(entries.finish(value()) if callable(value) else value))
    if isinstance(value, dict) and ("properties" in value or value.get("type") == "object"):
        return value
    declared = dict(_declarations(value))
    if name not in declared and len(declared) != 1:
        raise entries.Unreachable(f"its schema is not in {given}, which has {', '.join(declared) or 'none'}")
    return dict(declared.get(name) or next(iter(declared.values())))
