"""Inside the sandbox: cuts a script or a dump into statements."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_UP_TO_A_SEMICOLON = re.compile(rf"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|{_COMMENT}|(;)""", re.DOTALL)
_LEADING = re.compile(rf"(?:\s+|{_COMMENT})*", re.DOTALL)
_DUMP = re.compile(r"(?:/\*.*\*/\n)?PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;")


def is_dump(text: str) -> bool:
    """Return whether a script opens as the output of `.dump` does."""
    return bool(_DUMP.match(text))


def _first_word(text: str, position: int) -> int:
    leading = _LEADING.match(text, position)
    return leading.end() if leading else position


def _ends(text: str) -> Iterator[int]:
    start = previous = 0
    for end in (match.end() for match in _UP_TO_A_SEMICOLON.finditer(text) if match[1]):
        # A trigger's body has semicolons of its own. To ask at each would read an unfinished one again and again.
        may_end = previous == start or text[_first_word(text, previous) : end][:3].upper() == "END"
        if may_end and sqlite3.complete_statement(re.sub(r"[\0\ud800-\udfff]", "?", text[start:end])):
            yield end
            start = end
        previous = end
    yield len(text)


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield each statement with the line on which it starts."""
    start, line = 0, 1
    for end in _ends(text):
        yield line + text.count("\n", start, _first_word(text, start)), text[start:end]
        start, line = end, line + text.count("\n", start, end)
