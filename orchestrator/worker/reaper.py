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
    resident: int = 0


def adopt_orphans() -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def process_table() -> dict[int, Process]:
    if not _LINUX:
        try:
            table = subprocess.run(["/bin/ps", "-axo", "pid=,ppid="], capture_output=True, check=False).stdout
        except OSError:
            return {}
        return {int(pid): Process(int(parent)) for pid, parent in map(bytes.split, table.splitlines())}
    processes = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            fields = stat.read(4096).rpartition(b")")[2].split()
            processes[int(name)] = Process(int(fields[1]), int(fields[17]), int(fields[21]) * _PAGE)
    return processes


def below(roots: Collection[int], table: Mapping[int, Process]) -> set[int]:
    """These, and all their descendants."""
    found = generation = set(roots)
    while generation:
        generation = {pid for pid, one in table.items() if one.parent in generation} - found
        found = found | generation
    return found


def _victims(keep: Collection[int]) -> set[int]:
    me = os.getpid()
    with contextlib.suppress(OSError), open(f"/proc/{me}/task/{me}/children") as children:
        return set(map(int, children.read().split())).difference(keep)
    table = process_table()
    return below({pid for pid, one in table.items() if one.parent == me}.difference(keep), table)


def kill_children(known: Collection[int] = (), keep: Collection[int] = ()) -> dict[int, int]:
    """Kill and reap everything below this process but the trees of `keep`; gives the wait statuses."""
    statuses: dict[int, int] = {}
    victims = _victims(keep) | set(known).difference(keep)
    while victims:
        for pid in victims:
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(OSError):
                    kill(pid, signal.SIGKILL)
        for pid in victims:
            with contextlib.suppress(ChildProcessError):
                statuses[pid] = os.waitpid(pid, 0)[1]
        victims = _victims(keep) if _LINUX else set()
    return statuses


def guard_supervisor() -> None:
    """Return in a child, and stay behind to clear up should that child be killed.

    Only needed without a process namespace, where the death of the first process does not end the rest.
    """
    adopt_orphans()
    child = os.fork()
    if child:
        os.closerange(0, 2)
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
        while (ended := os.wait())[0] != child:
            pass
        kill_children()
        os._exit(128 + os.WTERMSIG(ended[1]) if os.WIFSIGNALED(ended[1]) else 0)
