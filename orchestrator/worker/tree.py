"""Keeps the sandbox's writable folders as they started.

Recopying a repo costs twenty times a scan of its metadata, so only what differs is put back. Restored files get an
old modification time: any write then shows, however coarse the file system's clock.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tarfile
from collections.abc import Collection

_SIZE_WORTH_COMPARING = 1 << 17
_CHUNK = 1 << 17


def _signature(status: os.stat_result) -> tuple[int, ...]:
    """Return metadata that any change to a file alters. The ctime comes last."""
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def remove(path: str) -> None:
    """Remove a file or a tree, whatever permissions the agent left on it."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    empty(path)
    os.rmdir(path)


def empty(folder: str, keep: Collection[str] = ()) -> None:
    """Remove all that is in a folder, but the paths in `keep` and the folders that lead to them."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if path in keep:
            continue
        if any(kept.startswith(path + "/") for kept in keep):
            empty(path, keep)
        else:
            remove(path)


class RepoCopy:
    """A folder that can be put back as its archive has it, apart from the paths in `keep`."""

    def __init__(self, folder: str, archive: str, keep: Collection[str] = ()) -> None:
        self._folder = folder
        self._keep = keep
        self._archive = tarfile.open(archive)  # noqa: SIM115
        os.unlink(archive)  # held open, and so out of the agent's reach
        self._members = {os.path.join(folder, member.name): member for member in self._archive}
        self._signatures: dict[str, tuple[int, ...]] = {}
        self.repair()

    def repair(self) -> None:
        intact: set[str] = set()
        if os.path.islink(self._folder) or not os.path.isdir(self._folder):
            remove(self._folder)
            os.mkdir(self._folder)
        os.chmod(self._folder, 0o755)
        self._scan(self._folder, intact)
        if len(intact) < len(self._members):
            for path, member in self._members.items():  # a folder comes before what it holds
                if path not in intact:
                    self._restore(path, member)

    def close(self) -> None:
        self._archive.close()

    def _scan(self, folder: str, intact: set[str]) -> None:
        """Add what is unchanged below the folder to `intact`, and remove the rest."""
        for entry in list(os.scandir(folder)):
            if entry.path in self._keep:
                continue
            status = entry.stat(follow_symlinks=False)
            if self._signatures.get(entry.path) != _signature(status) and not self._only_moved(entry.path, status):
                remove(entry.path)
                continue
            intact.add(entry.path)
            if entry.is_dir(follow_symlinks=False):
                self._scan(entry.path, intact)

    def _only_moved(self, path: str, status: os.stat_result) -> bool:
        """Return whether a large file is unchanged but for its ctime, as after a world has set it aside and back.

        To read it costs less than to write it.
        """
        if status.st_size < _SIZE_WORTH_COMPARING or status.st_nlink > 1 or not stat.S_ISREG(status.st_mode):
            return False
        if self._signatures.get(path, ())[:-1] != _signature(status)[:-1]:
            return False
        source = self._archive.fileobj
        assert source is not None
        source.seek(self._members[path].offset_data)
        with open(path, "rb") as file:
            while chunk := file.read(_CHUNK):
                if chunk != source.read(len(chunk)):
                    return False
        self._signatures[path] = _signature(status)
        return True

    def _restore(self, path: str, member: tarfile.TarInfo) -> None:
        if member.isdir():
            os.mkdir(path, 0o755)
        elif member.issym():
            os.symlink(member.linkname, path)
        else:
            source = self._archive.extractfile(member)
            assert source is not None
            with open(path, "wb") as target:
                shutil.copyfileobj(source, target)
            os.chmod(path, member.mode)
            os.utime(path, (member.mtime, member.mtime))
        self._signatures[path] = _signature(os.lstat(path))


def preserve(folder: str, keep: Collection[str]) -> RepoCopy:
    """Archive the folder as it is now, so that it can be repaired later."""
    with tarfile.open(folder + ".tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for name in os.listdir(folder):
            archive.add(os.path.join(folder, name), name)
    return RepoCopy(folder, folder + ".tar", keep)
