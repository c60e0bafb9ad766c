"""Writes a `${…}` value into SQL, a shell command or a regular expression so that it stays a value.

A value that cannot stand at its place is a `ValueError`.
"""

import json
import math
import re
import shlex
from typing import Any

from orchestrator.values import jsonable

# What is still open at the end of the text so far: everything that is closed is consumed first.
_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
_TAG = r"\$(?:[^\W\d]\w*)?\$"
_SQL = re.compile(
    rf"""(?<![\w$])(?:[eE]{_ESCAPED}|(?P<tag>{_TAG}).*?(?P=tag))|'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*\n"""
    r"|/\*(?:/\*.*?\*/|(?!\*/).)*+\*/|/\*.*?\*/"  # Postgres nests comments, and SQLite does not
    rf"""|(?P<open>(?<![\w$])(?:[eE]'|{_TAG})|['"`]|--|/\*)""",
    re.DOTALL,
)
_BACKSLASHED_SQL = re.compile(
    rf"""{_ESCAPED}|"(?:[^"\\]|\\.)*+"|`[^`]*`|(?:#|--(?=\s))[^\n]*\n|/\*.*?\*/|(?P<open>['"`#]|--(?=\s)|/\*)""",
    re.DOTALL,
)
_BEFORE_CODE = re.compile(r"\b(?:DO|AS|EXECUTE|LANGUAGE\s+\w+)\s*\Z", re.IGNORECASE)
_HERE_DOCUMENT = r"""<<-?[ \t]*['"\\]?(?P<word>\w+)[^\n]*\n(?:[^\n]*\n)*?\t*(?P=word)\n"""
_SHELL_MARK = re.compile(rf"""\\.#?|{_HERE_DOCUMENT}|\$\(|(?<![^\s;&|(])#|['"`()\n]""", re.DOTALL)
_SHELL_CLOSER = {"'": "'", '"': '"', "`": "`", "#": "\n", "(": ")", "$(": ")"}


def _open_in_sql(before: str, grammar: re.Pattern[str]) -> tuple[str, int]:
    """The quote or comment that is open, and where."""
    return next(((match["open"], match.start()) for match in grammar.finditer(before) if match["open"]), ("", 0))


def _open_in_shell(before: str) -> list[str]:
    """Quoting starts afresh within `$(…)` and backticks, so what is open is a stack."""
    opened, position = [""], 0
    while match := _SHELL_MARK.search(before, position):
        mark, inner, position = match[0], opened[-1], match.end()
        if (inner in ("'", "#") and mark[0] in "\\<") or (inner == '"' and mark[0] == "<"):
            position = match.start() + 1  # it is plain text here
        elif mark == _SHELL_CLOSER.get(inner):
            opened.pop()
        elif mark in _SHELL_CLOSER and inner not in ("'", "#") and (inner != '"' or mark in ("$(", "`")):
            opened.append(mark)
    return opened


def _pairing(before: str) -> str:
    """A backslash for one that ends the text so far, which would otherwise escape the value's first character."""
    return "\\" * ((len(before) - len(before.rstrip("\\"))) % 2)


def _without_nul(value: Any) -> str:
    if "\0" in (text := as_text("", value)):
        raise ValueError("has a NUL character, which SQL and shell commands cannot hold")
    return text


def as_text(_before: str, value: Any) -> str:
    if isinstance(value, bool | dict | list) or value is None:
        return json.dumps(jsonable(value), ensure_ascii=False)
    return str(value)


def _in_sql(before: str, value: Any, quote: str, backslashed: bool) -> str:
    text = _without_nul(value)
    if quote in ("--", "#", "/*"):
        return ""
    if backslashed and quote != "`":
        text = (_pairing(before) if quote else "") + text.replace("\\", "\\\\")
    if quote:
        return text.replace(quote, quote * 2)
    if isinstance(value, list):
        text = ", ".join(_in_sql("", item, "", backslashed) for item in value)
    elif not (value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))):
        text = "'" + text.replace("'", "''") + "'"
    return f" {text}" if before.endswith("-") else text  # two minus signs start a comment


def as_sql(before: str, value: Any) -> str:
    """Within quotes, the value's own quotes are doubled. Outside, text becomes a string literal."""
    quote, start = _open_in_sql(before, _SQL)
    if not quote.startswith("$"):
        return _in_sql(before, value, quote.lstrip("eE"), backslashed=quote in ("e'", "E'"))
    within = before[start + len(quote) :]
    text = as_sql(within, value) if _BEFORE_CODE.search(before, 0, start) else _without_nul(value)
    if (within + text + quote).index(quote) < len(within + text):
        raise ValueError(f"would end the {quote} quotes that it stands in. Give them a tag of their own, such as $q1$")
    return text


def as_backslashed_sql(before: str, value: Any) -> str:
    """For an engine in whose literals a backslash escapes the next character."""
    return _in_sql(before, value, _open_in_sql(before, _BACKSLASHED_SQL)[0], backslashed=True)


def as_shell(before: str, value: Any) -> str:
    """One word, whichever quotes it stands in. In a comment it is left out, as a line break would end that."""
    opened = _open_in_shell(before)
    if opened[-1] == "#":
        return ""
    quote = opened[-1] if opened[-1] in ("'", '"') else ""
    word = quote + shlex.quote(_without_nul(value)) + quote
    if not quote and re.search(r"\$\w+\Z", before):
        word = "''" + word  # or it would lengthen the variable's name
    if "`" in opened:
        word = re.sub(r"[\\`]", r"\\\g<0>", word)
    return word if quote == "'" else _pairing(before) + word


def as_pattern(before: str, value: Any) -> str:
    return re.escape(as_text(before, value))
