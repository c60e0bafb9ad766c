"""The host's side of a `files` world."""

import json
import posixpath
import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orch_kinds.nested import Collection, Edit, NestedStore
from orchestrator.plugin import HelperError, Row, Runtime, WorldUnavailable, WorldUsageError

from .formats import Unparsable, encoded
from .paths import WorldPaths, fixed_part
from .tables import FILES, Entry, Tables

_HELPER_SOURCE = Path(__file__).with_name("inside.py")
_MANIFEST = "files.json"
_MARK = "_orch_canary_"


@dataclass(frozen=True)
class Listing:
    """The files and folders of a world, without the canaries' marks."""

    files: dict[str, Entry]
    folders: list[str]

    @classmethod
    def of(cls, scan: Mapping[str, Any]) -> "Listing":
        files = {}
        for path, entry in scan["files"].items():
            if not posixpath.basename(path).startswith(_MARK):
                files[path] = Entry(*entry)
        return cls(files, scan["folders"])


class Baseline:
    """A frozen world: a folder that has its listing, and each file's contents under the file's digest."""

    def __init__(self, folder: Path, paths: WorldPaths) -> None:
        self.folder = folder
        self.listing = Listing.of(json.loads((folder / _MANIFEST).read_text()))
        self.tables = Tables(self.listing.files, lambda path: self.source(path).read_bytes(), paths, None)

    def source(self, path: str) -> Path:
        return self.folder / str(self.listing.files[path].digest)


