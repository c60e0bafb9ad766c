"""YAML as plain data that remembers its lines.

Scalars keep what was written: `007`, `+49301234` and `2026-01-31` stay text, and `120.00` is a number that still
prints as 120.00.
"""

import base64
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES, PastLimit, yaml_tree
from orchestrator.formats.text import read_text

_REAL = re.compile(r"-?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_AFTER_A_DIGIT_AND_COMMA = re.compile(r"(?<=\d,)[\d.]+\s*[,}]")


def shown(path: Path) -> str:
    """A path as the user would type it from where they are."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


@dataclass(frozen=True)
class Place:
    file: Path
    line: int = 1

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.line}"

    def error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}")


class Fields(dict[str, Any]):
    """A mapping, with the place of each key."""

    places: dict[Any, Place]


class Items(list[Any]):
    """A list, with the place of each index."""

    places: dict[Any, Place]


class Real(float):
    """A number that prints as it was written."""

    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = str(text)
        return number

    def __str__(self) -> str:
        return self._text


def place_of(data: Any, path: tuple[str | int, ...], start: Place) -> Place:
    """The line that a path into a document leads to, as far as it can be followed."""
    place = start
    for part in path:
        if part in getattr(data, "places", ()):
            place, data = data.places[part], data[part]
    return place


def read_yaml(file: Path) -> Any:
    return parse_yaml(file, read_text(file, MAX_BYTES))


def parse_yaml(file: Path, text: str) -> Any:
    try:
        node = yaml_tree(text)
        return None if node is None else _Reader(file).value(node)
    except YAMLError as error:
        raise _syntax_error(file, text, error) from None
    except PastLimit as limit:
        raise Place(file, limit.line).error(str(limit)) from None


def _syntax_error(file: Path, text: str, error: YAMLError) -> InputError:
    mark = getattr(error, "problem_mark", None)
    number = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    line = (text.split("\n")[number : number + 1] or [""])[0]
    problem = " ".join(filter(None, (getattr(error, part, None) for part in ("context", "problem", "reason"))))
    opened = getattr(error, "context_mark", None)
    if opened and opened.line < number and re.search("flow|quoted|simple key", getattr(error, "context", None) or ""):
        # The parser stumbles some way after the bracket, quote or key that was left unfinished.
        problem += f" on line {number + 1}"
        number, line = opened.line, text.split("\n")[opened.line]
    if pasted := re.search(r"^ *(-|[\w-]+:)?\u00a0.*", text, re.MULTILINE):  # the parser stumbles on a later line
        number, line = text.count("\n", 0, pasted.start()), pasted[0]
    if "\t" in line:
        hint = "Indent with spaces, not tabs."
    elif "\u00a0" in line:
        hint = "This line holds a no-break space. Type a plain one in its place."
    elif line.startswith("```") or text.startswith("```"):
        hint = "Remove the lines of ``` around it."
    elif "${" in line:
        hint = 'Inside { } or [ ], put quotes around a value that holds ${…}, as in {id: "${order}"}.'
    elif "flow" in problem:
        hint = "Close each { and [, and put quotes around text within them that holds a comma or a colon."
    elif "escape" in problem:
        hint = "Put text that holds a backslash in 'single quotes'."
    else:
        hint = "Check the indentation, and put quotes around text that holds a colon or starts with a symbol."
    return Place(file, number + 1).error(f"not valid YAML: {problem}\n    {line.strip()[:200]}\n  {hint}")


class _Reader:
    def __init__(self, file: Path) -> None:
        self._file = file

    def _place(self, node: Any) -> Place:
        return Place(self._file, node.start_mark.line + 1)

    def value(self, node: Any) -> Any:
        if isinstance(node, MappingNode):
            return self._mapping(node)
        if isinstance(node, SequenceNode):
            items = Items(self.value(item) for item in node.value)
            items.places = dict(enumerate(map(self._place, node.value)))
            return items
        return self._scalar(node)

    def _mapping(self, node: MappingNode) -> Fields:
        fields, own = Fields(), set()
        fields.places = {}
        for key, item in node.value:
            place = self._place(key)
            if not isinstance(key, ScalarNode):
                raise place.error("a key must be plain text. Put quotes around a value that starts with { or [.")
            value = self.value(item)
            if value is None and _AFTER_A_DIGIT_AND_COMMA.match(key.start_mark.buffer, key.start_mark.pointer):
                raise place.error(f"the comma before {key.value} ends the value. Write numbers as in 1234.5.")
            if str(key.tag).endswith(":merge"):
                for merged in value if isinstance(value, list) else [value]:
                    if not isinstance(merged, Fields):
                        raise place.error("<< takes a mapping, or a list of them")
                    for name in [name for name in merged if name not in fields]:
                        fields[name], fields.places[name] = merged[name], merged.places[name]
            elif key.value in own:
                raise place.error(f"{key.value} is given twice; the first is on line {fields.places[key.value].line}")
            else:
                own.add(key.value)
                fields[key.value], fields.places[key.value] = value, place
        return fields

    def _scalar(self, node: ScalarNode) -> Any:
        text: str = node.value
        match str(node.tag).removeprefix("tag:yaml.org,2002:"):
            case "null":
                return None
            case "bool":
                return text.lower() in ("true", "yes", "on", "y")
            case "int":
                return int(text) if re.fullmatch(r"-?(0|[1-9](_?[0-9]){0,99})", text) else text
            case "float":
                return Real(text) if _REAL.fullmatch(text) else text
            case "binary":
                try:
                    return base64.b64decode(text)
                except ValueError:
                    raise self._place(node).error("!!binary takes base64 text") from None
            case "str" | "timestamp" | "value" | "merge":
                return text
        raise self._place(node).error(
            f"the tag {node.tag} means nothing here. Put quotes around text that starts with !"
        )
