"""Make a copy of a definition without its secrets. Everything later reads only that copy."""

import math
import re
from typing import Any
from urllib.parse import unquote

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_DEPTH, MAX_VALUES

from ..secrets import MARKER, scrubbed

_SECRET_NAME = re.compile(
    r"(?i)(secret|token|pass(word|wd|phrase|code)|(api|access|private|secret|auth)[_-]?key|authorization|credentials?"
    r"|cookie|signature|^key|^auth|^pin)$"
)
_HEADERS = re.compile(r"(?i)(headers|query_?params)$")
_SCHEMA_KEYS_WITH_VALUES = ("default", "const", "examples", "example", "value", "properties")
_PUBLIC_HEADERS = ("content-type", "accept")
_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_SHORTEST = 8  # a shorter secret may be a word, which would be taken out of names and paths as well
_MAX_KNOWN = 500
_MAX_DEPTH = MAX_DEPTH - 10  # the contract puts a schema some levels down
_MAX_URL = 2000
# A long part of a URL's path that is no word: it has letters between digits, or starts with many digits.
_RANDOM_PATH_PART = re.compile(r"(?<=/)(?=[^/{]*[0-9][a-zA-Z-]+[0-9]|[0-9]{12})[^/{]{12,}+")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def child_path(path: str, key: str | int) -> str:
    """Return the place of a key or an item within a document, such as `model.tools[0]`."""
    if isinstance(key, int):
        return f"{path}[{key}]"
    if not path:
        return key[:60]
    return f"{path}.{key[:60]}"


class SecretStripper:
    """Strips secrets in two passes, as a header's value in one document may be repeated in the prose of another.

    Pass every document through `hide_secret_fields`, and only then through `clean_text`.
    """

    def __init__(self) -> None:
        self.places: list[str] = []
        """Where a secret was taken out."""
        self._known_secrets: set[str] = set()
        self._source = ""
        self._value_count = 0

    def hide_secret_fields(self, source: str, document: Any) -> Any:
        """Return plain JSON values, with the marker wherever a field's name says that it holds a secret."""
        self._source = source
        self._value_count = 0
        return self._hide_fields(document, key="", is_secret=False, depth=0)

    def clean_text(self, source: str, node: Any, path: str = "") -> Any:
        """Return a document whose texts and keys hold no known secret, and nothing that looks like one."""
        if isinstance(node, list):
            return [self.clean_text(source, item, child_path(path, index)) for index, item in enumerate(node)]
        if isinstance(node, dict):
            cleaned = {}
            for key, value in node.items():
                clean_key = self._without_secrets(key)
                cleaned[clean_key] = self.clean_text(source, value, child_path(path, clean_key))
            return cleaned
        if not isinstance(node, str):
            return node
        text = self._without_secrets(node)
        if MARKER in text:
            self.places.append(f"{source}: {path}")
        return text

    def _hide_fields(self, node: Any, key: str, is_secret: bool, depth: int, is_property: bool = False) -> Any:
        """`is_property` is true for one of a schema's `properties`, where a secret's name is only an argument's."""
        self._count_value(depth)
        if isinstance(node, list):
            return [self._hide_fields(item, key, is_secret, depth + 1) for item in node]
        if not isinstance(node, dict):
            return self._hide_scalar(node, key, is_secret)

        holds_properties = key == "properties" and not is_property
        is_schema = is_property or (not holds_properties and "properties" in node)
        fields = {}
        for name, value in node.items():
            is_secret_field = _is_secret_field(name, value, is_secret, is_schema)
            fields[name] = self._hide_fields(value, name, is_secret_field, depth + 1, holds_properties)
        return fields

    def _count_value(self, depth: int) -> None:
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            cause = f"more than {MAX_VALUES:,} values"
        elif depth > _MAX_DEPTH:
            cause = "nested too deep"
        else:
            return
        raise InputError(f"{self._source}: {cause}. The limit of depth is {_MAX_DEPTH}. Give only the tools.")

    def _hide_scalar(self, value: Any, key: str, is_secret: bool) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if is_secret and value != "" and not _TEMPLATE.fullmatch(str(value)):
            last_word = str(value).rpartition(" ")[2]  # the token of "Bearer TOKEN"
            self._remember(str(value), last_word)
            return MARKER
        if isinstance(value, float) and math.isfinite(value):
            return float(value)
        if isinstance(value, str) and key.lower().endswith("url"):
            return self._hide_in_url(value)
        if isinstance(value, str | int):
            return value
        return None

    def _hide_in_url(self, url: str) -> str:
        """Hide a URL's login, each random part of its path and each fixed value of its query. Any may be a key."""

        def hide(found: re.Match[str]) -> str:
            self._remember(found[0], unquote(found[0]))
            return MARKER

        address, question_mark, query = url.partition("?")
        origin_match = re.match(r"\w+://[^/]*", address)
        origin = origin_match[0] if origin_match else ""
        path = _RANDOM_PATH_PART.sub(hide, address[len(origin) : _MAX_URL])
        origin = re.sub(r"(?<=://).+(?=@)", hide, origin[:_MAX_URL])
        query = re.sub(r"(?<==)[^&{]++", hide, query)
        return origin + path + question_mark + query

    def _remember(self, *secrets: str) -> None:
        if len(self._known_secrets) >= _MAX_KNOWN:
            return
        for secret in secrets:
            may_be_a_word = len(secret) < _SHORTEST or re.fullmatch("[a-z_]{,14}", secret)
            if not may_be_a_word:
                self._known_secrets.add(secret)

    def _without_secrets(self, text: str) -> str:
        present = [secret for secret in self._known_secrets if secret in text]
        for secret in sorted(present, key=len, reverse=True):
            text = text.replace(secret, MARKER)
        text = _UNPRINTABLE.sub("", text)
        if len(text) > _SHORTEST:
            text = scrubbed(text)
        return text


def _is_secret_field(name: str, value: Any, within_secret: bool, in_schema: bool) -> bool:
    ending = name[-40:]
    if _SECRET_NAME.search(ending) or _HEADERS.search(ending):
        return True
    if not within_secret:
        return False
    if not in_schema:
        return name.lower() not in _PUBLIC_HEADERS
    if name == "enum":
        return isinstance(value, list) and len(value) == 1  # a choice of several is no credential
    return name in _SCHEMA_KEYS_WITH_VALUES
