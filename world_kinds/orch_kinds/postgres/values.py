"""Values to and from the server. Whatever a Python type would hold only in part stays the server's own text."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types import TypeInfo, datetime
from psycopg.types.array import register_array
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from orchestrator.plugin import Column, jsonable

from .cluster import Connection

PINNED = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
}
"""What decides how a row reads as text. An agent may set any of them for its own session."""

_AS_TEXT = ["uuid", "inet", "cidr", "interval", "time", "timetz"]
_AS_TEXT += [
    f"{kind}{shape}" for kind in ("int4", "int8", "num", "date", "ts", "tstz") for shape in ("range", "multirange")
]
_ARRAYS = """
    SELECT t.typname, t.oid, t.typarray, t.typbasetype FROM pg_type t
    WHERE t.oid >= 16384 AND t.typtype IN ('e', 'd') AND t.typarray <> 0
"""


def _or_text(loader: Any) -> Any:
    """Return a loader that falls back to text, for `infinity` and for years that Python cannot hold."""

    class OrText(loader):  # type: ignore[misc]
        def load(self, data: Buffer) -> Any:
            try:
                return super().load(data)
            except psycopg.DataError:
                return bytes(data).decode()

    return OrText


_DATES = {
    "date": _or_text(datetime.DateLoader),
    "timestamp": _or_text(datetime.TimestampLoader),
    "timestamptz": _or_text(datetime.TimestamptzLoader),
}


def _fraction(text: str) -> float | Decimal:
    """Return a JSON number as a float if that loses no digits, and otherwise as a Decimal."""
    number = float(text)
    exact = Decimal(text)
    return number if Decimal(repr(number)) == exact else exact


def _json(data: str | bytes) -> Any:
    return json.loads(data, parse_float=_fraction)


def adapt(connection: Connection, arrays: list[tuple[Any, ...]] | None = None) -> list[tuple[Any, ...]]:
    """Set how a connection reads values. Return the database's own array types, which can be passed for a clone."""
    register: Callable[[Any, Any], None] = connection.adapters.register_loader
    for name in _AS_TEXT:
        register(name, TextLoader)
    for name, loader in _DATES.items():
        register(name, loader)
    set_json_loads(_json, connection)
    arrays = connection.execute(_ARRAYS).fetchall() if arrays is None else arrays
    for name, oid, array_oid, base in arrays:
        register(oid, connection.adapters.get_loader(base, psycopg.pq.Format.TEXT) or TextLoader)
        register_array(TypeInfo(name, oid, array_oid), connection)
    return arrays


def sent(value: Any, column: Column | None = None) -> Any:
    """Return a value as a parameter: untyped text, which the server reads as whatever type it is meant for."""
    if value is None or isinstance(value, bytes):
        return value
    if column and column.type == "json" and not _is_json_text(value):
        return json.dumps(jsonable(value))
    if isinstance(value, list | tuple):
        return [sent(item) for item in value]
    if isinstance(value, dict):
        return json.dumps(jsonable(value))
    if column is None:
        return value
    if column.type == "integer" and isinstance(value, int | float) and float(value).is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_json_text(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    try:
        json.loads(value)
    except ValueError:
        return False
    return True
