"""Work out which tables a set of files makes, and what they are called.

A table's name, key and columns are inferred from the data, so an agent's edit could change them, and every row would
then seem to have changed. Each reading therefore starts from the one before it, and keeps what that one settled.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from orch_kinds.nested import Collection, Item, Layout, Shape
from orchestrator.formats.text import WrongEncoding
from orchestrator.plugin import Row, jsonable

from .formats import Document, Unparsable, encoding_advice, is_structured, parse, text_in, why_not_text
from .paths import WorldPaths

FILES = "files"
MOST_TEXT = 100_000  # bytes
MOST_PARSED = 64 << 20  # bytes
_COLLECTION_NAME = re.compile(r"[^\W\d][^\d@.]*(_v\d)?")


class Entry(NamedTuple):
    """A file as the sandbox lists it. One that cannot be read has no digest."""

    digest: str | None
    size: int
    mode: int


class Part(NamedTuple):
    """The source of one table: a file, and one of its top-level keys if it holds several collections."""

    path: str
    key: str | None


@dataclass(frozen=True)
class File:
    digest: str | None
    row: Row
    """Its row in the table of files. This is empty if the file does not exist yet."""
    document: Document | None = None
    """Its data, if it makes tables."""
    is_split: bool = False
    """Whether each of its top-level keys is a table."""
    has_wrong_encoding: bool = False

    def parts(self, path: str) -> dict[Part, Any]:
        if self.document is None:
            return {}
        if self.is_split:
            return {Part(path, key): value for key, value in self.document.data.items()}
        return {Part(path, None): self.document.data}


class Tables:
    """The tables of a world at one moment. `content` returns a file's bytes."""

    def __init__(
        self, listing: Mapping[str, Entry], content: Callable[[str], bytes], paths: WorldPaths, earlier: "Tables | None"
    ) -> None:
        self.files: dict[str, File] = {}
        self.collections: dict[str, Collection] = {}
        self.names: dict[Part, str] = {}
        self._paths = paths
        self._named = paths.named
        self._layouts: dict[str, Layout] = {}
        self._is_split: dict[str, bool] = {}
        self._headers: dict[str, tuple[str, ...]] = {}
        self._titles: dict[str, int] = {}
        """How many rows stood above each header at first."""
        if earlier:
            self.names.update(earlier.names)
            self._layouts.update(earlier._layouts)
            self._is_split.update(earlier._is_split)
            self._headers.update(earlier._headers)
            self._titles.update(earlier._titles)
        self._read_files(listing, content, earlier)
        self._make_collections(earlier)

    def part_named(self, name: str) -> Part:
        parts = {table: part for part, table in self.names.items()}
        return parts[name]

    def _read_files(
        self, listing: Mapping[str, Entry], content: Callable[[str], bytes], earlier: "Tables | None"
    ) -> None:
        before = earlier.files if earlier else {}
        for path, entry in listing.items():
            if path in before and before[path].row and before[path].digest == entry.digest:
                self.files[path] = before[path]
            else:
                self.files[path] = self._read_file(path, entry, content)
        # A file that a tool will create has its table from the start.
        for path in self._named:
            if path not in listing and is_structured(path) and not self._is_split.get(path):
                self.files[path] = File(None, {}, parse(path, b""))

    def _read_file(self, path: str, entry: Entry, content: Callable[[str], bytes]) -> File:
        if entry.digest is None:
            return File(None, _row(path, error="it cannot be read"))
        if is_structured(path) and entry.size <= MOST_PARSED:
            return self._structured_file(path, entry.digest, content(path))
        if entry.size > MOST_TEXT:
            return File(entry.digest, _row(path, digest=entry.digest))
        return File(entry.digest, self._text_row(path, entry.digest, content(path)))

    def _text_row(self, path: str, digest: str, data: bytes) -> Row:
        """Return the row for a file that is not parsed: it has the text of a small text file, or else the digest."""
        if len(data) <= MOST_TEXT:
            text = text_in(data, self._paths.encoding_for(path))
            if text is not None:
                return _row(path, content=text)
            advice = why_not_text(path, data, self._paths.encoding_for(path))
            if advice:
                return _row(path, digest=digest, error=advice)
        return _row(path, digest=digest)

    def _structured_file(self, path: str, digest: str, data: bytes) -> File:
        encoding = self._paths.encoding_for(path)
        try:
            document = parse(path, data, encoding, self._headers.get(path, ()))
        except Unparsable as error:
            return File(digest, {**self._text_row(path, digest, data), "error": str(error)})
        except WrongEncoding as error:
            advice = encoding_advice(error, path, encoding)
            return File(digest, _row(path, digest=digest, error=advice), has_wrong_encoding=True)

        value = jsonable(document.data)
        is_split = isinstance(value, dict) and self._is_split.get(path, _holds_collections(value))
        is_known_table = path in self._named or path in self._is_split
        if not (is_split or is_known_table or isinstance(value, list) or _is_collection(value)):
            return File(digest, _row(path, content=value))  # The file holds one record.
        self._is_split.setdefault(path, is_split)
        if document.header:
            self._headers.setdefault(path, document.header)
            self._titles.setdefault(path, document.rows_above_header)
        row = _row(path)
        if document.rows_above_header > self._titles.get(path, 0):
            # The new row is in no table, so without this the write would pass for no change at all.
            row = _row(path, digest=digest, error="a row was written above its header")
        return File(digest, row, document, is_split)

    def _make_collections(self, earlier: "Tables | None") -> None:
        parts: dict[Part, Any] = {}
        for path, file in self.files.items():
            parts.update(file.parts(path))
        self._name([part for part in parts if part not in self.names])
        for part, value in parts.items():
            name = self.names[part]
            file = self.files[part.path]
            if earlier and earlier.files.get(part.path) is file:
                self.collections[name] = earlier.collections[name]
            else:
                self.collections[name] = self._collection(name, value, file)
        rows = [(None, file.row) for file in self.files.values() if file.row]
        self.collections[FILES] = Collection(FILES, Layout("list", "path"), rows, header=("path", "content", "digest"))

    def _name(self, parts: list[Part]) -> None:
        """Give each new part the shortest of its possible names that no other part has or could have."""
        taken = {FILES, *(name.lower() for name in self.names.values())}
        claims: Counter[str] = Counter()
        for part in parts:
            claims.update({name.lower() for name in _possible_names(part)})

        def is_free(name: str) -> bool:
            return claims[name] == 1 and name not in taken and not name.startswith("_orch")

        for part in parts:
            possible = _possible_names(part)
            free = [name for name in possible if is_free(name.lower())]
            self.names[part] = free[0] if free else possible[-1]

    def _collection(self, name: str, value: Any, file: File) -> Collection:
        assert file.document
        shape, items = _items(name, jsonable(value))
        layout = self._layouts.get(name)
        if layout is None or layout.shape != shape:
            layout = Layout.of(name, shape, items)
            if items or layout.key:
                self._layouts[name] = layout
        return Collection(name, layout, items, header=file.document.header)


def _row(path: str, **values: Any) -> Row:
    return {"path": path, "content": None, "digest": None, **values}


def _is_collection(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _holds_collections(data: dict[str, Any]) -> bool:
    """Return whether each top-level key names a collection.

    That is so in `{"orders": [...], "users": {...}}`, whereas `{"o-1": {...}, "o-2": {...}}` is one collection.
    """
    if not all(_COLLECTION_NAME.fullmatch(name) for name in data):
        return False
    return any(_is_collection(value) for value in data.values())


def _items(name: str, value: Any) -> tuple[Shape, list[Item]]:
    if isinstance(value, dict):
        return "mapping", list(value.items())
    if isinstance(value, list):
        return "list", [(None, item) for item in value]
    return "single", [(name, value)]


def _possible_names(part: Part) -> list[str]:
    """Return a part's possible names, from the shortest to one that no other part can have."""
    stem = posixpath.splitext(part.path)[0]
    key_suffix = "" if part.key is None else f".{part.key}"
    return [
        part.key or posixpath.basename(stem),
        stem + key_suffix,
        part.path + key_suffix,
        f"./{part.path}{key_suffix}",
    ]
