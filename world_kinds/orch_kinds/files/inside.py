"""List, read and write a `files` world within the sandbox. Paths are relative to `root`."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import Any

_SETTLED = 2.0  # seconds; a write within one tick of the file system's clock would not show in a file's times
_digests: dict[str, tuple[Any, str]] = {}


def _real_time() -> float:
    """Return the time by which files are stamped, which does not follow the lease's clock."""
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_ctime
    return 0.0  # no digest is remembered


def _digest(path: str, status: os.stat_result, now: float) -> str:
    """Return a file's SHA-256. It is remembered for as long as the file's status stays the same."""
    signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    known_signature, known_digest = _digests.get(path, (None, ""))
    if known_signature == signature:
        return known_digest
    is_settled = now - status.st_ctime > _SETTLED
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    if is_settled:
        _digests[path] = (signature, digest.hexdigest())
    return digest.hexdigest()


def _matches(root: str, pattern: str) -> list[str]:
    exact = os.path.join(root, pattern)
    if os.path.lexists(exact):
        return [exact]
    return glob.glob(os.path.join(glob.escape(root), pattern), recursive=True)


def _with_descendants(path: str) -> Iterator[str]:
    yield path
    for folder, folders, files in os.walk(path):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in folders + files:
            yield os.path.join(folder, name)


def scan(root: str, patterns: list[str]) -> dict[str, Any]:
    """Return each file's digest, size and mode, and the folders. What cannot be read has no digest."""
    paths: set[str] = set()
    for pattern in patterns:
        for match in _matches(root, pattern):
            paths.update(os.path.normpath(path) for path in _with_descendants(match))

    now = _real_time()
    files: dict[str, Any] = {}
    folders = []
    for path in sorted(paths):
        name = os.path.relpath(path, root)
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                folders.append(name)
            else:
                digest = _digest(path, status, now) if stat.S_ISREG(status.st_mode) else None
                files[name] = [digest, status.st_size, stat.S_IMODE(status.st_mode)]
        except OSError:
            if os.path.lexists(path):
                files[name] = [None, 0, 0]
    return {"files": files, "folders": folders}


def read(root: str, name: str) -> bytes:
    with open(os.path.join(root, name), "rb") as file:
        return file.read()


def arrange(root: str, remove: list[str], folders: list[str], modes: dict[str, int]) -> None:
    """Remove some files and folders, make others, and set modes, in that order."""
    for name in remove:
        path = os.path.join(root, name)
        with contextlib.suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.unlink(path)
    for name in folders:
        os.makedirs(os.path.join(root, name), exist_ok=True)
    for name, mode in modes.items():
        os.chmod(os.path.join(root, name), mode)
