"""A copy of a definition without its secrets. Everything later reads only that copy."""

import math
import re
from typing import Any
from urllib.parse import unquote

from orchestrator.draft.secrets import MARKER, scrubbed
from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_DEPTH, MAX_VALUES

_SECRET_NAME = re.compile(
    r"(?i)(secret|token|pass(word|wd|phrase|code)|(api|access|private|secret|auth)[_-]?key|authorization|credentials?"
    r"|cookie|signature|^key|^auth|^pin)$"
)
_HEADERS = re.compile(r"(?i)(headers|query_?params)$")
_VALUES = ("default", "const", "examples", "example", "value", "properties")
_PUBLIC_HEADERS = ("content-type", "accept")
_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_SHORTEST = 8  # a shorter secret may be a word, which would be taken out of names and paths as well
_MOST_KNOWN = 500


def step(path: str, key: str | int) -> str:
    return f"{path}[{key}]" if isinstance(key, int) else f"{path}{'.' * bool(path)}{key[:60]}"


def _is_hidden(name: str, value: Any, within_hidden: bool, is_schema: bool) -> bool:
    if _SECRET_NAME.search(name[-40:]) or _HEADERS.search(name[-40:]):
        return True
    if is_schema:  # a choice of several is no credential
        return within_hidden and (name in _VALUES or (name == "enum" and isinstance(value, list) and len(value) == 1))
    return within_hidden and name.lower() not in _PUBLIC_HEADERS


class Stripper:
    """`learn` every document first: a header's value may be repeated in a description of another."""

    def __init__(self) -> None:
        self.places: list[str] = []
        self._known: set[str] = set()
        self._name, self._values = "", 0

    def learn(self, name: str, document: Any) -> Any:
        """Gives plain JSON values, with the marker where a field's name says that it holds a secret."""
        self._name, self._values = name, 0
        return self._by_name(document, "", False, 0)

    def _by_name(self, node: Any, key: str, hidden: bool, depth: int, in_map: bool = False) -> Any:
        """`in_map` is for one of a schema's `properties`, where a secret's name is only that of an argument."""
        self._values += 1
        if depth > MAX_DEPTH - 10 or self._values > MAX_VALUES:  # the contract puts a schema some levels down
            cause = f"more than {MAX_VALUES:,} values" if self._values > MAX_VALUES else "nested too deep"
            raise InputError(f"{self._name}: {cause}. The limit of depth is {MAX_DEPTH - 10}. Give only the tools.")
        if isinstance(node, list):
            return [self._by_name(one, key, hidden, depth + 1) for one in node]
        if isinstance(node, dict):
            is_map = key == "properties" and not in_map
            is_schema = in_map or (not is_map and "properties" in node)
            return {
                name: self._by_name(one, name, _is_hidden(name, one, hidden, is_schema), depth + 1, is_map)
                for name, one in node.items()
            }
        if node is None or isinstance(node, bool):
            return node
        if hidden and node != "" and not _TEMPLATE.fullmatch(str(node)):
            self._know(str(node), str(node).rpartition(" ")[2])
            return MARKER
        if isinstance(node, float):
            return float(node) if math.isfinite(node) else None
        if isinstance(node, str) and key.lower().endswith("url"):
            return self._url(node)
        return node if isinstance(node, str | int) else None

    def _know(self, *values: str) -> None:
        if len(self._known) < _MOST_KNOWN:
            self._known |= {one for one in values if len(one) >= _SHORTEST and not re.fullmatch("[a-z_]{,14}", one)}

    def _url(self, url: str) -> str:
        """Any fixed value in a query may be a key, and so may a long part of the path that is no word."""

        def hide(found: re.Match[str]) -> str:
            self._know(found[0], unquote(found[0]))
            return MARKER

        address, mark, query = url.partition("?")
        start = re.match(r"(\w+://[^/]*)?", address)
        host = start[0] if start else ""
        path = re.sub(r"(?<=/)(?=[^/{]*[0-9][a-zA-Z-]+[0-9]|[0-9]{12})[^/{]{12,}+", hide, address[len(host) : 2000])
        return re.sub(r"(?<=://).+(?=@)", hide, host[:2000]) + path + mark + re.sub(r"(?<==)[^&{]++", hide, query)

    def clean(self, name: str, node: Any, path: str = "") -> Any:
        if isinstance(node, list):
            return [self.clean(name, one, step(path, index)) for index, one in enumerate(node)]
        if isinstance(node, dict):
            pairs = ((self._text(key), one) for key, one in node.items())
            return {key: self.clean(name, one, step(path, key)) for key, one in pairs}
        if not isinstance(node, str):
            return node
        if MARKER in (text := self._text(node)):
            self.places.append(f"{name}: {path}")
        return text

    def _text(self, text: str) -> str:
        for secret in sorted((one for one in self._known if one in text), key=len, reverse=True):
            text = text.replace(secret, MARKER)
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)
        return scrubbed(text) if len(text) > _SHORTEST else text
