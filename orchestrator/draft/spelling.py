"""Data as the YAML that a person would write, and the check that it reads back as that data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.errors import InputError

WIDTH = 110
_PLAIN = re.compile(r"[^\W\d][\w ./()'+=@%$;!-]*")
_PLAIN_IN_A_BLOCK = re.compile(r"[^\W\d](?:(?!: | #).)*(?<!:)")
# orch reads most of these as text, but an editor that knows YAML 1.1 does not.
_WORDS = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def comment(text: str) -> str:
    """One line, whatever the text holds."""
    return f"# {''.join(letter if letter.isprintable() else ' ' for letter in text)}".rstrip()


def _escaped(letter: str) -> str:
    code = ord(letter)
    return _ESCAPES.get(letter) or (
        letter if letter.isprintable() else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
    )


def _text(text: str, plain: re.Pattern[str]) -> str:
    if plain.fullmatch(text) and text.isprintable() and not text.endswith(" ") and text.lower() not in _WORDS:
        return text if not re.fullmatch(r"_[\d_]*", text) else f'"{text}"'
    if text.isprintable() and "'" not in text and ('"' in text or "\\" in text):
        return f"'{text}'"
    return f'"{"".join(map(_escaped, text))}"'


def inline(value: Any) -> str:
    """On one line, and safe within braces."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() | float():
            return str(value)
        case str():
            return _text(value, _PLAIN)
        case Mapping():
            return f"{{{', '.join(f'{inline(key)}: {inline(item)}' for key, item in value.items())}}}"
        case list() | tuple():
            return f"[{', '.join(map(inline, value))}]"
    raise InputError(f"a value of the type {type(value).__name__} cannot be written as YAML")


def is_nested(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return any(isinstance(part, Mapping | list | tuple) for part in parts)


def _is_short(value: Any, room: int) -> bool:
    """A list of several rows reads better with a row to a line, however short they are."""

    def has_rows(part: Any) -> bool:
        if isinstance(part, Mapping):
            return any(map(has_rows, part.values()))
        return isinstance(part, list | tuple) and len(part) > 1 and any(isinstance(one, Mapping) for one in part)

    line = inline(value)
    return len(line) <= room and "\\n" not in line and not has_rows(value)


@dataclass(frozen=True)
class Style:
    step: int = 2
    """The file's indentation."""
    literals: bool = True
    """Whether text of several lines may be a `|` block."""

    def value(self, value: Any, indent: int, used: int, spread: bool = False) -> list[str]:
        """What follows a key's colon, then the lines below it. `spread` rules out braces."""
        inner = indent + self.step
        if isinstance(value, str):
            lines = value.removesuffix("\n").split("\n")
            clean = all(line.isprintable() and line == line.rstrip() for line in lines)
            if self.literals and len(lines) > 1 and clean and lines[0][:1].strip() and lines[-1]:
                return [" |" if value.endswith("\n") else " |-", *(line and " " * inner + line for line in lines)]
            return [f" {_text(value, _PLAIN_IN_A_BLOCK)}"]
        if not value or not isinstance(value, Mapping | list | tuple):
            return [f" {inline(value)}"]
        if not spread and _is_short(value, WIDTH - used):
            return [f" {inline(value)}"]
        if isinstance(value, Mapping):
            return ["", *(line for key, item in value.items() for line in self.entry(key, item, inner))]
        return ["", *(line for item in value for line in self.item(item, inner))]

    def entry(self, key: str, value: Any, indent: int) -> list[str]:
        start = f"{' ' * indent}{inline(key)}:"
        head, *below = self.value(value, indent, len(start), indent == 0 and is_nested(value))
        return [start + head, *below]

    def item(self, value: Any, indent: int) -> list[str]:
        start = f"{' ' * indent}-"
        if isinstance(value, Mapping) and value and not _is_short(value, WIDTH - indent):
            first, *rest = (line for key, item in value.items() for line in self.entry(key, item, indent + 2))
            return [f"{start} {first.lstrip(' ')}", *rest]
        head, *below = self.value(value, indent, len(start))
        return [start + head, *below]


def same(one: Any, other: Any) -> bool:
    """Stricter than `==`, for which 1, 1.0 and true are equal, as are 120.0 and 120.00."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(same(item, other[key]) for key, item in one.items())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return str(one) == str(other)
    return bool(one == other) and all(isinstance(one, kind) == isinstance(other, kind) for kind in (bool, float))


def means(text: str, data: Any) -> bool:
    try:
        return same(parse_yaml(Path("draft"), text), data)
    except InputError:
        return False
