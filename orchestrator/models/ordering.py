"""Puts in one order what a request may have in any: its tools, and the keys of JSON that stands in its texts."""

import ast
import json
from collections.abc import Collection
from typing import Any

from orchestrator.formats.embedded_json import embedded_objects

from .exchange import Json

_LONGEST_PYTHON_LITERAL = 200_000


def with_sorted_lists(body: Json, names: Collection[str]) -> Json:
    """Return a request's body with the lists of these names sorted, and those of the same names inside them."""

    def sort(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: sort(item, key) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = [sort(item) for item in value]
        if name in names:
            items.sort(key=lambda item: (_name_of(item), json.dumps(item, sort_keys=True)))
        return items

    return {**body, **{name: sort(body[name], name) for name in names if name in body}}


def _name_of(tool: Any) -> str:
    """Tools are sorted by name first, so that an edited one is still compared with its earlier self."""
    if not isinstance(tool, dict):
        return ""
    if "name" in tool:
        return str(tool["name"])
    return "".join(_name_of(part) for part in tool.values())


def with_sorted_keys(text: str) -> str:
    """Return a text with each JSON object in it written in one way. A text that is Python's `repr` of some counts."""
    literal = _python_literal(text)
    if literal is not None:
        return repr(_sorted(literal))
    parts = []
    position = 0
    for start, end, value in embedded_objects(text):
        parts += [text[position:start], json.dumps(_sorted(value), ensure_ascii=False)]
        position = end
    return "".join([*parts, text[position:]])


def _python_literal(text: str) -> Any:
    """Frameworks pass on a tool's dictionary as `str` gives it."""
    if not text.startswith(("{'", "[{'")) or len(text) > _LONGEST_PYTHON_LITERAL:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    if isinstance(value, str):
        return with_sorted_keys(value)
    return value
