"""Cuts SQL files and dumps into statements as psql would, with their COPY data and backslash commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.plugin import WorldUsageError, sql_tokens

_END_OF_DATA = re.compile(r"^\\\.\r?$", re.MULTILINE)
_DUMP_EDGE = re.compile(r"^-- PostgreSQL database (?:cluster )?dump( complete)?\r?$", re.MULTILINE)


@dataclass(frozen=True)
class Statement:
    line: int
    text: str
    """A backslash command starts with its backslash."""
    words: tuple[str, ...] = ()
    """Its tokens in upper case; of a long statement, the first and the last few."""
    data: str | None = None
    """The rows that follow `COPY … FROM stdin`."""

    def starts(self, *openings: str) -> bool:
        return f"{' '.join(self.words[:8])} ".startswith(tuple(f"{opening} " for opening in openings))

    def has(self, phrase: str) -> bool:
        return f" {phrase} " in f" {' '.join(self.words)} "


def _end_of_line(text: str, position: int) -> int:
    newline = text.find("\n", position)
    if newline < 0:
        return len(text)
    return newline + 1


def _next(text: str, position: int) -> tuple[int, int, list[str]] | None:
    """Return where the next statement starts and ends, and its words."""
    start, depth, blocks = -1, 0, 0
    words: list[str] = []
    for token in sql_tokens(text, "postgres", position):
        word = token.text.upper() if len(token.text) < 200 else ""
        if start < 0:
            if word == "\\":
                return token.start, _end_of_line(text, token.start), []
            if word == ";":
                continue
            start = token.start
        if word == ";" and depth <= 0 and not blocks:
            return start, token.start + 1, words
        if word == "(":
            depth += 1
        elif word == ")":
            depth -= 1
        # A routine's BEGIN ATOMIC … END has semicolons of its own, and CASE … END may nest in it.
        if (word == "ATOMIC" and words[-1:] == ["BEGIN"]) or (blocks and word == "CASE"):
            blocks += 1
        elif blocks and word == "END":
            blocks -= 1
        words.append(word)
        if len(words) > 64:
            del words[16:48]
    return (start, len(text), words) if start >= 0 else None


def _is_dump(text: str) -> bool:
    """Return whether a script is a dump. Raise if it was cut short, as psql would load it as far as it goes."""
    edges = _DUMP_EDGE.findall(text)
    if edges and not edges[-1]:
        raise WorldUsageError(
            'this dump is cut short: it lacks pg_dump\'s last line, "-- PostgreSQL database dump complete". '
            "Dump it again or, if you shortened it yourself, add that line"
        )
    return bool(edges)


def statements(text: str) -> Iterator[Statement]:
    is_dump = _is_dump(text)
    position, counted, line = 0, 0, 1
    while found := _next(text, position):
        start, position, words = found
        line += text.count("\n", counted, start)
        counted = start
        statement = Statement(line, text[start:position].rstrip(), tuple(words))
        if statement.starts("COPY") and statement.has("FROM STDIN"):
            first = _end_of_line(text, position)
            end = _END_OF_DATA.search(text, first)
            if is_dump and not end:
                raise WorldUsageError(f"line {line}: the rows of this COPY do not end with a line of \\.")
            position = end.end() if end else len(text)
            statement = Statement(line, statement.text, statement.words, text[first : end.start() if end else position])
        yield statement