class FilesStore(NestedStore):
    """The files in the agent's copy of the repo. With no `baseline`, the world is being built."""

    def __init__(self, runtime: Runtime, paths: WorldPaths, baseline: Baseline | None) -> None:
        super().__init__(baseline.tables.collections if baseline else None)
        self._runtime = runtime
        self._paths = paths
        self._root = runtime.in_repo(".")
        # `in_repo` refuses a path that leads outside the repo, so every pattern goes through it.
        starts = [runtime.in_repo(fixed_part(pattern)) for pattern in paths.patterns]
        self.placeholders = {"path": starts[0], "root": self._root}
        self._helper = runtime.helper(_HELPER_SOURCE)
        self._lock = threading.RLock()
        self._last_tables: Tables | None = None
        self._last_files: dict[str, Entry] | None = None
        if baseline:
            self._last_tables = baseline.tables
            self._last_files = baseline.listing.files
            self._restore(baseline)
        else:
            self._arrange(folders=[fixed_part(pattern) for pattern in paths.patterns if pattern.endswith("/")])

    def _ask(self, function: str, **args: Any) -> Any:
        try:
            return self._helper.call(function, root=self._root, **args)
        except HelperError as error:
            raise WorldUnavailable(f"the world's files cannot be reached: {error}") from None

    def _scan(self) -> Listing:
        return Listing.of(self._ask("scan", patterns=self._paths.patterns))

    def _content(self, path: str) -> bytes:
        content: bytes = self._ask("read", name=path)
        return content

    def _put(self, path: str, content: bytes | Path) -> None:
        self._runtime.put(self._runtime.in_repo(path), content)

    def _arrange(
        self, *, remove: Sequence[str] = (), folders: Sequence[str] = (), modes: Mapping[str, int] | None = None
    ) -> None:
        if remove or folders or modes:
            self._ask("arrange", remove=remove, folders=folders, modes=modes or {})

    def _restore(self, baseline: Baseline) -> None:
        """Do again what the build did to the files, as each copy starts as the repo was committed."""
        wanted = baseline.listing
        found = self._scan()
        extra_files = found.files.keys() - wanted.files.keys()
        extra_folders = set(found.folders) - set(wanted.folders)
        missing_folders = set(wanted.folders) - set(found.folders)
        self._arrange(remove=[*extra_files, *extra_folders], folders=sorted(missing_folders))
        modes = {}
        for path, entry in wanted.files.items():
            if entry.digest and entry != found.files.get(path):
                self._put(path, baseline.source(path))
                modes[path] = entry.mode
        self._arrange(modes=modes)

    def _read(self) -> Tables:
        with self._lock:
            files = self._scan().files
            if self._last_tables is None or files != self._last_files:
                # Until the build is over, no name or key is settled.
                earlier = None if self._baseline is None else self._last_tables
                self._last_tables = Tables(files, self._content, self._paths, earlier)
                self._last_files = files
            return self._last_tables

    def _collections(self) -> Mapping[str, Collection]:
        return self._read().collections

    def _apply(self, collection: Collection, edit: Edit) -> None:
        if collection.name == FILES:
            self._apply_to_files(collection, edit)
            return
        tables = self._read()
        path, key = tables.part_named(collection.name)
        file = tables.files[path]
        assert file.document
        data = deepcopy(file.document.data)
        if key is None:
            data = _edited(collection, data, edit)
        else:
            data[key] = _edited(collection, data[key], edit)
        try:
            text = file.document.text_of(data)
        except Unparsable as error:
            raise WorldUsageError(f"{path}: {error}") from None
        original = self._content(path) if file.digest else b""
        self._put(path, self._encoded(path, text, original))

    def _encoded(self, path: str, text: str, original: bytes) -> bytes:
        encoding = self._paths.encoding_for(path)
        try:
            return encoded(text, original, encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise WorldUsageError(f"{path}: {character!r} cannot be written in {encoding or 'Unicode'}") from None

    def _apply_to_files(self, collection: Collection, edit: Edit) -> None:
        rows = [row for _, row in collection.items]
        written = [row for _, row in edit.added]
        written += [{**rows[index], **values} for index, values in edit.patched.items()]
        contents = {}
        for row in written:
            path = posixpath.normpath(str(row["path"]))
            contents[path] = self._content_of_row(path, row)
        # A file whose path was changed is removed from the old one.
        old_paths = [rows[index]["path"] for index in (*edit.removed, *edit.patched)]
        self._arrange(remove=[path for path in old_paths if path not in contents])
        for path, content in contents.items():
            self._put(path, content)

    def _content_of_row(self, path: str, row: Row) -> bytes:
        if not self._paths.covers(path):
            raise WorldUsageError(f"{path} is not among this world's paths: {', '.join(self._paths.patterns)}")
        content = row.get("content")
        if content is None:
            raise WorldUsageError(f"{path} needs its `content`")
        if not isinstance(content, str):
            content = json.dumps(content)
        return self._encoded(path, content, b"")

    def empty(self) -> None:
        """Remove every row. Tables keep their files, so that a tool finds no row where it would otherwise crash."""
        tables = self._read()
        for name, collection in tables.collections.items():
            if name != FILES and collection.layout.shape != "single":
                self.delete(name, {})
        self._arrange(remove=[path for path, file in tables.files.items() if not file.document])

    def _mark_folder(self) -> str:
        first = fixed_part(self._paths.patterns[0])
        if first in self._scan().folders:
            return first
        return posixpath.dirname(first)

    def mark(self, token: str) -> None:
        self._put(posixpath.join(self._mark_folder(), _MARK + token), b"")

    def marks(self) -> list[str]:
        scan = self._ask("scan", patterns=[posixpath.join(self._mark_folder(), _MARK + "*")])
        return [path.rpartition(_MARK)[2] for path in scan["files"]]

    def start(self) -> None:
        """Fail the build for a named file that cannot be parsed, and for any table whose encoding must be named."""
        if self._baseline is not None:
            return
        named = self._paths.named
        for path, file in self._read().files.items():
            error = file.row.get("error")
            if file.has_wrong_encoding:
                raise WorldUsageError(error)
            if error and path in named:
                raise WorldUsageError(f"{path}: {error}")

    def freeze(self, folder: Path) -> None:
        listing = self._scan()
        for path, entry in listing.files.items():
            if entry.digest:
                self._runtime.get(self._runtime.in_repo(path), folder / entry.digest)
        (folder / _MANIFEST).write_text(json.dumps({"files": listing.files, "folders": listing.folders}))


def _edited(collection: Collection, value: Any, edit: Edit) -> Any:
    """Return the data of a collection after an edit."""
    shape = collection.layout.shape
    if shape == "single":
        if edit.removed:
            raise WorldUsageError(f"{collection.name} is one value, not a collection. Set it with change().")
        return edit.replaced[0]

    old_items = value.items() if shape == "mapping" else enumerate(value)
    removed = set(edit.removed)
    items: list[tuple[Any, Any]] = []
    for index, (key, item) in enumerate(old_items):
        if index in removed:
            continue
        if index in edit.patched:
            items.append((key, {**item, **edit.patched[index]}))
        else:
            items.append((key, edit.replaced.get(index, item)))
    items += edit.added
    if shape == "mapping":
        return {str(key): item for key, item in items}
    return [item for _, item in items]
