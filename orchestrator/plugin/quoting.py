"""Writes a `${…}` value into SQL, a shell command or a regular expression so that it stays a value."""

import json
import re
import shlex
from typing import Any

from .values import jsonable

# What is still open at the end of the text so far: everything that is closed is consumed first.
_SQL = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*\n|/\*.*?\*/|(?P<open>['"]|--|/\*)""", re.DOTALL)
_SHELL_MARK = re.compile(r"""\\.|\$\(|(?<![^\s;&|(])#|['"()\n]""", re.DOTALL)
_SHELL_CLOSER = {"'": "'", '"': '"', "#": "\n", "(": ")", "$(": ")"}


def _open_in_sql(before: str) -> str:
    return next((match["open"] for match in _SQL.finditer(before) if match["open"]), "")


def _open_in_shell(before: str) -> str:
    """Quoting starts afresh within `$(…)`, so what is open is a stack."""
    opened, position = [""], 0
    while match := _SHELL_MARK.search(before, position):
        mark, inner, position = match[0], opened[-1], match.end()
        if inner in ("'", "#") and mark.startswith("\\"):
            position -= 1  # a backslash escapes nothing here
        elif mark == _SHELL_CLOSER.get(inner):
            opened.pop()
        elif mark in _SHELL_CLOSER and inner not in ("'", "#") and (inner != '"' or mark == "$("):
            opened.append(mark)
    return "" if opened[-1].endswith("(") else opened[-1]


def as_text(_before: str, value: Any) -> str:
    if isinstance(value, bool | dict | list) or value is None:
        return json.dumps(jsonable(value), ensure_ascii=False)
    return str(value)


def as_sql(before: str, value: Any) -> str:
    """Within quotes, the value's own quotes are doubled. Outside, text becomes a string literal."""
    text, quote = as_text(before, value), _open_in_sql(before)
    if quote in ("--", "/*"):
        return ""
    if quote:
        return text.replace(quote, quote * 2)
    if isinstance(value, list):
        return ", ".join(as_sql("", item) for item in value)
    if value is None or isinstance(value, int | float):
        return f" {text}" if before.endswith("-") else text  # two minus signs start a comment
    return "'" + text.replace("'", "''") + "'"


def as_backslashed_sql(before: str, value: Any) -> str:
    """For an engine in whose literals a backslash escapes the next character."""
    return as_sql(re.sub(r"\\.", "", before, flags=re.DOTALL), value).replace("\\", "\\\\")


def as_shell(before: str, value: Any) -> str:
    """One word, whichever quotes it stands in. In a comment it is left out, as a line break would end that."""
    quote = _open_in_shell(before)
    return "" if quote == "#" else quote + shlex.quote(as_text(before, value)) + quote


def as_pattern(before: str, value: Any) -> str:
    return re.escape(as_text(before, value))
