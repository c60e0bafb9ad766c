"""Reads the parameters and annotations of the repo's functions and classes."""

from __future__ import annotations

import contextlib
import inspect
import typing
from typing import Any

VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some built-in callables have no signature
        return []


def named_parameters(function: Any) -> list[inspect.Parameter]:
    """Return a function's parameters, without `*args` and `**kwargs`."""
    return [parameter for parameter in _parameters(function) if parameter.kind not in VARIADIC]


def parameter_names(function: Any) -> list[str]:
    return [parameter.name for parameter in named_parameters(function)]


def takes_any_keyword(function: Any) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(function))


def evaluated(annotation: Any, scope: dict[str, Any]) -> Any:
    """Return what an annotation stands for if it is written as text, or None if that cannot be evaluated."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        return annotation
    with contextlib.suppress(Exception):
        return eval(annotation, dict(scope))
    first, bar, _ = annotation.partition("|")
    if bar:  # `int | None` does not evaluate on Python 3.9
        return evaluated(first.strip(), scope)
    return None


def annotations_of(function: Any) -> dict[str, Any]:
    """Return the annotations of a function's parameters. One that cannot be evaluated is None, and hides no other."""
    annotated = [parameter for parameter in _parameters(function) if parameter.annotation is not parameter.empty]
    if not annotated:
        return {}
    scope = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    return {parameter.name: evaluated(parameter.annotation, scope) for parameter in annotated}


def is_pydantic_model(kind: type) -> bool:
    """Return whether a class is a model of pydantic 1 or 2, without importing pydantic."""
    return any(base.__name__ == "BaseModel" and f"{base.__module__}.".startswith("pydantic.") for base in kind.__mro__)
