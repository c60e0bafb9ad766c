"""How the values in rows compare, whichever store they came from."""

import json
import math
import re
from collections.abc import Hashable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_SURROGATE = re.compile("[\ud800-\udfff]")


def frozen(value: Any) -> Hashable:
    """A hashable form that is equal exactly when the values are."""
    if isinstance(value, Mapping):
        return frozenset((key, exact(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(exact, value))
    if isinstance(value, float | Decimal) and value != value:
        return ("NaN", None)
    return value if isinstance(value, Hashable) else repr(value)


def exact(value: Any) -> Hashable:
    """As `frozen`, but true is not 1."""
    return (bool, value) if isinstance(value, bool) else frozen(value)


def jsonable(value: Any) -> Any:
    """The value as strict JSON holds it. Bytes become `\\x` and hex digits; times, ISO 8601 text."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(float(value))
        a_float_holds_it = isinstance(value, float) or Decimal(str(float(value))) == value
        return float(value) if a_float_holds_it else str(value)
    if isinstance(value, Mapping):
        return {jsonable(str(key)): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def parsed(value: Any) -> Any:
    """The object or array that JSON text holds; any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def moment(value: Any) -> datetime | None:
    """The instant that a date, a time stamp or their ISO text names. Without a zone, it is UTC."""
    if isinstance(value, date):
        value = value.isoformat()
    if not isinstance(value, str) or not re.match(r"\d{4}-\d\d-\d\d", value):
        return None
    try:
        instant = datetime.fromisoformat(value)
    except ValueError:
        return None
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def _number(value: Any) -> Decimal | None:
    if isinstance(value, int | float | Decimal):
        return Decimal(repr(float(value))) if isinstance(value, float) else Decimal(value)
    return Decimal(value) if isinstance(value, str) and NUMERAL.fullmatch(value) else None


def matches(expected: Any, actual: Any) -> bool:
    """Whether a value that a user wrote describes one from a store: 50 is 50.0, and a date is its ISO text."""
    if isinstance(expected, str) and isinstance(actual, str):
        return expected == actual
    if isinstance(expected, Mapping):
        actual = parsed(actual)
        same_keys = isinstance(actual, Mapping) and expected.keys() == actual.keys()
        return same_keys and all(matches(item, actual[key]) for key, item in expected.items())
    if isinstance(expected, list | tuple):
        actual = parsed(actual)
        return isinstance(actual, list | tuple) and len(expected) == len(actual) and all(map(matches, expected, actual))
    left = _number(expected)
    right = _number(actual)
    if left is not None and right is not None:
        inexact = any(isinstance(side, float) and not side.is_integer() for side in (expected, actual))
        return left == right or (inexact and math.isclose(left, right, rel_tol=1e-13))
    if isinstance(actual, date) or isinstance(expected, datetime):
        instant = moment(expected)
        if instant:
            return instant == moment(actual)
    return bool(jsonable(expected) == jsonable(actual))
