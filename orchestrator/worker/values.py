"""Turns whatever a tool takes or returns into JSON values, without consuming or changing it."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import json
import types
from collections.abc import Mapping
from typing import Any, Callable

MAX_DEPTH = 50
MAX_SIZE = 10_000_000  # characters, roughly
_QUICK_SIZE = 10_000  # less than this takes a few milliseconds to convert and send
_TOO_LARGE = f" of more than {MAX_SIZE:,} characters>"
_OUTCOME_FIELDS = {"is_error", "isError", "error", "success", "ok"}  # they mark an object as a result


class _TooLarge(Exception):
    pass


def plain(value: object, when_slow: Callable[[], object] | None = None) -> Any:
    """Return the value as JSON values and bytes, or a short note in place of one that is too large.

    `when_slow` is called once, as soon as the value turns out to be large.
    """
    try:
        return _Converter(when_slow).convert(value, ())
    except _TooLarge:
        return f"<a {type(value).__name__}{_TOO_LARGE}"


def is_too_large(value: object) -> bool:
    """Return whether this is the note that `plain` gives in place of a value."""
    return isinstance(value, str) and value.startswith("<a ") and value.endswith(_TOO_LARGE)


def captured(function: Any) -> dict[str, Any]:
    """Return the variables in a function's closure, or the attributes of an object."""
    if not isinstance(function, types.FunctionType):
        return dict(getattr(function, "__dict__", {}))
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def parsed_json(value: Any) -> Any:
    """Return what JSON text holds, and any other value as it is."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except ValueError:
        return value


class _Converter:
    def __init__(self, when_slow: Callable[[], object] | None) -> None:
        self._size = 0
        self._when_slow = when_slow

    def convert(self, value: Any, ancestors: tuple[int, ...]) -> Any:
        """`ancestors` has the ids of the containers that the value is in."""
        self._size += len(value) if isinstance(value, (str, bytes)) else 4
        if self._when_slow and self._size > _QUICK_SIZE:
            self._when_slow()
            self._when_slow = None
        if self._size > MAX_SIZE:
            raise _TooLarge
        if value is None or type(value) in (bool, int, float, str, bytes):
            return value
        if id(value) in ancestors or len(ancestors) > MAX_DEPTH:
            return "…"
        ancestors += (id(value),)
        try:
            simpler = _simplify(value)
        except Exception:
            return f"<{type(value).__name__}>"
        if type(simpler) is dict:
            return {str(self.convert(key, ancestors)): self.convert(item, ancestors) for key, item in simpler.items()}
        if type(simpler) is list:
            return [self.convert(item, ancestors) for item in simpler]
        return self.convert(simpler, ancestors)


def _simplify(value: Any) -> Any:
    """Take a value one step towards JSON. What it contains is left as it is."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(kind, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        is_whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_whole else float(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "__fields__") and hasattr(kind, "dict"):
        return value.dict()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # such as sqlite3.Row
        return {key: value[key] for key in value.keys()}  # noqa: SIM118
    if hasattr(value, "_sa_instance_state"):  # of a SQLAlchemy row, only what is loaded: more would run a query
        return _public_attributes(value)
    if not isinstance(value, BaseException) and _OUTCOME_FIELDS & getattr(value, "__dict__", {}).keys():
        return _public_attributes(value)
    return "".join(str(value))  # the join makes a subclass of str a real one


def _public_attributes(value: Any) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if not name.startswith("_")}
