"""Reads YAML as plain data that remembers its lines.

Every mistake in a file is reported with its line, yet pydantic and `${…}` work on ordinary dicts and lists. So
mappings and lists are read as `Fields` and `Items`, subclasses of dict and list that also hold the place of each entry.

The data is built from the parser's nodes, as a YAML loader would drop the lines and change values that an agent has to
match exactly. Scalars keep what was written: `007`, `+49301234` and `2026-01-31` stay text, and `120.00` is a number
that still prints as 120.00.
"""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES, PastLimit, yaml_tree
from orchestrator.formats.text import read_text

_INTEGER = re.compile(r"-?(0|[1-9](_?[0-9]){0,99})")
_REAL = re.compile(r"-?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_AFTER_A_DIGIT_AND_COMMA = re.compile(r"(?<=\d,)[\d.]+\s*[,}]")
_NO_BREAK_SPACE_IN_INDENT = re.compile(r"^ *(-|[\w-]+:)?\u00a0.*", re.MULTILINE)


def shown(path: Path) -> str:
    """Return a path as the user would type it from their working directory."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


@dataclass(frozen=True)
class Place:
    """A line of a file."""

    file: Path
    line: int = 1

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.line}"

    def error(self, message: str) -> InputError:
        """Return an error whose message starts with this file and line."""
        return InputError(f"{self}: {message}")


class InvalidYaml(InputError):
    """A text cannot be read as YAML. A caller that must not show the text can build its message from the attributes."""

    line = 1
    limit = ""
    """The limit of size or depth that the text is past, if that is the cause."""

    @classmethod
    def at(cls, place: Place, message: str, limit: str = "") -> Self:
        error = cls(f"{place}: {message}")
        error.line = place.line
        error.limit = limit
        return error


class Fields(dict[str, Any]):
    """A mapping, with the place of each key."""

    def __init__(self, values: Mapping[str, Any] = {}, places: Mapping[Any, Place] = {}) -> None:
        super().__init__(values)
        self.places: dict[Any, Place] = dict(places)


class Items(list[Any]):
    """A list, with the place of each index."""

    def __init__(self, values: Iterable[Any] = (), places: Mapping[Any, Place] = {}) -> None:
        super().__init__(values)
        self.places: dict[Any, Place] = dict(places)


class Real(float):
    """A number that prints as it was written."""

    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = str(text)
        return number

    def __str__(self) -> str:
        return self._text


def places_in(data: Any) -> Mapping[Any, Place]:
    """Return the place of each key or index. Scalars have none, and nor has data that came from no file."""
    if isinstance(data, Fields | Items):
        return data.places
    return {}


def first_place(data: Any) -> Place | None:
    """Return the place of the first key or item, if there is one."""
    return next(iter(places_in(data).values()), None)


def children(data: Any) -> Iterable[Any]:
    """Return the values of a mapping or the items of a list. A scalar has none."""
    if isinstance(data, dict):
        return data.values()
    if isinstance(data, list):
        return data
    return ()


def place_of(data: Any, path: tuple[str | int, ...], start: Place) -> Place:
    """Return the line that a path into a document leads to, as far as it can be followed."""
    place = start
    for part in path:
        if part in places_in(data):
            place = data.places[part]
            data = data[part]
    return place


def read_yaml(file: Path) -> Any:
    return parse_yaml(file, read_text(file, MAX_BYTES))


def parse_yaml(file: Path, text: str) -> Any:
    """Parse `text`, and give its places and its errors as lines of `file`."""
    try:
        node = yaml_tree(text)
        if node is None:
            return None
        return _Reader(file).value(node)
    except YAMLError as error:
        raise _syntax_error(file, text, error) from None
    except PastLimit as limit:
        raise InvalidYaml.at(Place(file, limit.line), str(limit), limit.limit) from None


def _syntax_error(file: Path, text: str, error: YAMLError) -> InputError:
    """Return an error that points at the line with the mistake, which may come before the one where parsing stopped."""
    lines = text.split("\n")
    parts = [getattr(error, name, None) for name in ("context", "problem", "reason")]
    problem = " ".join(part for part in parts if part)

    index = _line_where_parsing_stopped(text, error)
    context = getattr(error, "context", None) or ""
    context_mark = getattr(error, "context_mark", None)
    if context_mark and context_mark.line < index and re.search("flow|quoted|simple key", context):
        # The parser stops some way after the bracket, quote or key that was left unfinished.
        problem += f" on line {index + 1}"
        index = context_mark.line
    line = lines[index] if index < len(lines) else ""

    no_break_space = _NO_BREAK_SPACE_IN_INDENT.search(text)
    if no_break_space:  # here too, the parser stops on a later line
        index = text.count("\n", 0, no_break_space.start())
        line = no_break_space[0]

    hint = _syntax_hint(text, line, problem)
    return InvalidYaml.at(Place(file, index + 1), f"not valid YAML: {problem}\n    {line.strip()[:200]}\n  {hint}")


def _line_where_parsing_stopped(text: str, error: YAMLError) -> int:
    """Return the line's index. An error about a forbidden character has no mark, only a position in the text."""
    mark = getattr(error, "problem_mark", None)
    if mark:
        return int(mark.line)
    return text.count("\n", 0, getattr(error, "position", 0))


