"""Texts that suit a column's name, and texts that may get past its CHECK constraints."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.formats.names import words
from orchestrator.records.data import Column, Table

from .hints import Hints
from .series import ROWS, Series, numbered, repeated

_CATEGORY_WORDS = {"status", "state", "type", "kind", "role", "priority", "category", "tier", "level", "plan", "method"}
# For the words in a column's name, a template or a list of values. `noun` is the table's last word.
_TEXTS_BY_WORDS: dict[str, str | Sequence[str]] = {
    "email": "{noun}{n}@example.com",
    "phone mobile telephone": "+1202555010{n}",
    "url website link image avatar": "https://example.com/{noun}/{n}",
    "ip inet cidr": "192.0.2.{n}",
    "address street": "{n} Example Street",
    "zip zipcode postcode postal": "1000{n}",
    "currency": ["USD", "EUR"],
    "country": ["US", "GB", "DE"],
    "language locale": ["en"],
    "timezone": ["UTC"],
    "status": ["active", "pending"],
    "priority severity": ["low", "medium", "high"],
    "username login slug handle": "{noun}{n}",
    "json metadata": ["{}"],
    "code sku ref reference number no id key": "{prefix}-100{n}",
}
# The groups are an atom, its `{count}`, and its `*` or `?`.
_PATTERN_PART = re.compile(r"(\[[^\]]+\]|\\.|[^\^$()])(?:\{(\d+)(?:,\d*)?\}|([*?])|\+)?")
_MAX_CHECKED_STRINGS = 6
_MAX_CHECKED_LENGTHS = 3
_MAX_REPEATS = 100
_MAX_LENGTH = 1000
_LENGTH_OF_PROSE = 15


def quoted_strings(sql: str) -> list[str]:
    """Return the string literals in a piece of SQL."""
    return [text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", sql)]


def text_candidates(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    """Return the series to try for a text column. `checks` is the SQL of the constraints that mention it."""
    name = list(words(column.name)) or ["value"]
    table_name = list(words(table.name)) or ["row"]
    labels = numbered(_label(name, table_name) + " {n}")

    options = []
    known = _known_values(table, column, name, hints)
    if known and not column.unique:
        options.append(repeated(known))
    by_name = _series_for_name(name, table_name)
    if by_name:
        options.append(by_name)
    options.append(labels)
    options += _for_checked_strings(checks)
    options += _for_checked_lengths(checks, labels)
    likeliest = options[0]
    options += [tuple(map(str.lower, likeliest)), tuple(map(str.upper, likeliest)), tuple("ABCD")]

    declared_length = re.search(r"\((\d+)\)", column.declared)
    length = int(declared_length[1]) if declared_length else _MAX_LENGTH
    fitted = [tuple(_shortened(text, length) for text in series) for series in options]
    return list(dict.fromkeys(fitted))


def _label(name: list[str], table_name: list[str]) -> str:
    """Return what to call a value, such as "Customer" for `customers.name` and "First name" for `first_name`."""
    match name:
        case ["name" | "title"] | ["full"] | ["full", "name" | "title"]:
            label = table_name
        case ["first" | "last", "name" | "title"]:
            label = name
        case [*thing, "name" | "title"]:
            label = thing
        case _:
            label = name
    return " ".join(label).capitalize()


def _known_values(table: Table, column: Column, name: list[str], hints: Hints) -> list[str]:
    """Return the column's default and, if it is a category, the values that the source gives it."""
    known = []
    if column.default.startswith("'"):
        known += quoted_strings(column.default)[:1]
    if name[-1] in _CATEGORY_WORDS:
        known += hints.literals(table.name, column.name)
    return list(dict.fromkeys(text for text in known if text))


def _series_for_name(name: list[str], table_name: list[str]) -> Series | None:
    noun = table_name[-1]
    identified = name[-2] if len(name) > 1 and name[-1] == "id" else noun
    for key, texts in _TEXTS_BY_WORDS.items():
        known_words = key.split()
        if name[-1] in known_words or name[0] == known_words[0]:
            if isinstance(texts, str):
                return numbered(texts, noun=noun, prefix=identified[:3].upper())
            return repeated(texts)
    return None


def _for_checked_strings(checks: str) -> Iterator[Series]:
    """A string in a CHECK may be a value, a LIKE pattern or a regular expression, so it is tried as each."""
    for text in quoted_strings(checks)[:_MAX_CHECKED_STRINGS]:
        yield repeated([text])
        template = text.replace("{", "{{").replace("}", "}}")
        yield numbered(re.sub(r"[%*_]", "{n}", template))
        yield tuple(_matching(text, row + 1) for row in range(ROWS))


def _for_checked_lengths(checks: str, labels: Series) -> Iterator[Series]:
    """A number in a CHECK on text is probably a length, to be met or to be passed."""
    for digits in re.findall(r"\b\d{1,3}\b", checks)[:_MAX_CHECKED_LENGTHS]:
        length = int(digits)
        if length > _LENGTH_OF_PROSE:
            filler = " and so on" * (length // 10 + 1)
            yield tuple(label + filler for label in labels)
        for width in (length, length + 1):
            yield tuple(str(row + 1).rjust(width, "0") for row in range(ROWS))


def _shortened(text: str, length: int) -> str:
    """The last character is kept, because the number there tells the rows apart."""
    if len(text) <= length:
        return text
    return text[: length - 1] + text[-1]


def _matching(pattern: str, number: int) -> str:
    """Return text that matches a plain regular expression or GLOB, such as `^[A-Z]{2}-[0-9]+$`."""
    text = ""
    first_alternative = pattern.partition("|")[0]
    for atom, count, optional in _PATTERN_PART.findall(first_alternative):
        try:
            character = _matching_character(atom, number)
        except re.error:
            return pattern
        if not optional:
            text += character * min(int(count or 1), _MAX_REPEATS)
    return text


def _matching_character(atom: str, number: int) -> str:
    is_class = atom.startswith("[") or atom in (r"\d", r"\w", r"\S", ".")
    if not is_class:
        return atom[-1]
    for character in (str(number), "ABCD"[number - 1], "abcd"[number - 1], atom[1:2]):
        if re.fullmatch(atom, character):
            return character
    return "x"
