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
from collections.abc import Collection

_PR_SET_CHILD_SUBREAPER = 36
_LINUX = sys.platform.startswith("linux")


def adopt_orphans() -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _parents() -> dict[int, int]:
    if not _LINUX:
        try:
            table = subprocess.run(["/bin/ps", "-axo", "pid=,ppid="], capture_output=True, check=False).stdout
        except OSError:
            return {}
        return {int(pid): int(parent) for pid, parent in map(bytes.split, table.splitlines())}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
    return parents


def _victims(keep: Collection[int]) -> set[int]:
    me = os.getpid()
    with contextlib.suppress(OSError), open(f"/proc/{me}/task/{me}/children") as children:
        return set(map(int, children.read().split())).difference(keep)
    parents = _parents()
    found = generation = {pid for pid, parent in parents.items() if parent == me}.difference(keep)
    while generation:
        generation = {pid for pid, parent in parents.items() if parent in generation}
        found = found | generation
    return found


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
        while os.wait()[0] != child:
            pass
        kill_children()
        os._exit(0)
