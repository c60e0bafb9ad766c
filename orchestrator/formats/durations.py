"""Lengths of time in users' files."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, None: 1}


def _seconds(value: Any, least: str = "above zero") -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h)?", str(value))
    seconds = float(match[1]) * _SECONDS[match[2]] if match else -1
    if not 0 <= seconds <= 7 * 86400 or (not seconds and least == "above zero"):
        raise ValueError(f"{value} is not a length of time {least} and within a week, such as 500ms, 30s or 2m")
    return seconds


Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str | float)]
"""Such as `500ms`, `30s` or `2m`, as seconds."""
Wait = Annotated[float, BeforeValidator(lambda one: _seconds(one, "from zero"), json_schema_input_type=str | float)]
