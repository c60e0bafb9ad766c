"""This process's children, as Linux lists them, and which of them only wait to be given work."""

from __future__ import annotations

import contextlib
import os
import sys
import threading


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1 << 16)
    except OSError:
        return b""


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _state(path: str) -> bytes:
    return _read(path).rpartition(b") ")[2][:1]


def children() -> set[int]:
    listings = [_read(f"/proc/self/task/{thread}/children") for thread in _entries("/proc/self/task")]
    return {int(pid) for listing in listings for pid in listing.split()}


def has_running_thread() -> bool:
    """Whether another thread of this process is running, or has been woken and is about to."""
    others = [thread for thread in _entries("/proc/self/task") if int(thread) != threading.get_native_id()]
    return any(_state(f"/proc/self/task/{thread}/stat") == b"R" for thread in others)


def command(pid: int) -> str:
    return _read(f"/proc/{pid}/cmdline").replace(b"\0", b" ").decode(errors="replace").strip()


def is_at_work(pid: int) -> bool:
    if _state(f"/proc/{pid}/stat") in (b"", b"Z") or pid in _pool_workers():
        return False
    return "multiprocessing.resource_tracker" not in command(pid) and not _reads_from_us(pid)


def _reads_from_us(pid: int) -> bool:
    """A child whose input this process keeps open, such as an MCP server, lasts as long as it does."""
    ours = set()
    for fd in _entries("/proc/self/fd"):
        with contextlib.suppress(OSError):
            ours.add(os.readlink(f"/proc/self/fd/{fd}"))
    try:
        source = os.readlink(f"/proc/{pid}/fd/0")
        return source.startswith(("pipe:", "socket:")) and source in ours and source != os.readlink("/proc/self/fd/0")
    except OSError:
        return False


def _pool_workers() -> set[int]:
    """The processes of pools. Whether a pool has work shows in its threads."""
    found = {pid for thread in threading.enumerate() for pid in list(getattr(thread, "processes", None) or ())}
    if "multiprocessing" in sys.modules:
        found |= {child.pid for child in sys.modules["multiprocessing"].active_children() if "PoolWorker" in child.name}
    return found
