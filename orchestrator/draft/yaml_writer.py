"""Write data as the YAML that a person would write, and check that it reads back as that data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.errors import InputError

_WIDTH = 110
# Text that needs no quotes. Less of it is safe within braces than in a block.
_PLAIN_IN_BRACES = re.compile(r"[^\W\d][\w ./()'+=@%$;!-]*")
_PLAIN_IN_A_BLOCK = re.compile(r"[^\W\d](?:(?!: | #).)*(?<!:)")
_NUMBER_WITH_UNDERSCORE = re.compile(r"_[\d_]*")
# orch reads most of these as text, but an editor that knows YAML 1.1 does not.
_RESERVED_WORDS = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def comment(text: str) -> str:
    """Return a comment of one line, whatever the text holds."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return f"# {printable}".rstrip()


def inline(value: Any) -> str:
    """Return a value on one line, in a form that is safe within braces."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() | float():
            return str(value)
        case str():
            return _string(value, _PLAIN_IN_BRACES)
        case Mapping():
            return "{" + inline_entries(value) + "}"
        case list() | tuple():
            return "[" + inline_items(value) + "]"
    raise InputError(f"a value of the type {type(value).__name__} cannot be written as YAML")


def inline_entries(mapping: Mapping[Any, Any]) -> str:
    return ", ".join(f"{inline(key)}: {inline(value)}" for key, value in mapping.items())


def inline_items(items: Sequence[Any]) -> str:
    return ", ".join(inline(item) for item in items)


def _string(text: str, plain: re.Pattern[str]) -> str:
    if not _needs_quotes(text, plain):
        return text
    would_need_escapes = '"' in text or "\\" in text
    if would_need_escapes and text.isprintable() and "'" not in text:
        return f"'{text}'"
    return '"' + "".join(_escaped(letter) for letter in text) + '"'


def _needs_quotes(text: str, plain: re.Pattern[str]) -> bool:
    if not plain.fullmatch(text) or not text.isprintable() or text.endswith(" "):
        return True
    return text.lower() in _RESERVED_WORDS or bool(_NUMBER_WITH_UNDERSCORE.fullmatch(text))


def _escaped(letter: str) -> str:
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    if letter.isprintable():
        return letter
    if ord(letter) < 0x10000:
        return f"\\u{ord(letter):04x}"
    return f"\\U{ord(letter):08x}"


def is_nested(value: Any) -> bool:
    """Return whether a value is a collection that holds another."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return False
    return any(isinstance(part, Mapping | list | tuple) for part in value)


def _suits_one_line(value: Any, room: int) -> bool:
    line = inline(value)
    return len(line) <= room and "\\n" not in line and not _has_rows(value)


def _has_rows(value: Any) -> bool:
    """Return whether a value holds a list of several rows. That reads better with a row to a line, however short."""
    if isinstance(value, Mapping):
        return any(_has_rows(part) for part in value.values())
    if not isinstance(value, list | tuple):
        return False
    return len(value) > 1 and any(isinstance(item, Mapping) for item in value)


@dataclass(frozen=True)
class BlockWriter:
    """Writes values as indented lines, with braces only around what is short."""

    step: int = 2
    """The file's indentation."""
    literal_blocks: bool = True
    """Whether text of several lines may be a `|` block."""

    def entries(self, mapping: Mapping[str, Any], indent: int) -> list[str]:
        lines = []
        for key, value in mapping.items():
            lines += self.entry(key, value, indent)
        return lines

    def items(self, items: Sequence[Any], indent: int) -> list[str]:
        lines = []
        for item in items:
            lines += self.item(item, indent)
        return lines

    def entry(self, key: str, value: Any, indent: int) -> list[str]:
        start = f"{' ' * indent}{inline(key)}:"
        is_section = indent == 0 and is_nested(value)
        first, *below = self.value(value, indent, len(start), force_block=is_section)
        return [start + first, *below]

    def item(self, value: Any, indent: int) -> list[str]:
        start = f"{' ' * indent}-"
        if isinstance(value, Mapping) and value and not _suits_one_line(value, _WIDTH - indent):
            first, *below = self.entries(value, indent + 2)
            return [f"{start} {first.lstrip(' ')}", *below]
        first, *below = self.value(value, indent, len(start))
        return [start + first, *below]

    def value(self, value: Any, indent: int, column: int, force_block: bool = False) -> list[str]:
        """Return what follows the colon or dash that ends at `column`, and then the lines below it."""
        inner_indent = indent + self.step
        if isinstance(value, str):
            return self._text(value, inner_indent)
        if not value or not isinstance(value, Mapping | list | tuple):
            return [f" {inline(value)}"]
        if not force_block and _suits_one_line(value, _WIDTH - column):
            return [f" {inline(value)}"]
        if isinstance(value, Mapping):
            return ["", *self.entries(value, inner_indent)]
        return ["", *self.items(value, inner_indent)]

    def _text(self, text: str, indent: int) -> list[str]:
        lines = text.removesuffix("\n").split("\n")
        if not (self.literal_blocks and _suits_literal_block(lines)):
            return [f" {_string(text, _PLAIN_IN_A_BLOCK)}"]
        opening = " |" if text.endswith("\n") else " |-"
        return [opening, *((" " * indent + line).rstrip(" ") for line in lines)]


def _suits_literal_block(lines: list[str]) -> bool:
    """Return whether a `|` block would hold these lines exactly, with no white space that an editor might drop."""
    if len(lines) < 2 or not lines[0][:1].strip() or not lines[-1]:
        return False
    return all(line.isprintable() and line == line.rstrip() for line in lines)


def same(left: Any, right: Any) -> bool:
    """Compare more strictly than `==`, for which 1, 1.0 and true are equal, as are 120.0 and 120.00."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, float) and isinstance(right, float):
        return str(left) == str(right)
    for kind in (bool, float):
        if isinstance(left, kind) != isinstance(right, kind):
            return False
    return bool(left == right)


def reads_as(text: str, data: Any) -> bool:
    """Return whether a text is valid YAML that holds exactly this data."""
    try:
        return same(parse_yaml(Path("draft"), text), data)
    except InputError:
        return False
