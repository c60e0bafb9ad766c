"""All that the worker does with JSON Schema: it finds a tool's schema in a declaration, or writes it from a signature.

A schema only guides the probes and the model. orch checks no argument against one here.
"""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import enum
import inspect
import typing
from collections.abc import Iterator
from typing import Any

from . import entries
from .signatures import VARIADIC, evaluated
from .values import parsed_json, plain

_DEEPEST = 5
_BY_CLASS_NAME: dict[str, dict[str, Any]] = {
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


def argument_names(schema: dict[str, Any] | None) -> list[str]:
    return list((schema or {}).get("properties", ()))


def from_contract(tool_name: str, given: Any) -> dict[str, Any]:
    """Return the schema that a tool's `schema` key leads to.

    `given` is a JSON Schema, an OpenAI or Anthropic declaration, several of those, a model, or an entry to any of them.
    """
    value = given
    if isinstance(given, str):
        value = entries.find(given)
    if hasattr(value, "model_json_schema"):
        return dict(value.model_json_schema())
    if callable(value):
        value = entries.finish(value())
    value = parsed_json(plain(value))
    if isinstance(value, dict) and ("properties" in value or value.get("type") == "object"):
        return value
    declared = dict(_declarations(value))
    if tool_name in declared:
        return dict(declared[tool_name])
    if len(declared) != 1:
        raise entries.Unreachable(f"its schema is not in {given}, which has {', '.join(declared) or 'none'}")
    (only,) = declared.values()
    return dict(only)


def _declarations(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and the schema of each tool that is declared anywhere within a JSON value."""
    if isinstance(value, list):
        for item in value:
            yield from _declarations(item)
    elif isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value["name"], _declared_schema(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, dict) and "properties" in item:
                yield key, item
            else:
                yield from _declarations(item)


def _declared_schema(declaration: dict[str, Any]) -> Any:
    for key in ("parameters", "input_schema", "inputSchema"):
        if key in declaration:
            return declaration[key]
    return {"type": "object", "properties": {}}


def from_parameters(parameters: list[inspect.Parameter], scope: dict[str, Any]) -> dict[str, Any]:
    """Write the schema of these parameters, evaluating their annotations in `scope`."""
    properties = {}
    required = []
    for parameter in parameters:
        if parameter.kind in VARIADIC:
            continue
        schema = _from_annotation(parameter.annotation, scope)
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        elif parameter.default is not None and not schema:
            schema = _from_annotation(type(parameter.default), scope)
        properties[parameter.name] = schema
    whole: dict[str, Any] = {"type": "object", "properties": properties, "required": required}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        whole["additionalProperties"] = True
    return whole


def _from_annotation(annotation: Any, scope: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    if depth > _DEEPEST:
        return {}
    annotation = evaluated(annotation, scope)
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Annotated:
        return _from_annotation(arguments[0], scope, depth)
    if origin is typing.Literal:
        return {"enum": plain(arguments)}
    if origin is typing.Union or getattr(origin, "__name__", "") == "UnionType":
        return {"anyOf": [_from_annotation(argument, scope, depth + 1) for argument in arguments]}
    if isinstance(origin, type) and issubclass(origin, collections.abc.Mapping):
        return {"type": "object"}
    if isinstance(origin, type) and issubclass(origin, collections.abc.Iterable):
        items = _from_annotation(arguments[0], scope, depth + 1) if arguments else {}
        return {"type": "array", "items": items}
    if isinstance(annotation, type):
        return _from_class(annotation, scope, depth)
    return {}


def _from_class(kind: Any, scope: dict[str, Any], depth: int) -> dict[str, Any]:
    if issubclass(kind, enum.Enum):
        return {"enum": plain(list(kind))}
    if hasattr(kind, "model_json_schema"):
        with contextlib.suppress(Exception):
            return dict(kind.model_json_schema())
    is_typed_dict = hasattr(kind, "__total__")
    if is_typed_dict or dataclasses.is_dataclass(kind):
        fields = {name: _from_annotation(hint, scope, depth + 1) for name, hint in kind.__annotations__.items()}
        return {"type": "object", "properties": fields, "required": list(fields)}
    return dict(_BY_CLASS_NAME.get(kind.__name__, {}))
