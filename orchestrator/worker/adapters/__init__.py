"""Frameworks' tool objects. An adapter never imports a framework that the repo has not imported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable


@dataclass
class Adapted:
    name: str
    """What the model calls it."""
    body: Any
    """The repo's function or bound method behind it."""
    schema: dict[str, Any] | None
    """Of the arguments that a model gives; None to read them from the signature."""
    context: tuple[str, ...]
    """The body's parameters that the framework supplies."""
    call: Callable[[dict[str, Any], Mapping[str, Any]], Any]
    """Given the arguments and what `inject` made for `context`. It may return an awaitable."""


class Invalid(TypeError):
    """The framework's validation turned the arguments down, which is a refusal."""


def adapt(tool: Any) -> Adapted | None:
    """None for a plain function."""
    return None


def held_by(holder: Any) -> list[Any]:
    """The tools of a framework's agent, toolset or server."""
    return []
