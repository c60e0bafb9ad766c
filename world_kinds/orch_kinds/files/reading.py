"""Which tables a set of files makes, and what they are called."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping
from collections.abc import Collection as Names
from dataclasses import dataclass
from typing import Any

from orch_kinds.nested import Collection, Item, Layout, Shape
from orchestrator.plugin import Row, jsonable

from .formats import Document, Unparsable, is_structured, parse, text_in

FILES = "files"
MOST_TEXT = 100_000  # bytes
MOST_PARSED = 64 << 20
Listing = Mapping[str, tuple[str | None, int, int]]
"""Each file's digest, size and mode."""
Part = tuple[str, str | None]
"""A file, and one of its top-level keys if it holds several collections."""


def _is_collection(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list) and all(isinstance(item, dict) for item in items)


def _holds_collections(data: Any) -> bool:
    """`{"orders": [...], "users": {...}}` does. `{"o-1": {...}, "o-2": {...}}` is one collection."""
    if not isinstance(data, dict) or not all(re.fullmatch(r"[^\W\d][^\d@.]*(_v\d)?", name) for name in data):
        return False
    return any(map(_is_collection, data.values()))


def _items(name: str, value: Any) -> tuple[Shape, list[Item]]:
    if isinstance(value, dict):
        return "mapping", list(value.items())
    return ("list", [(None, item) for item in value]) if isinstance(value, list) else ("single", [(name, value)])


def _names(part: Part) -> list[str]:
    """From the shortest to one that no other part can have."""
    path, key = part
    stem, inner = posixpath.splitext(path)[0], "" if key is None else f".{key}"
    return [key or posixpath.basename(stem), stem + inner, path + inner, f"./{path}{inner}"]


@dataclass(frozen=True)
class File:
    digest: str | None
    row: Row
    """In the table of files."""
    document: Document | None = None
    split: bool = False

    def parts(self, path: str) -> dict[Part, Any]:
        if self.document is None:
            return {}
        data = self.document.data
        return {(path, key): value for key, value in data.items()} if self.split else {(path, None): data}


class Reading:
    """The tables at one moment. What was settled for an `earlier` one stays: names, keys and unchanged tables."""

    def __init__(
        self, listing: Listing, content: Callable[[str], bytes], named: Names[str], earlier: "Reading | None"
    ) -> None:
        self.files: dict[str, File] = {}
        self.names: dict[Part, str] = dict(earlier.names) if earlier else {}
        self.collections: dict[str, Collection] = {}
        self._layouts: dict[str, Layout] = dict(earlier._layouts) if earlier else {}
        self._split: dict[str, bool] = dict(earlier._split) if earlier else {}
        before = earlier.files if earlier else {}
        for path, (digest, size, _) in listing.items():
            unchanged = path in before and before[path].row and before[path].digest == digest
            self.files[path] = before[path] if unchanged else self._file(path, digest, size, content, path in named)
        for path in named:  # a file that a tool will create has its table from the start
            if path not in listing and is_structured(path) and not self._split.get(path):
                self.files[path] = File(None, {}, parse(path, b""))
        parts = {part: value for path, file in self.files.items() for part, value in file.parts(path).items()}
        self._name([part for part in parts if part not in self.names])
        for part, value in parts.items():
            name, file = self.names[part], self.files[part[0]]
            kept = earlier.collections.get(name) if earlier and before.get(part[0]) is file else None
            self.collections[name] = kept or self._collection(name, value, file)
        rows = [(None, file.row) for file in self.files.values() if file.row]
        self.collections[FILES] = Collection(FILES, Layout("list", "path"), rows, header=("path", "content", "digest"))

    def _file(self, path: str, digest: str | None, size: int, content: Callable[[str], bytes], named: bool) -> File:
        row: Row = {"path": path, "content": None, "digest": None}
        if digest is None:
            return File(digest, {**row, "error": "it cannot be read"})
        parsable = is_structured(path) and size <= MOST_PARSED
        data = content(path) if parsable or size <= MOST_TEXT else None
        if parsable and data is not None:
            try:
                document = parse(path, data)
                value = jsonable(document.data)
            except Unparsable as error:
                row["error"] = str(error)
            else:
                split = isinstance(value, dict) and self._split.get(path, _holds_collections(value))
                if split or named or path in self._split or isinstance(value, list) or _is_collection(value):
                    self._split.setdefault(path, split)
                    return File(digest, row, document, split)
                return File(digest, {**row, "content": value})  # one record to a file
        text = text_in(data) if data is not None and size <= MOST_TEXT else None
        return File(digest, {**row, "digest": digest} if text is None else {**row, "content": text})

    def _name(self, parts: list[Part]) -> None:
        taken = {FILES, *(name.lower() for name in self.names.values())}
        wanted = Counter(name for part in parts for name in {one.lower() for one in _names(part)})
        for part in parts:
            free = (name for name in _names(part) if wanted[name.lower()] == 1 and name.lower() not in taken)
            self.names[part] = next((name for name in free if not name.lower().startswith("_orch")), _names(part)[-1])

    def _collection(self, name: str, value: Any, file: File) -> Collection:
        shape, items = _items(name, jsonable(value))
        layout = self._layouts.get(name)
        if layout is None or layout.shape != shape:
            layout = Layout.of(name, shape, items)
            if items or layout.key:
                self._layouts[name] = layout
        header = file.document.header if file.document else ()
        return Collection(name, layout, items, header=header)
