"""Names and values on their way to and from the server."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from pymysql.constants import FIELD_TYPE
from pymysql.converters import conversions, escape_string

from orchestrator.plugin import Column, Params, WorldUsageError, jsonable, sql_tokens

READING: dict[Any, Any] = {
    **conversions,
    FIELD_TYPE.TIME: str,
    FIELD_TYPE.BIT: lambda bits: int.from_bytes(bits if isinstance(bits, bytes) else bits.encode()),
}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def literal(value: Any, column: Column | None = None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    kind = column.type if column else None
    if isinstance(value, Mapping | list | tuple) or (kind == "json" and not _is_json_text(value)):
        value = json.dumps(jsonable(value), ensure_ascii=False)
    elif isinstance(value, bool):
        return str(value).upper()
    elif isinstance(value, int | float | Decimal) and math.isfinite(value) and kind != "text":
        return str(value)
    elif kind == "timestamp" or isinstance(value, datetime):
        value = _without_zone(value)
    return f"'{escape_string(str(value))}'"


def _without_zone(value: Any) -> Any:
    try:
        instant = datetime.fromisoformat(str(value))
    except ValueError:
        return value
    return instant.astimezone(UTC).replace(tzinfo=None) if instant.tzinfo else instant


def _is_json_text(value: Any) -> bool:
    try:
        json.loads(value)
    except (ValueError, TypeError):
        return False
    return True


def _fraction(text: str) -> float | Decimal:
    """Return a JSON number as a float if that loses no digits, and otherwise as a Decimal."""
    number = float(text)
    exact = Decimal(text)
    return number if Decimal(repr(number)) == exact else exact


def from_json(text: Any) -> Any:
    try:
        return json.loads(text, parse_float=_fraction)
    except (ValueError, TypeError):
        return text


def bound(sql: str, params: Params) -> str:
    """Return SQL with a value in place of each `?` or `%s` that is outside quotes and comments."""
    if not params:
        return sql
    if isinstance(params, Mapping):
        raise WorldUsageError("MySQL has no named placeholders: write ? and give a list")
    marks = [token for token in sql_tokens(sql, "mysql") if token.text == "?" or sql.startswith("%s", token.start)]
    if len(marks) != len(params):
        raise WorldUsageError(f"the statement has {len(marks)} placeholders, and {len(params)} values were given")
    for mark, value in reversed(list(zip(marks, params, strict=True))):
        sql = f"{sql[: mark.start]} {literal(value)} {sql[mark.start + (1 if mark.text == '?' else 2) :]}"
    return sql
