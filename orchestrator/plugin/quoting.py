"""Writes a `${…}` value into SQL, a shell command or a regular expression so that it stays a value."""

import json
import re
import shlex
from typing import Any

from .values import jsonable

# What is still open at the end of the text so far: everything that is closed is consumed first.
_SQL = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*\n|/\*.*?\*/|(?P<open>['"]|--|/\*)""", re.DOTALL)
_SHELL = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<open>['"])""", re.DOTALL)


def _open_quote(language: re.Pattern[str], before: str) -> str:
    return next((match["open"] for match in language.finditer(before) if match["open"]), "")


def as_text(_before: str, value: Any) -> str:
    if isinstance(value, bool | dict | list) or value is None:
        return json.dumps(jsonable(value), ensure_ascii=False)
    return str(value)


def as_sql(before: str, value: Any) -> str:
    """Within quotes, the value's own quotes are doubled. Outside, text becomes a string literal."""
    text, quote = as_text(before, value), _open_quote(_SQL, before)
    if quote in ("--", "/*"):
        return ""
    if quote:
        return text.replace(quote, quote * 2)
    if isinstance(value, list):
        return ", ".join(as_sql("", item) for item in value)
    if value is None or isinstance(value, int | float):
        return f" {text}" if before.endswith("-") else text  # two minus signs start a comment
    return "'" + text.replace("'", "''") + "'"


def as_shell(before: str, value: Any) -> str:
    quote = _open_quote(_SHELL, before)
    return quote + shlex.quote(as_text(before, value)) + quote


def as_pattern(before: str, value: Any) -> str:
    return re.escape(as_text(before, value))
