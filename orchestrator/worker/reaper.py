"""Ends whole process trees.

Killing a process group misses a descendant that called `setsid`. A subreaper inherits every orphan below it, so
killing its own children until none is left misses nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Mapping
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_LINUX = sys.platform.startswith("linux")
_PAGE = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    parent: int
    threads: int = 1
    rss: int = 0
    """The bytes that it has in memory."""


def adopt_orphans() -> None:
    """Make this process the parent of every orphan below it."""
    if _LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def process_table() -> dict[int, Process]:
    """Return every process that this one can see, by id."""
    if not _LINUX:
        return _table_from_ps()
    processes = {}
    for name in os.listdir("/proc"):
        if not name.isdigit():
            continue
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            fields = stat.read(4096).rpartition(b")")[2].split()  # those after the program's name
            processes[int(name)] = Process(parent=int(fields[1]), threads=int(fields[17]), rss=int(fields[21]) * _PAGE)
    return processes


def _table_from_ps() -> dict[int, Process]:
    try:
        listing = subprocess.run(["/bin/ps", "-axo", "pid=,ppid="], capture_output=True, check=False).stdout
    except OSError:
        return {}
    rows = [line.split() for line in listing.splitlines()]
    return {int(pid): Process(int(parent)) for pid, parent in rows}


def with_descendants(roots: Collection[int], table: Mapping[int, Process]) -> set[int]:
    found = set(roots)
    generation = set(roots)
    while generation:
        generation = {pid for pid, process in table.items() if process.parent in generation} - found
        found |= generation
    return found


def _victims(keep: Collection[int]) -> set[int]:
    """Return this process's children. Where the kernel does not list those, return all of its descendants."""
    own_pid = os.getpid()
    with contextlib.suppress(OSError), open(f"/proc/{own_pid}/task/{own_pid}/children") as listing:
        return {int(pid) for pid in listing.read().split()}.difference(keep)
    table = process_table()
    children = {pid for pid, process in table.items() if process.parent == own_pid}
    return with_descendants(children.difference(keep), table)


def kill_with_group(pid: int) -> None:
    """Kill a process, and its process group if it leads one."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def kill_children(known: Collection[int] = (), keep: Collection[int] = ()) -> dict[int, int]:
    """Kill and reap everything below this process but the trees of `keep`. Return the wait statuses, by id."""
    statuses: dict[int, int] = {}
    victims = _victims(keep) | set(known).difference(keep)
    while victims:
        for pid in victims:
            kill_with_group(pid)
        for pid in victims:
            with contextlib.suppress(ChildProcessError):
                statuses[pid] = os.waitpid(pid, 0)[1]
        if not _LINUX:  # no orphan comes to this process there
            break
        victims = _victims(keep)
    return statuses


def guard_supervisor() -> None:
    """Return in a child, and stay behind to clear up should that child be killed.

    This is needed only without a process namespace, where the death of the first process does not end the rest.
    """
    adopt_orphans()
    child = os.fork()
    if child == 0:
        return
    os.closerange(0, 2)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
    while True:
        pid, status = os.wait()
        if pid == child:
            break
    kill_children()
    if os.WIFSIGNALED(status):
        os._exit(128 + os.WTERMSIG(status))
    os._exit(0)
