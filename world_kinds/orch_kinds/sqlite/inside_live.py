"""Inside the sandbox: reads the live database's file and log, to find where its rows may have changed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sqlite3
import struct

from .inside_btree import BaselineTrees, Places, Read, Unsure, spans
from .inside_keyed import keys
from .inside_mirror import Mirror
from .inside_schema import backing, stored_key

_MALFORMED = (Unsure, IndexError, struct.error, UnicodeDecodeError)
_LOG_HEADER, _FRAME_HEADER, _INDEX_HEADER = 32, 24, 48


def _table_roots(connection: sqlite3.Connection, schema: str) -> dict[str, tuple[int, str]]:
    rows = connection.execute(f"SELECT name, rootpage, sql FROM {schema}.sqlite_master WHERE type = 'table'")
    return {name: (root, sql) for name, root, sql in rows}


class LiveFiles:
    """The live database's files, opened for one reading of the changes.

    It has to outlast the connection: closing any descriptor of a file drops all this process's locks on it.
    """

    def __init__(self, path: str, mirror: Mirror | None) -> None:
        self._path = os.path.realpath(path)
        self._mirror = mirror
        self._open: dict[str, int] = {}

    def close(self) -> None:
        for fd in self._open.values():
            os.close(fd)

    def _fd(self, suffix: str) -> int | None:
        if suffix not in self._open:
            with contextlib.suppress(FileNotFoundError):
                self._open[suffix] = os.open(self._path + suffix, os.O_RDONLY)
        return self._open.get(suffix)

    def _read(self, suffix: str, size: int, at: int = 0) -> bytes:
        fd = self._fd(suffix)
        return b"" if fd is None else os.pread(fd, size, at)

    def digest(self) -> str:
        digest = hashlib.sha1()
        whole = ["", "-wal"]
        fd = self._fd("")
        if self._mirror and fd is not None:
            digest.update(self._mirror.difference(fd).digest)
            whole.remove("")
        for suffix in whole:
            at = 0
            while chunk := self._read(suffix, 1 << 18, at):
                digest.update(chunk)
                at += len(chunk)
        # A commit's frames are in the log a moment before this header says so.
        digest.update(self._read("-shm", _INDEX_HEADER))
        return digest.hexdigest()

    def begin(self, connection: sqlite3.Connection) -> dict[str, tuple[Places, Places]]:
        """Start a transaction. Return where rows may differ, before and after, in the tables where that is known."""
        connection.execute("SELECT 1 FROM main.sqlite_master LIMIT 1").fetchall()  # this rebuilds a stale log index
        index = self._read("-shm", _INDEX_HEADER)
        connection.execute("BEGIN")
        live = _table_roots(connection, "main")  # from here on no writer can change what this connection sees
        mirror = self._mirror
        fd = self._fd("")
        if not mirror or not mirror.count or fd is None:
            return {}
        try:
            found = self._narrow(connection, mirror, fd, live, index)
            same = self._are_still_at_their_paths()
        except (*_MALFORMED, FileNotFoundError):
            mirror.trees = None
            return {}
        return found if same and index == self._read("-shm", _INDEX_HEADER) else {}

    def _are_still_at_their_paths(self) -> bool:
        return all(os.path.samestat(os.fstat(fd), os.stat(self._path + suffix)) for suffix, fd in self._open.items())

    def _frames(self, index: bytes, size: int) -> dict[int, int]:
        """Return where the log has each page's last committed version."""
        if len(index) < _INDEX_HEADER or not index[12] or not os.access(self._path + "-shm", os.W_OK):
            raise Unsure  # SQLite is using an index of its own
        frames = {}
        for number in range(struct.unpack_from("=I", index, 16)[0]):
            at = _LOG_HEADER + number * (_FRAME_HEADER + size)
            page, salt = struct.unpack("!I4x8s", self._read("-wal", 16, at))
            if salt != index[32:40]:
                raise Unsure
            frames[page] = at + _FRAME_HEADER
        return frames

    def _pages(self, frames: dict[int, int], size: int) -> Read:
        def read(number: int) -> bytes:
            suffix, at = ("-wal", frames[number]) if number in frames else ("", (number - 1) * size)
            if at < 0:
                raise Unsure
            data = self._read(suffix, size, at)
            if len(data) < size:
                raise Unsure
            return data

        return read

    def _narrow(
        self, connection: sqlite3.Connection, mirror: Mirror, fd: int, live: dict[str, tuple[int, str]], index: bytes
    ) -> dict[str, tuple[Places, Places]]:
        logged = connection.execute("PRAGMA main.journal_mode").fetchone()[0] == "wal"
        frames = self._frames(index, mirror.page_size) if logged else {}
        read = self._pages(frames, mirror.page_size)
        ours, theirs = read(1), mirror.page(1)
        if (ours[16:18], ours[20]) != (theirs[16:18], theirs[20]):  # the size of a page, and of its reserved end
            return {}
        if not mirror.trees:
            roots = connection.execute("SELECT rootpage FROM base.sqlite_master WHERE rootpage").fetchall()
            mirror.trees = BaselineTrees(mirror.page, mirror.count, [1, *(root for (root,) in roots)])
        trees = mirror.trees
        frozen = _table_roots(connection, "base")
        touched = trees.above([*mirror.difference(fd).pages, *frames])

        @functools.cache
        def of_tree(name: str) -> tuple[Places, Places]:
            if name not in frozen or name not in live or frozen[name][1] != live[name][1] or not live[name][0]:
                raise Unsure
            old_root, root = frozen[name][0], live[name][0]
            if old_root == root and root not in touched:
                return [], []
            key = stored_key(connection, name)
            if key:
                return keys(trees, touched, old_root, read, root, len(key))
            return spans(trees, touched, old_root, read, root)

        found = {}
        for table, (root, sql) in live.items():
            with contextlib.suppress(*_MALFORMED):
                source, same_rowids = (table, True) if root else backing(connection, table, sql)
                if source and not root and stored_key(connection, source):
                    same_rowids = False
                if source and (same_rowids or of_tree(source) == ([], [])):
                    found[table] = of_tree(source)
        return found