def _syntax_hint(text: str, line: str, problem: str) -> str:
    if "\t" in line:
        return "Indent with spaces, not tabs."
    if "\u00a0" in line:
        return "This line holds a no-break space. Type a plain one in its place."
    if line.startswith("```") or text.startswith("```"):
        return "Remove the lines of ``` around it."
    if "${" in line:
        return 'Inside { } or [ ], put quotes around a value that holds ${…}, as in {id: "${order}"}.'
    if "flow" in problem:
        return "Close each { and [, and put quotes around text within them that holds a comma or a colon."
    if "escape" in problem:
        return "Put text that holds a backslash in 'single quotes'."
    return "Check the indentation, and put quotes around text that holds a colon or starts with a symbol."


def _merged_mappings(value: Any, place: Place) -> list[Fields]:
    """Return the mappings that a `<<` key merges in."""
    mappings = value if isinstance(value, list) else [value]
    if not all(isinstance(mapping, Fields) for mapping in mappings):
        raise InvalidYaml.at(place, "<< takes a mapping, or a list of them")
    return mappings


class _Reader:
    """Turns the parser's nodes into data."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def _place(self, node: Any) -> Place:
        return Place(self._file, node.start_mark.line + 1)

    def value(self, node: Any) -> Any:
        if isinstance(node, MappingNode):
            return self._mapping(node)
        if isinstance(node, SequenceNode):
            values = [self.value(item) for item in node.value]
            places = {index: self._place(item) for index, item in enumerate(node.value)}
            return Items(values, places)
        return self._scalar(node)

    def _mapping(self, node: MappingNode) -> Fields:
        values: dict[str, Any] = {}
        places: dict[str, Place] = {}
        own_keys = set()  # a key may replace one that was merged in, but not one of these
        for key, item in node.value:
            place = self._place(key)
            if not isinstance(key, ScalarNode):
                raise InvalidYaml.at(
                    place, "a key must be plain text. Put quotes around a value that starts with { or [."
                )
            value = self.value(item)
            if value is None and _AFTER_A_DIGIT_AND_COMMA.match(key.start_mark.buffer, key.start_mark.pointer):
                raise InvalidYaml.at(place, f"the comma before {key.value} ends the value. Write numbers as in 1234.5.")
            if str(key.tag).endswith(":merge"):
                for merged in _merged_mappings(value, place):
                    for name in merged:
                        values.setdefault(name, merged[name])
                        places.setdefault(name, merged.places[name])
            elif key.value in own_keys:
                raise InvalidYaml.at(
                    place, f"{key.value} is given twice; the first is on line {places[key.value].line}"
                )
            else:
                own_keys.add(key.value)
                values[key.value] = value
                places[key.value] = place
        return Fields(values, places)

    def _scalar(self, node: ScalarNode) -> Any:
        text: str = node.value
        match str(node.tag).removeprefix("tag:yaml.org,2002:"):
            case "null":
                return None
            case "bool":
                return text.lower() in ("true", "yes", "on", "y")
            case "int":
                return int(text) if _INTEGER.fullmatch(text) else text
            case "float":
                return Real(text) if _REAL.fullmatch(text) else text
            case "binary":
                try:
                    return base64.b64decode(text)
                except ValueError:
                    raise InvalidYaml.at(self._place(node), "!!binary takes base64 text") from None
            case "str" | "timestamp" | "value" | "merge":
                return text
        raise InvalidYaml.at(
            self._place(node), f"the tag {node.tag} means nothing here. Put quotes around text that starts with !"
        )
