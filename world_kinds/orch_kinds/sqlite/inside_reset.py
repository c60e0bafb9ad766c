"""Inside the sandbox: leaving nothing of the last lease at a database's path, while keeping its file to be patched."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat

from .inside_mirror import Mirror

_LOGS = ("-wal", "-shm", "-journal")
_modes: dict[str, int] = {}
"""The modes of the files and folders as they were made."""


def _discard(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove(path: str) -> None:
    for suffix in ("", *_LOGS):
        _discard(path + suffix)


def _is_as_made(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return status.st_mode == _modes.get(path) and (stat.S_ISDIR(status.st_mode) or status.st_nlink == 1)


def _move(source: str, target: str) -> None:
    """Move a file if that can be done. Whatever is missing afterwards is copied anew."""
    _discard(target)
    with contextlib.suppress(OSError):
        os.rename(source, target)


def reset(path: str, baseline: str | None, mirror: Mirror | None, folder: str) -> None:
    """Make the file at `path` the baseline again. It is in `folder`, or else in the repo."""
    if not _is_as_made(folder):
        _discard(folder)
        os.makedirs(folder)
        _modes[folder] = os.lstat(folder).st_mode
    for name in os.listdir(folder):
        if os.path.join(folder, name) != path:
            _discard(os.path.join(folder, name))
    if os.path.dirname(path) != folder:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _move(path, folder + ".theirs")
        _move(folder + ".ours", path)
    for suffix in _LOGS:  # one left behind would replay the last trial
        _discard(path + suffix)
    if mirror and _is_as_made(path):
        mirror.put_back(path)
    else:
        _discard(path)
        shutil.copyfile(baseline or os.devnull, path)
        _modes[path] = os.lstat(path).st_mode


def withdraw(path: str, folder: str) -> None:
    """Take the file out of the repo and return the repo's own, or its repair would cost a copy of each."""
    with contextlib.suppress(OSError):
        _move(path, folder + ".ours")
        _move(folder + ".theirs", path)
