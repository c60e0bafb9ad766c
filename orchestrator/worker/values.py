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
from typing import Any

MAX_DEPTH = 50
MAX_SIZE = 10_000_000  # characters, roughly
_OVER = f" of more than {MAX_SIZE:,} characters>"
_MARKERS = {"is_error", "isError", "error", "success", "ok"}  # of a result object, whose fields tell how it went


class _TooLarge(Exception):
    pass


def plain(value: object) -> Any:
    try:
        return _Converter().convert(value, ())
    except _TooLarge:
        return f"<a {type(value).__name__}{_OVER}"


def is_too_large(value: object) -> bool:
    """Whether this is the note that `plain` gives in place of a value."""
    return isinstance(value, str) and value.startswith("<a ") and value.endswith(_OVER)


def captured(function: Any) -> dict[str, Any]:
    """The variables in a function's closure, or the attributes of an object."""
    if not isinstance(function, types.FunctionType):
        return dict(getattr(function, "__dict__", {}))
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def parsed_json(value: Any) -> Any:
    """What JSON text holds; any other value as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


class _Converter:
    def __init__(self) -> None:
        self._size = 0

    def convert(self, value: Any, above: tuple[int, ...]) -> Any:
        self._size += len(value) if isinstance(value, (str, bytes)) else 4
        if self._size > MAX_SIZE:
            raise _TooLarge
        if value is None or type(value) in (bool, int, float, str, bytes):
            return value
        if id(value) in above or len(above) > MAX_DEPTH:
            return "…"
        above += (id(value),)
        try:
            simpler = _simplify(value)
        except Exception:
            return f"<{type(value).__name__}>"
        if type(simpler) is dict:
            return {str(self.convert(key, above)): self.convert(item, above) for key, item in simpler.items()}
        if type(simpler) is list:
            return [self.convert(item, above) for item in simpler]
        return self.convert(simpler, above)


def _simplify(value: Any) -> Any:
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
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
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
    if hasattr(value, "_sa_instance_state"):  # only what is loaded: reading more would run a query
        return {key: item for key, item in vars(value).items() if not key.startswith("_")}
    if not isinstance(value, BaseException) and _MARKERS & getattr(value, "__dict__", {}).keys():
        return {key: item for key, item in vars(value).items() if not key.startswith("_")}
    return "".join(str(value))  # the join makes a subclass of str a real one
