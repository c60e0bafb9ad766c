"""Reads a JSON Schema from a function's signature. It only guides the probes: orch checks no annotation itself."""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import enum
import inspect
import typing
from typing import Any

from .values import plain

_NAMED: dict[str, dict[str, Any]] = {
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "Decimal": {"type": "number"},
    "str": {"type": "string"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "UUID": {"type": "string", "format": "uuid"},
    "list": {"type": "array"},
    "dict": {"type": "object"},
    "NoneType": {"type": "null"},
}


def evaluated(annotation: Any, scope: dict[str, Any]) -> Any:
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        return annotation
    with contextlib.suppress(Exception):
        return eval(annotation, dict(scope))
    first, bar, _ = annotation.partition("|")  # `int | None` does not evaluate on Python 3.9
    return evaluated(first.strip(), scope) if bar else None


def hints_of(function: Any) -> dict[str, Any]:
    """The annotations of its parameters, each evaluated apart so that one that fails does not hide the rest."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    scope = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    return {one.name: evaluated(one.annotation, scope) for one in parameters if one.annotation is not one.empty}


def _of_annotation(annotation: Any, scope: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    annotation = evaluated(annotation, scope)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if depth > 5:
        return {}
    if origin is typing.Annotated:
        return _of_annotation(arguments[0], scope, depth)
    if origin is typing.Literal:
        return {"enum": plain(arguments)}
    if origin is typing.Union or getattr(origin, "__name__", "") == "UnionType":
        return {"anyOf": [_of_annotation(argument, scope, depth + 1) for argument in arguments]}
    if isinstance(origin, type) and issubclass(origin, collections.abc.Mapping):
        return {"type": "object"}
    if isinstance(origin, type) and issubclass(origin, collections.abc.Iterable):
        return {"type": "array", "items": _of_annotation(arguments[0], scope, depth + 1) if arguments else {}}
    if not isinstance(annotation, type):
        return {}
    if issubclass(annotation, enum.Enum):
        return {"enum": plain(list(annotation))}
    if hasattr(annotation, "model_json_schema"):
        with contextlib.suppress(Exception):
            return dict(annotation.model_json_schema())
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "__total__"):
        fields = {name: _of_annotation(kind, scope, depth + 1) for name, kind in annotation.__annotations__.items()}
        return {"type": "object", "properties": fields, "required": list(fields)}
    return dict(_NAMED.get(annotation.__name__, {}))


def schema_of(parameters: list[inspect.Parameter], scope: dict[str, Any]) -> dict[str, Any]:
    properties, required = {}, []
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        schema = _of_annotation(parameter.annotation, scope)
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        elif parameter.default is not None:
            schema = schema or _of_annotation(type(parameter.default), scope)
        properties[parameter.name] = schema
    return {"type": "object", "properties": properties, "required": required}
