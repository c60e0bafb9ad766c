"""Makes up single values for arguments: plausible new ones, and keys that name no row."""

import itertools
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from orchestrator.plugin import Source, matches

ANY_TEXT = "probe value"
_UUID = "0c7a11ed-0000-4000-8000-00000000c0de"
_TEXT_BY_HINT = {
    "email": "probe@example.com",
    "phone": "+15555550123",
    "url": "https://example.com/probe",
    "uuid": _UUID,
    "currency": "USD",
    "country": "US",
    "zip": "12345",
}
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number"}
_NUMERIC_WORDS = ("amount", "quantity", "qty", "count", "limit", "price", "total", "cents")
_DATE_WORD = re.compile(r"(?<!up)(?<!candi)(?<!man)(?<!vali)date|\bday\b")  # but not update, candidate and the like
_ISO_MONTH_OR_DATE = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])(-\d\d([T ].*)?)?")


def as_type(value: Any, json_type: str | None) -> Any:
    """Return a value from the baseline in the type that a tool declares, or None if it has no such form."""
    is_number = isinstance(value, int | float)
    if json_type == "string":
        return str(value)
    if json_type == "boolean":
        return bool(value)
    if json_type == "integer":
        if is_number or str(value).isdecimal():
            return int(value)
        return None
    if json_type == "number" and not is_number:
        return None
    return value


def guess_type(name: str, sources: Sequence[Source]) -> str:
    """Guess the JSON type of an argument that declares none, from the columns that it matches or from its name."""
    for source in sources:
        if source.values:
            return _JSON_TYPES.get(type(source.values[0]), "string")
    if sources and sources[0].column.type in _JSON_TYPES.values():
        return sources[0].column.type
    if any(word in name.lower() for word in _NUMERIC_WORDS):
        return "integer"
    return "string"


def new_values(
    name: str, json_type: str, schema: Mapping[str, Any], sources: Sequence[Source], now: datetime
) -> list[Any]:
    """Return values that suit an argument's name, type and schema, and that are not taken from the baseline."""
    if json_type == "boolean":
        return [True, False]
    next_week = (now + timedelta(days=7)).date()
    if json_type == "integer" and _last_word(name) == "year" and "maximum" not in schema:
        return [next_week.year - 1, next_week.year]
    if json_type in ("integer", "number"):
        lowest = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
        highest = schema.get("maximum", 1 << 31)
        numbers = [min(max(number, lowest), highest) for number in (1, 2, 100)]
        return list(dict.fromkeys(numbers))
    return _new_texts(name, schema, sources, next_week)


def _last_word(name: str) -> str:
    return re.split(r"_|(?=[A-Z])", name)[-1].lower()


def _new_texts(name: str, schema: Mapping[str, Any], sources: Sequence[Source], day: date) -> list[str]:
    timestamp = f"{day}T10:00:00"
    if _last_word(name) == "month":
        return [f"{day:%Y-%m}", str(day)]
    if _last_word(name) == "time" and not schema.get("format"):
        if name == "time":
            return ["10:00", timestamp]
        return [timestamp, "10:00"]
    hints = f"{name.lower()} {schema.get('format', '')}"
    if sources:
        hints += f" {sources[0].column.type}"
    if "date-time" in hints or "timestamp" in hints or name.endswith("_at"):
        return [timestamp]
    if _DATE_WORD.search(hints) or name.endswith("_on"):
        return [str(day)]
    for hint, text in _TEXT_BY_HINT.items():
        if hint in hints:
            return [text]
    return [ANY_TEXT]


def quoted_values(description: str) -> list[str]:
    """Return the first few values that a description quotes, as in "an expression, such as '2 * 3'"."""
    quotations = re.findall(r"""(?<!\w)(['"`])(\w[^'"`\n]{0,60})\1(?!\w)""", description)
    return [text for _, text in quotations[:3]]


def unknown_key(source: Source, like: Any) -> Any:
    """Return a key that names no row. It has the shape of a real one, so that it gets past a check of its format."""
    if not isinstance(like, str):
        return next(number for number in itertools.count(2147480001) if not source.has(number))
    if len(like) == len(_UUID) and like.count("-") == 4:
        return _UUID
    if "@" in like:
        return "nobody.unknown@" + like.rpartition("@")[2]
    if _ISO_MONTH_OR_DATE.fullmatch(like):  # only the year changes, so that it stays a date
        return f"2148{like[4:]}"
    candidates = _keys_shaped_like(like)
    if len(source.rows) >= 500:  # the closest shape may be taken by a row outside the sample
        candidates = candidates[1:]
    return next(key for key in candidates if not source.has(key) and not matches(key, like))


def _keys_shaped_like(key: str) -> list[str]:
    """Return other keys, starting with the one whose shape is closest."""
    digits = itertools.cycle("9871")
    other_digits = "".join(next(digits) if char.isdigit() else char for char in key)
    if other_digits != key:
        other_ending = other_digits + "9871"
    elif key.isupper():
        other_ending = key[:-2] + "QZ"
    else:
        other_ending = key[:-2] + "qz"
    return [other_digits, other_ending, key + "-unknown"]
