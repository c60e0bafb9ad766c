"""The host's side of a `files` world."""

import json
import posixpath
import re
import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path, PurePosixPath
from typing import Any

from orch_kinds.nested import Collection, Edit, NestedStore
from orchestrator.plugin import HelperError, Runtime, WorldUnavailable, WorldUsageError

from .formats import Unparsable
from .reading import FILES, Reading

_SOURCE = Path(__file__).with_name("inside.py")
_MANIFEST = "files.json"
_MARK = "_orch_canary_"
_GLOB = re.compile(r"[*?[]")


def _named(paths: Sequence[str]) -> list[str]:
    return [posixpath.normpath(path) for path in paths if not _GLOB.search(path)]


def _fixed_part(pattern: str) -> str:
    """A path as it is, or the folder in which a glob starts."""
    glob = _GLOB.search(pattern)
    return posixpath.normpath(posixpath.dirname(pattern[: glob.start()]) if glob else pattern)


class Frozen:
    """A baseline: the list of its files, and their contents by digest."""

    def __init__(self, folder: Path, paths: Sequence[str]) -> None:
        self.folder = folder
        manifest = json.loads((folder / _MANIFEST).read_text())
        self.files, self.folders = manifest["files"], manifest["folders"]
        self.reading = Reading(self.files, lambda path: self.source(path).read_bytes(), _named(paths), None)

    def source(self, path: str) -> Path:
        return self.folder / str(self.files[path][0])


