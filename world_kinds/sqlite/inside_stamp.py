"""Inside the sandbox: knowing from its metadata that a file has not been written.

Equal times prove nothing in three cases, each of which is ruled out: the clock has not moved since the last write; a
process has the file open for writing, and so may hold a dirty mapping; the file system does not stamp a write through
a new mapping, as tmpfs does not. The file's own times are left alone, as the agent may read them.
"""

from __future__ import annotations

import fcntl
import mmap
import os
import signal
import sys
import tempfile


def signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _has_no_writer(fd: int) -> bool:
    """Linux grants a read lease only then."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal for a broken lease would end this process
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError:
            return False
    return sys.platform == "linux"


class Stamps:
    """For the files on the file system of `folder`."""

    def __init__(self, folder: str) -> None:
        self._clock = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._clock.write(b"\0")
        fd = self._clock.fileno()
        try:
            with mmap.mmap(fd, 1) as mapped:
                first = mapped[0]  # a page that was read first can be written with no fault
                os.utime(fd, (0, 0))
                mapped[0] = first + 1
                self._sees_mappings = os.fstat(fd).st_mtime_ns != 0
        except OSError:
            self._sees_mappings = False

    def take(self, fd: int) -> tuple[int, ...] | None:
        """A signature that any later write will change, if there is one. `fd` is open for reading only."""
        if not self._sees_mappings:
            return None
        status = os.fstat(fd)
        os.utime(self._clock.fileno())
        now = os.fstat(self._clock.fileno())
        sure = now.st_dev == status.st_dev and now.st_ctime_ns > status.st_ctime_ns and _has_no_writer(fd)
        return signature(status) if sure else None

    def close(self) -> None:
        self._clock.close()
