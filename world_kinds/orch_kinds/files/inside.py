"""Lists, reads and writes a `files` world within the sandbox. Paths are relative to `root`."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from typing import Any

_SETTLED = 2.0  # seconds; a write within one tick of the file system's clock would not show in a file's times
_digests: dict[str, tuple[Any, str]] = {}


def _digest(path: str, status: os.stat_result) -> str:
    signature = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if path in _digests and _digests[path][0] == signature:
        return _digests[path][1]
    settled, digest = time.time() - status.st_ctime > _SETTLED, hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    if settled:
        _digests[path] = signature, digest.hexdigest()
    return digest.hexdigest()


def _found(root: str, patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        exact = os.path.join(root, pattern)
        matches = glob.glob(os.path.join(glob.escape(root), pattern), recursive=True)
        for match in [exact] if os.path.lexists(exact) else matches:
            yield match
            for folder, folders, files in os.walk(match):
                folders[:] = [name for name in folders if name != "__pycache__"]
                yield from (os.path.join(folder, name) for name in (*folders, *files))


def scan(root: str, patterns: list[str]) -> dict[str, Any]:
    """Each file's digest, size and mode, and the folders. What cannot be read has no digest."""
    files: dict[str, Any] = {}
    folders = []
    for path in sorted(set(map(os.path.normpath, _found(root, patterns)))):
        name = os.path.relpath(path, root)
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                folders.append(name)
            else:
                digest = _digest(path, status) if stat.S_ISREG(status.st_mode) else None
                files[name] = [digest, status.st_size, stat.S_IMODE(status.st_mode)]
        except OSError:
            if os.path.lexists(path):
                files[name] = [None, 0, 0]
    return {"files": files, "folders": folders}


def read(root: str, name: str) -> bytes:
    with open(os.path.join(root, name), "rb") as file:
        return file.read()


def arrange(root: str, remove: list[str], folders: list[str], modes: dict[str, int]) -> None:
    for name in remove:
        path = os.path.join(root, name)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)
    for name in folders:
        os.makedirs(os.path.join(root, name), exist_ok=True)
    for name, mode in modes.items():
        os.chmod(os.path.join(root, name), mode)
