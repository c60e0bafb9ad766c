"""Finds the words in what an agent gives. The core uses this too, for the answers of an agent's server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .entries import Unreachable

_FIELDS = (
    *("reply", "final_output", "response", "answer", "output", "content", "text", "delta", "token"),
    *("message", "result", "data", "choices", "messages"),
)
_ASIDES = ("tool", "function", "thinking", "reasoning", "status")
_DEEPEST = 5


def field(value: Any, name: str) -> Any:
    """Return a mapping's item or an object's attribute, or None if it has none of this name."""
    if isinstance(value, Mapping):
        return value.get(name)
    return getattr(value, name, None)


def at(value: Any, path: str) -> Any:
    """Return what a path such as `choices.0.text` leads to, or None."""
    for part in path.split("."):
        is_sequence = isinstance(value, list) or type(value) is tuple  # a named tuple is read by its names
        value = _item(value, part) if is_sequence else field(value, part)
    return value


def _item(items: Sequence[Any], index: str) -> Any:
    if index.lstrip("-").isdigit() and -len(items) <= int(index) < len(items):
        return items[int(index)]
    return None


def is_aside(kind: Any) -> bool:
    """Return whether an event or a block of this kind is about the work, and is not said to the user."""
    return isinstance(kind, str) and any(word in kind.lower() for word in _ASIDES)


def words(value: Any, depth: int = 0) -> str | None:
    """Return the text of a message, a result or an event, or None if it has none."""
    if value is None or isinstance(value, str):
        return value
    if depth > _DEEPEST or any(is_aside(field(value, name)) for name in ("type", "event", "role")):
        return None
    if isinstance(value, (list, tuple)):
        texts = [words(item, depth + 1) for item in value]
        found = [text for text in texts if text is not None]
        return "".join(found) if found else None
    for name in _FIELDS:
        inner = field(value, name)
        if name == "messages" and isinstance(inner, list):
            inner = inner[-1:]
        text = words(inner, depth + 1)
        if text is not None:
            return text
    return None


def joined(pieces: Iterable[str | None]) -> str:
    """Return the text of a stream, whose last event often says it all again."""
    said = [piece for piece in pieces if piece]
    if len(said) > 2 and "".join(said[:-1]) == said[-1]:
        return said[-1]
    return "".join(said)


def chosen(answer: Any, path: str | None) -> Any:
    """Return the reply in an answer, or at the contract's `reply` within it: its text, or failing that all of it."""
    reply = answer
    if path:
        reply = at(answer, path)
        if reply is None:
            raise Unreachable(f"its answer has no {path}{_other_keys(answer)}. Mend `reply` in orch.yaml")
    text = words(reply)
    if text is None:
        return reply
    return text


def _other_keys(answer: Any) -> str:
    if isinstance(answer, Mapping) and answer:
        return f", only {', '.join(map(str, answer))}"
    return ""
