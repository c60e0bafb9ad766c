"""Makes the repo's own types out of JSON values, going by an annotation or by a value that is already there."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import datetime
import decimal
import enum
import typing
import uuid
from collections.abc import Mapping
from typing import Any

from .inside_objects import LISTS, assign, fields, is_list


def hints(owner: Any) -> dict[str, Any]:
    with contextlib.suppress(Exception):
        return typing.get_type_hints(owner)
    return {}


def arguments(hint: Any) -> tuple[Any, Any]:
    """Return what a collection's annotation says of its keys and of its items."""
    found = [None, None, *(argument for argument in typing.get_args(hint) if argument is not Ellipsis)]
    return found[-2], found[-1]


def made(value: Any, like: Any = None, hint: Any = None) -> Any:
    """Return a JSON value in the type of the existing value `like`, or else in the type that `hint` names."""
    origin = typing.get_origin(hint)
    if origin is typing.Union or getattr(origin, "__name__", "") == "UnionType":
        options = [option for option in typing.get_args(hint) if option is not type(None)]
        return made(value, like, options[0] if len(options) == 1 else None)
    kind = type(like) if like is not None else origin or hint
    if value is None or not isinstance(kind, type) or kind is Any or kind.__module__ == "collections.abc":
        return value
    if issubclass(kind, enum.Enum):
        return kind(value)
    if isinstance(value, dict):
        return _record(value, like, kind, hint)
    if isinstance(value, list) and issubclass(kind, LISTS):
        first = next(iter(like), None) if is_list(like) and not issubclass(kind, tuple) else None
        return kind([made(item, first, arguments(hint)[1]) for item in value])
    if isinstance(value, str) and issubclass(kind, (datetime.date, datetime.time)):
        return kind.fromisoformat(value.replace("Z", "+00:00"))
    return kind(str(value)) if issubclass(kind, (decimal.Decimal, uuid.UUID)) else value


def made_key(key: Any, like: Any, hint: Any = None) -> Any:
    kind = hint if like is None else type(like)
    with contextlib.suppress(ValueError, TypeError):
        if kind in (int, str):
            return kind(key)
    key = made(key, like, hint)
    return tuple(key) if isinstance(key, list) else key


def _record(values: dict[str, Any], like: Any, kind: type, hint: Any) -> Any:
    known = fields(like) or {}
    if issubclass(kind, Mapping):
        key_hint, item_hint = arguments(hint)
        keys = {type(key) for key in known}
        result = copy.copy(like) if isinstance(like, dict) else {}
        result.clear()
        for name, value in values.items():
            key = made_key(name, next(iter(known)) if len(keys) == 1 else None, key_hint)
            result[key] = made(value, known.get(key), item_hint)
        return result
    declared = getattr(kind, "model_fields", None) or getattr(kind, "__fields__", None)
    if declared:  # pydantic converts by itself
        aliases = {name: getattr(field, "alias", None) or name for name, field in declared.items()}
        return kind(**{aliases.get(name, name): value for name, value in values.items()})
    annotations = hints(kind)
    record: Any
    parts = {name: made(value, known.get(name), annotations.get(name)) for name, value in values.items()}
    if dataclasses.is_dataclass(kind):
        not_in_init = [field.name for field in dataclasses.fields(kind) if not field.init]
        set_afterwards = {name: parts.pop(name) for name in not_in_init if name in parts}
        record = kind(**parts)
        parts = set_afterwards
    elif hasattr(kind, "_fields"):
        return kind(**parts)
    elif known or kind.__module__ != "builtins":
        record = kind.__new__(kind)
    else:
        return values
    for name, part in parts.items():
        assign(record, name, part)
    return record


def with_fields(record: Any, values: dict[str, Any]) -> Any:
    """Set fields on a record. It stays the same object where it can, so that what refers to it sees the change."""
    known, annotations = fields(record) or {}, hints(type(record))
    names = {str(name): name for name in known}
    is_closed = dataclasses.is_dataclass(record) or hasattr(type(record), "model_fields")
    if is_closed and values.keys() - names.keys():
        raise ValueError(f"{type(record).__name__} has no field {min(values.keys() - names.keys())}")
    parts = {names.get(name, name): value for name, value in values.items()}
    parts = {name: made(value, known.get(name), annotations.get(name)) for name, value in parts.items()}
    if isinstance(record, tuple):
        return record._replace(**parts)  # type: ignore[attr-defined]
    for name, part in parts.items():
        assign(record, name, part)
    return record
