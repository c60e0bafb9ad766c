"""Cut SQL into tokens by each engine's own rules for quotes and comments, which is where a second statement hides."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Dialect = Literal["sqlite", "postgres", "mysql"]

_WORD = r"[A-Za-z_\x80-\U0010ffff][\w$\x80-\U0010ffff]*"
_QUOTED = r"""'[^']*(?:''[^']*)*'?|"[^"]*(?:""[^"]*)*"?"""
# Postgres joins literals that a line break parts, and after E'…' the backslash is an escape in them all.
_CONTINUED = r"'(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+'"
_PATTERNS = {
    "sqlite": rf"(?P<skip>[ \t\n\r\f]+|--[^\n]*|/\*.*?(?:\*/|\Z))|{_QUOTED}|`[^`]*`?|\[[^\]]*\]?|{_WORD}|\d+|.",
    "postgres": (
        r"(?P<skip>[ \t\n\r\f\v]+|--[^\n\r]*)|(?P<nested>/\*)"
        rf"|[eE]'[^'\\]*(?:(?:\\.|''|{_CONTINUED})[^'\\]*)*'?"
        r"|(?P<tag>\$(?:[A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*)?\$).*?(?:(?P=tag)|\Z)"
        rf"|{_QUOTED}|{_WORD}|\d+|."
    ),
    # What stands in /*! … */ is code to this engine, so the opening is a token and the rest is read as usual.
    "mysql": (
        r"/\*M?!\d*|(?P<skip>[ \t\n\r\f\v]+|(?:#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*|/\*.*?(?:\*/|\Z))"
        r"""|'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'?|"[^"\\]*(?:(?:\\.|"")[^"\\]*)*"?|`[^`]*(?:``[^`]*)*`?"""
        rf"|{_WORD}|@@|\d+(?:\.\d*)?(?:[eE][+-]?\d+)?|."
    ),
}
_COMMENT_EDGE = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    text: str
    start: int


def sql_tokens(sql: str, dialect: Dialect, start: int = 0) -> Iterator[Token]:
    """Yield the words, quoted things and single symbols, without spaces and comments. Each has `text` and `start`."""
    pattern = re.compile(_PATTERNS[dialect], re.DOTALL)
    while match := pattern.match(sql, start):
        start = match.end()
        if match.lastgroup == "nested":
            end = _comment_end(sql, start)
            if end is None:  # An unclosed comment is an error to the engine, which must get to see it.
                yield Token(sql[match.start() :], match.start())
                return
            start = end
        elif match.lastgroup != "skip":
            yield Token(match[0], match.start())


def _comment_end(sql: str, start: int) -> int | None:
    """Return where a Postgres comment ends, given the position after its opening. Such comments nest."""
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return None
