"""One copy of each of the user's files that a command reads.

A result is cached, resumed and regraded by fingerprints of its inputs. If a file were fingerprinted at one moment and
read at another, an edit in between would store the result of one version under the name of the other. So the first use
of a file copies it, and every later read and every fingerprint comes from that copy. The first answer also stands for
a file that is missing, and for the matches of a glob.

Readers such as a kind's `Store.load` are given paths, which they need for their messages and to find included files.
They get the copy through `open_input` or `read_text`, while an `InputFiles` is `in_use`.
"""

import errno
import glob
import hashlib
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from orchestrator.wording import natural

T = TypeVar("T")
_PIECE = 1 << 20
_in_use: ContextVar["tuple[InputFiles, set[Path]] | None"] = ContextVar("input_files", default=None)


@dataclass(frozen=True)
class _Copy:
    """Where a file's bytes are among all the copies."""

    start: int
    end: int
    digest: str


class _CopyStream(io.RawIOBase):
    def __init__(self, store: IO[bytes], copy: _Copy) -> None:
        self._store = store
        self._position = copy.start
        self._end = copy.end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self._store.fileno(), min(len(buffer), self._end - self._position), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class InputFiles:
    """The copies, which lie in one temporary file without a name. Any thread may use them."""

    def __init__(self, root: Path | None = None) -> None:
        """`root` is the folder under which a cluster's worker has the caller's files, by their whole paths."""
        self._root = root
        self._store = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return what was first computed for this key."""
        with self._lock:
            if key not in self._results:
                self._results[key] = compute()
            result: T = self._results[key]
            return result

    def located(self, path: Path) -> Path:
        """Return where a file is on this machine, with its links followed."""
        if self._root and not path.is_relative_to(self._root):
            path = self._root / path.relative_to(path.anchor)
        return self.once(("located", path), lambda: Path(os.path.realpath(path)))

    def is_file(self, path: Path) -> bool:
        copy = self._copy(path)
        return isinstance(copy, _Copy) or copy.errno != errno.ENOENT

    def has_copy(self, real_path: Path) -> bool:
        """Whether this file has been read already."""
        return isinstance(self._results.get(("copy", real_path)), _Copy)

    def digest(self, path: Path) -> str:
        """Return the SHA-256 of a file, which is empty if it cannot be read."""
        copy = self._copy(path)
        return copy.digest if isinstance(copy, _Copy) else ""

    def size(self, path: Path) -> int:
        copy = self._copy(path)
        return copy.end - copy.start if isinstance(copy, _Copy) else 0

    def open(self, path: Path) -> IO[bytes]:
        """Open a file's copy, to be read from start to end. Raises the `OSError` that copying it met."""
        copy = self._copy(path)
        if isinstance(copy, OSError):
            raise OSError(copy.errno, copy.strerror, str(path))
        return io.BufferedReader(_CopyStream(self._store, copy))

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            return file.read()

    def has_changed(self, path: Path) -> bool:
        """Whether the file on the disk is no longer as its copy."""
        return InputFiles(self._root).digest(path) != self.digest(path)

    def matching(self, folder: Path, pattern: str) -> list[Path]:
        """Return the files that a name or a glob stands for, in natural order, so that 2.sql comes before 10.sql."""

        def find() -> list[Path]:
            if self.is_file(folder / pattern):
                return [folder / pattern]
            start = (self._root or Path("/")) if os.path.isabs(pattern) else folder
            names = glob.glob(pattern.lstrip("/"), root_dir=start, recursive=True)
            names.sort(key=lambda name: (natural(name), name))
            return [start / name for name in names if self.is_file(start / name)]

        return self.once(("matching", folder, pattern), find)

    @contextmanager
    def in_use(self) -> Iterator[set[Path]]:
        """Have `open_input` give these copies, within this block and thread. The set gains each path that it opens."""
        opened: set[Path] = set()
        token = _in_use.set((self, opened))
        try:
            yield opened
        finally:
            _in_use.reset(token)

    def _copy(self, path: Path) -> _Copy | OSError:
        try:
            real_path = self.located(path)
        except ValueError:  # no file has a null byte in its name
            return _missing()
        return self.once(("copy", real_path), lambda: self._take(real_path))

    def _take(self, path: Path) -> _Copy | OSError:
        if not os.path.isfile(path):
            return _missing()
        try:
            file = path.open("rb")
        except OSError as error:
            return error
        start = self._store.seek(0, os.SEEK_END)
        digest = hashlib.sha256()
        with file:
            while piece := file.read(_PIECE):
                digest.update(piece)
                self._store.write(piece)
        self._store.flush()
        return _Copy(start, self._store.tell(), digest.hexdigest())


def _missing() -> OSError:
    return OSError(errno.ENOENT, os.strerror(errno.ENOENT))


def inputs_in_use() -> InputFiles | None:
    current = _in_use.get()
    return current[0] if current else None


def open_input(path: Path) -> IO[bytes]:
    """Open a user's file as it was when the command first read it. It can only be read from start to end."""
    current = _in_use.get()
    if current is None:
        return path.open("rb")
    inputs, opened = current
    opened.add(path)
    return inputs.open(path)


def is_input(path: Path) -> bool:
    """Whether there was such a file when the command first looked for it."""
    inputs = inputs_in_use()
    return inputs.is_file(path) if inputs else os.path.isfile(path)
