"""Lengths of time in users' files."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_DURATION = re.compile(r"(?P<amount>\d+(?:\.\d+)?)\s*(?P<unit>ms|s|m|h)?")
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_WEEK = 7 * 24 * 3600


def _seconds(value: Any) -> float | None:
    """Return a length of time in seconds, or None if it is none or is over a week."""
    match = _DURATION.fullmatch(str(value))
    if not match:
        return None
    seconds = float(match["amount"]) * _SECONDS_IN[match["unit"] or "s"]
    if seconds > _WEEK:
        return None
    return seconds


def _duration(value: Any) -> float:
    seconds = _seconds(value)
    if not seconds:
        raise ValueError(f"{value} is not a length of time above zero and within a week, such as 500ms, 30s or 2m")
    return seconds


def _wait(value: Any) -> float:
    seconds = _seconds(value)
    if seconds is None:
        raise ValueError(f"{value} is not a length of time from zero and within a week, such as 500ms, 30s or 2m")
    return seconds


Duration = Annotated[float, BeforeValidator(_duration, json_schema_input_type=str | float)]
"""Such as `500ms`, `30s` or `2m`, as seconds."""
Wait = Annotated[float, BeforeValidator(_wait, json_schema_input_type=str | float)]
"""A `Duration` that may be zero."""
