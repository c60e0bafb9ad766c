"""Finds the words in what an agent gives. The core uses this too, for the answers of an agent's server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .entries import Unreachable

_FIELDS = (
    *("reply", "final_output", "response", "answer", "output", "content", "text", "delta", "token"),
    *("message", "result", "data", "choices", "messages"),
)
_ASIDES = ("tool", "function", "thinking", "reasoning", "status")


def field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def at(value: Any, path: str) -> Any:
    """What a path such as `choices.0.text` leads to, or None."""
    for part in path.split("."):
        if isinstance(value, list) or type(value) is tuple:
            index = int(part) if part.lstrip("-").isdigit() else len(value)
            value = value[index] if -len(value) <= index < len(value) else None
        else:
            value = field(value, part)
    return value


def is_aside(kind: Any) -> bool:
    """Whether an event or a block of this kind is about the work, and is not said to the user."""
    return isinstance(kind, str) and any(word in kind.lower() for word in _ASIDES)


def words(value: Any, depth: int = 0) -> str | None:
    """The text of a message, a result or an event; None if it has none."""
    if value is None or isinstance(value, str):
        return value
    if depth > 5 or any(is_aside(field(value, name)) for name in ("type", "event", "role")):
        return None
    if isinstance(value, (list, tuple)):
        parts = [text for text in (words(one, depth + 1) for one in value) if text is not None]
        return "".join(parts) if parts else None
    for name in _FIELDS:
        inner = field(value, name)
        inner = inner[-1:] if name == "messages" and isinstance(inner, list) else inner
        text = words(inner, depth + 1)
        if text is not None:
            return text
    return None


def joined(pieces: Iterable[str | None]) -> str:
    """The text of a stream, whose last event often says it all again."""
    said = [piece for piece in pieces if piece]
    return said[-1] if len(said) > 2 and "".join(said[:-1]) == said[-1] else "".join(said)


def chosen(answer: Any, path: str | None) -> Any:
    """The reply in an answer, or at the contract's `reply` within it: its text, or failing that all of it."""
    found = at(answer, path) if path else answer
    if found is None and path:
        keys = f", only {', '.join(map(str, answer))}" if isinstance(answer, Mapping) and answer else ""
        raise Unreachable(f"its answer has no {path}{keys}. Mend `reply` in orch.yaml")
    text = words(found)
    return found if text is None else text