class FilesStore(NestedStore):
    def __init__(self, runtime: Runtime, paths: Sequence[str], frozen: Frozen | None) -> None:
        super().__init__(frozen.reading.collections if frozen else None)
        self._runtime, self._paths = runtime, paths
        self._root = runtime.in_repo(".")
        fixed = [runtime.in_repo(_fixed_part(path)) for path in paths]
        self.placeholders = {"path": fixed[0], "root": self._root}
        self._helper = runtime.helper(_SOURCE)
        self._lock = threading.RLock()
        self._reading = frozen.reading if frozen else None
        self._listing = frozen.files if frozen else None
        if frozen:
            self._restore(frozen)
        else:
            self._arrange(folders=[_fixed_part(path) for path in paths if path.endswith("/")])

    def _ask(self, function: str, **args: Any) -> Any:
        try:
            return self._helper.call(function, root=self._root, **args)
        except HelperError as error:
            raise WorldUnavailable(f"the world's files cannot be reached: {error}") from None

    def _scan(self) -> dict[str, Any]:
        found: dict[str, Any] = self._ask("scan", patterns=self._paths)
        files = found["files"].items()
        return {**found, "files": {path: one for path, one in files if not posixpath.basename(path).startswith(_MARK)}}

    def _arrange(self, remove: Sequence[str] = (), folders: Sequence[str] = (), modes: Any = ()) -> None:
        if remove or folders or modes:
            self._ask("arrange", remove=remove, folders=folders, modes=dict(modes))

    def _restore(self, frozen: Frozen) -> None:
        """The copy is the repo as committed, so this does again what the build did to it."""
        found = self._scan()
        extra = [*(found["files"].keys() - frozen.files.keys()), *({*found["folders"]} - {*frozen.folders})]
        self._arrange(extra, sorted({*frozen.folders} - {*found["folders"]}))
        differing = {path: one for path, one in frozen.files.items() if one[0] and one != found["files"].get(path)}
        for path in differing:
            self._runtime.put(self._runtime.in_repo(path), frozen.source(path))
        self._arrange(modes={path: mode for path, (_, _, mode) in differing.items()})

    def _read(self) -> Reading:
        with self._lock:
            listing = self._scan()["files"]
            if self._reading is None or listing != self._listing:
                earlier = None if self._baseline is None else self._reading
                self._reading = Reading(
                    listing, lambda name: self._ask("read", name=name), _named(self._paths), earlier
                )
                self._listing = listing
            return self._reading

    def _collections(self) -> Mapping[str, Collection]:
        return self._read().collections

    def _apply(self, collection: Collection, edit: Edit) -> None:
        if collection.name == FILES:
            self._apply_to_files(collection, edit)
            return
        reading = self._read()
        path, key = next(part for part, name in reading.names.items() if name == collection.name)
        document = reading.files[path].document
        assert document
        data = deepcopy(document.data)
        if key is None:
            data = _edited(collection, data, edit)
        else:
            data[key] = _edited(collection, data[key], edit)
        try:
            self._runtime.put(self._runtime.in_repo(path), document.text_of(data).encode(document.encoding))
        except (Unparsable, UnicodeError) as error:
            raise WorldUsageError(f"{path}: {error}") from None

    def _apply_to_files(self, collection: Collection, edit: Edit) -> None:
        rows = [row for _, row in collection.items]
        written = [*(row for _, row in edit.added), *({**rows[i], **values} for i, values in edit.patched.items())]
        contents = {}
        for row in written:
            path, content = posixpath.normpath(str(row["path"])), row.get("content")
            if not any(_covers(pattern, path) for pattern in self._paths):
                raise WorldUsageError(f"{path} is not among this world's paths: {', '.join(self._paths)}")
            if content is None:
                raise WorldUsageError(f"{path} needs its `content`")
            contents[path] = (content if isinstance(content, str) else json.dumps(content)).encode()
        self._arrange([rows[i]["path"] for i in (*edit.removed, *edit.patched) if rows[i]["path"] not in contents])
        for path, content in contents.items():
            self._runtime.put(self._runtime.in_repo(path), content)

    def empty(self) -> None:
        """Tables keep their files, so that a tool finds no row where it would otherwise crash."""
        reading = self._read()
        for name, collection in reading.collections.items():
            if name != FILES and collection.layout.shape != "single":
                self.delete(name, {})
        self._arrange([path for path, file in reading.files.items() if not file.document])

    def _mark_folder(self) -> str:
        first = _fixed_part(self._paths[0])
        return first if first in self._scan()["folders"] else posixpath.dirname(first)

    def mark(self, token: str) -> None:
        self._runtime.put(self._runtime.in_repo(posixpath.join(self._mark_folder(), _MARK + token)), b"")

    def marks(self) -> list[str]:
        found = self._ask("scan", patterns=[posixpath.join(self._mark_folder(), _MARK + "*")])
        return [path.rpartition(_MARK)[2] for path in found["files"]]

    def start(self) -> None:
        if self._baseline is None:
            files = self._read().files
            for path in _named(self._paths):
                if path in files and (error := files[path].row.get("error")):
                    raise WorldUsageError(f"{path}: {error}")

    def freeze(self, folder: Path) -> None:
        found = self._scan()
        for path, (digest, _, _) in found["files"].items():
            if digest:
                self._runtime.get(self._runtime.in_repo(path), folder / digest)
        (folder / _MANIFEST).write_text(json.dumps(found))


def _covers(pattern: str, path: str) -> bool:
    from pathspec import GitIgnoreSpec

    pattern = posixpath.normpath(pattern)
    if ".." in PurePosixPath(posixpath.relpath(path, _fixed_part(pattern))).parts or posixpath.isabs(path):
        return False
    return not _GLOB.search(pattern) or GitIgnoreSpec.from_lines([f"/{pattern}"]).match_file(path)


def _edited(collection: Collection, value: Any, edit: Edit) -> Any:
    shape = collection.layout.shape
    if shape == "single":
        if edit.removed:
            raise WorldUsageError(f"{collection.name} is one value, not a collection. Set it with change().")
        return edit.replaced[0]
    items, gone = list(value.items() if shape == "mapping" else enumerate(value)), set(edit.removed)
    items = [
        (key, {**item, **edit.patched[index]} if index in edit.patched else edit.replaced.get(index, item))
        for index, (key, item) in enumerate(items)
        if index not in gone
    ]
    items += edit.added
    return {str(key): item for key, item in items} if shape == "mapping" else [item for _, item in items]
