"""Inside the sandbox: knowing, without reading a file, that it has not been written.

Its times cannot tell: the clock is coarse, and tmpfs does not stamp a write through a mapping. But a writer either
still has the file open or mapped, which a lease shows, or has let it go, which inotify shows.
Where either is missing, the file is read.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys

_IN_MODIFY, _IN_CLOSE_WRITE = 2, 8


def signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _has_no_writer(fd: int) -> bool:
    """Return whether no process has the file open for writing. Linux grants a read lease only then."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal for a broken lease would end this process
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError:
            return False
    return sys.platform == "linux"


class Stamp:
    def __init__(self) -> None:
        self._events = -1
        self._signature: tuple[int, ...] | None = None
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes  # some builds of Python lack it

            self._libc = ctypes.CDLL(None)
            self._events = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def _drain(self) -> bool:
        found = False
        with contextlib.suppress(BlockingIOError):
            while os.read(self._events, 4096):
                found = True
        return found

    def take(self, fd: int) -> None:
        """Call it before reading the file. `fd` is open for reading only."""
        self._signature = None
        path, mask = b"/proc/self/fd/%d" % fd, _IN_MODIFY | _IN_CLOSE_WRITE
        if self._events >= 0 and self._libc.inotify_add_watch(self._events, path, mask) >= 0:
            self._drain()
            self._signature = signature(os.fstat(fd))

    def holds(self, fd: int) -> bool:
        # In this order: the kernel reports a close before it stops counting the writer.
        if self._signature != signature(os.fstat(fd)) or not _has_no_writer(fd) or self._drain():
            self._signature = None
        return self._signature is not None

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
