"""Write a `${…}` value into SQL, a shell command or a regular expression so that it stays a value.

How a value must be written depends on where it stands: bare, within some kind of quotes, or in a comment. So each
`as_…` function takes the text `before` the value, and scans it for what is still open. A value that cannot stand at its
place is a `ValueError`.
"""

import json
import math
import re
import shlex
from typing import Any

from orchestrator.values import jsonable

_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
_TAG = r"\$(?:[^\W\d]\w*)?\$"
# Both grammars match each closed literal or comment first, so the group `open` matches only one that never closes.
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
_SQL_COMMENTS = ("--", "#", "/*")
_BEFORE_CODE = re.compile(r"\b(?:DO|AS|EXECUTE|LANGUAGE\s+\w+)\s*\Z", re.IGNORECASE)
_HERE_DOCUMENT = r"""<<-?[ \t]*['"\\]?(?P<word>\w+)[^\n]*\n(?:[^\n]*\n)*?\t*(?P=word)\n"""
_SHELL_MARK = re.compile(rf"""\\.#?|{_HERE_DOCUMENT}|\$\(|(?<![^\s;&|(])#|['"`()\n]""", re.DOTALL)
_SHELL_CLOSER = {"'": "'", '"': '"', "`": "`", "#": "\n", "(": ")", "$(": ")"}


def as_text(_before: str, value: Any) -> str:
    """Return a value as plain text. Truth, null, lists and mappings are written as JSON."""
    if isinstance(value, bool | dict | list) or value is None:
        return json.dumps(jsonable(value), ensure_ascii=False)
    return str(value)


def as_pattern(before: str, value: Any) -> str:
    """Return a regular expression that matches just the value."""
    return re.escape(as_text(before, value))


def _without_nul(value: Any) -> str:
    text = as_text("", value)
    if "\0" in text:
        raise ValueError("has a NUL character, which SQL and shell commands cannot hold")
    return text


def _pairing_backslash(before: str) -> str:
    """Return a backslash if a lone one ends the text so far, as that would escape the value's first character."""
    trailing = len(before) - len(before.rstrip("\\"))
    return "\\" if trailing % 2 else ""


def _open_in_sql(before: str, grammar: re.Pattern[str]) -> tuple[str, int]:
    """Return the quote or comment mark that is open at the end of the text, if any, and its position."""
    for match in grammar.finditer(before):
        if match["open"]:
            return match["open"], match.start()
    return "", 0


def _sql_literal(value: Any, *, backslashed: bool) -> str:
    """Return a value that stands outside quotes. A list becomes its items, with commas between them."""
    if isinstance(value, list):
        return ", ".join(_sql_literal(item, backslashed=backslashed) for item in value)
    text = _without_nul(value)
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    if value is None or is_number:
        return text
    if backslashed:
        text = text.replace("\\", "\\\\")
    return "'" + text.replace("'", "''") + "'"


def _in_sql(before: str, value: Any, quote: str, *, backslashed: bool) -> str:
    text = _without_nul(value)
    if quote in _SQL_COMMENTS:
        return ""
    if quote:
        if backslashed and quote != "`":
            text = _pairing_backslash(before) + text.replace("\\", "\\\\")
        return text.replace(quote, quote * 2)
    literal = _sql_literal(value, backslashed=backslashed)
    if before.endswith("-"):
        return f" {literal}"  # With a negative number, two minus signs would start a comment.
    return literal


def as_sql(before: str, value: Any) -> str:
    """Return a value for SQL. Within quotes its own quotes are doubled, and outside them text becomes a literal."""
    quote, start = _open_in_sql(before, _SQL)
    if quote in ("e'", "E'"):
        return _in_sql(before, value, "'", backslashed=True)
    if not quote.startswith("$"):
        return _in_sql(before, value, quote, backslashed=False)

    # Postgres's dollar quotes hold either the body of a function, which is SQL again, or plain text.
    within = before[start + len(quote) :]
    holds_code = _BEFORE_CODE.search(before, 0, start)
    text = as_sql(within, value) if holds_code else _without_nul(value)
    if (within + text + quote).index(quote) < len(within + text):
        raise ValueError(f"would end the {quote} quotes that it stands in. Give them a tag of their own, such as $q1$")
    return text


def as_backslashed_sql(before: str, value: Any) -> str:
    """Return a value for an engine in whose literals a backslash escapes the next character."""
    quote, _ = _open_in_sql(before, _BACKSLASHED_SQL)
    return _in_sql(before, value, quote, backslashed=True)


def _open_in_shell(before: str) -> list[str]:
    """Return the quotes, brackets and comment that are open at the end of a command, after an empty first entry.

    They form a stack, since quoting starts afresh within `$(…)` and backticks.
    """
    opened = [""]
    position = 0
    while match := _SHELL_MARK.search(before, position):
        mark = match[0]
        innermost = opened[-1]
        position = match.end()
        if _is_plain_text(mark, innermost):
            position = match.start() + 1
        elif mark == _SHELL_CLOSER.get(innermost):
            opened.pop()
        elif _opens(mark, innermost):
            opened.append(mark)
    return opened


def _is_plain_text(mark: str, innermost: str) -> bool:
    """Return whether what looks like an escape or a here-document is none, because of where it stands."""
    if innermost in ("'", "#"):
        return mark.startswith(("\\", "<"))
    return innermost == '"' and mark.startswith("<")


def _opens(mark: str, innermost: str) -> bool:
    if innermost in ("'", "#"):
        return False
    if innermost == '"':
        return mark in ("$(", "`")
    return mark in _SHELL_CLOSER


def as_shell(before: str, value: Any) -> str:
    """Return a value as one word of a shell command, whichever quotes it stands in."""
    opened = _open_in_shell(before)
    innermost = opened[-1]
    if innermost == "#":
        return ""  # A line break in the value would end the comment.
    word = shlex.quote(_without_nul(value))
    if innermost in ("'", '"'):
        word = innermost + word + innermost  # Close the quotes before the word, and open them again after it.
    elif re.search(r"\$\w+\Z", before):
        word = "''" + word  # Otherwise the word would lengthen the variable's name.
    if "`" in opened:
        word = re.sub(r"[\\`]", r"\\\g<0>", word)
    if innermost == "'":
        return word
    return _pairing_backslash(before) + word
