"""Holds the repo's code to `limits.memory` and `limits.processes` where no control group does.

Without privileges the kernel has no limit that fits: one on address space breaks libraries that reserve more than
they use, and the one on processes ignores root. So the supervisor looks at what is in use several times a second.
"""

from __future__ import annotations

import contextlib
import os
import re
import resource
import signal
import time
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .reaper import Process, process_table, with_descendants

STOPPED = "orch stopped it: "
"""The start of the last line in the log of a process that was killed for a limit."""

_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0
_PAUSE_PER_LOOK = 100  # times as long as a look took, so that looking costs about 1% of a core


class Breach(NamedTuple):
    culprits: set[int]
    """The processes that use the most."""
    limit: str
    """The limit that was passed, in words."""


class _Memory(NamedTuple):
    private: int
    shared: int


Group = Mapping[int, Process]
"""Processes that are weighed and killed together, by id."""


class Usage:
    def __init__(self, memory: int, processes: int, memory_folders: Sequence[str]) -> None:
        """The files in `memory_folders` are held in memory, and count towards it."""
        self._memory = memory
        self._processes = processes
        self._memory_folders = memory_folders
        self._can_cap = _kernel_counts_by_sandbox()
        self._next_look: float | None = None
        self._file_bytes_before = 0

    def cap(self) -> None:
        """Call this in a new child. The cap is above the limit, so that a look still sees the limit and can name it."""
        if self._can_cap:
            cap = 2 * self._processes + 64
            with contextlib.suppress(ValueError, OSError):  # the present one is lower already
                resource.setrlimit(resource.RLIMIT_NPROC, (cap, cap))

    def begin(self) -> None:
        if self._next_look is None:
            self._file_bytes_before = self._file_bytes()
            self._wake_in(_SHORTEST_PAUSE)

    def end(self) -> None:
        self._next_look = None
        signal.setitimer(signal.ITIMER_REAL, 0)

    def look(self, roles: Mapping[int, str], exempt: Collection[int]) -> Breach | None:
        """If a look is due, return the limit that the supervisor's children have passed, if any."""
        if self._next_look is None or time.monotonic() < self._next_look:
            return None
        started = time.process_time()
        groups = _groups(roles, exempt)
        breach = self._process_breach(groups) or self._memory_breach(groups)
        pause = (time.process_time() - started) * _PAUSE_PER_LOOK
        self._wake_in(min(max(_SHORTEST_PAUSE, pause), _LONGEST_PAUSE))
        return breach

    def _wake_in(self, seconds: float) -> None:
        self._next_look = time.monotonic() + seconds
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

    def _file_bytes(self) -> int:
        file_systems = [os.statvfs(folder) for folder in self._memory_folders]
        return sum((system.f_blocks - system.f_bfree) * system.f_frsize for system in file_systems)

    def _process_breach(self, groups: Sequence[Group]) -> Breach | None:
        threads = [sum(process.threads for process in group.values()) for group in groups]
        if sum(threads) <= self._processes:
            return None
        limit = f"it had more than {self._processes:,} processes and threads (limits.processes)"
        return Breach(_heaviest(groups, threads), limit)

    def _memory_breach(self, groups: Sequence[Group]) -> Breach | None:
        in_files = max(0, self._file_bytes() - self._file_bytes_before)
        # This counts a shared page many times, but it is quick to read, and too high rather than too low.
        at_most = in_files + sum(process.rss for group in groups for process in group.values())
        if not groups or at_most <= self._memory:
            return None
        shares = [_memory_of_group(group) for group in groups]
        private = sum(share.private for share in shares)
        shared = sum(share.shared for share in shares)
        if private + max(shared, in_files) <= self._memory:  # a mapped file is in both
            return None
        weights = [share.private + share.shared for share in shares]
        weights[-1] += in_files  # nothing says who wrote them, and the agent starts last
        self._file_bytes_before += in_files
        return Breach(_heaviest(groups, weights), too_much_memory(self._memory))


def too_much_memory(limit: int) -> str:
    return f"it used more than {limit / (1 << 20):,.0f} MB of memory (limits.memory)"


def expose_to_the_kernel() -> None:
    """Have the kernel kill a sandbox first, should the machine run short of memory between two looks."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")


def _kernel_counts_by_sandbox() -> bool:
    """Elsewhere RLIMIT_NPROC counts all that the user runs, and would refuse an agent for the doings of others."""
    version = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    return os.getpid() == 1 and version >= [5, 14]


def _groups(roles: Mapping[int, str], exempt: Collection[int]) -> list[Group]:
    """A command keeps its own orphans, so each is a group. Other orphans are in the last group, with the workers."""
    table = process_table()
    supervisor = os.getpid()
    children = {pid for pid, process in table.items() if process.parent == supervisor}.difference(exempt)
    commands = sorted(pid for pid in children if roles.get(pid) == "command")
    roots = [{pid} for pid in commands]
    others = children.difference(commands)
    if others:
        roots.append(others)
    return [{pid: table[pid] for pid in with_descendants(pids, table)} for pids in roots]


def _heaviest(groups: Sequence[Group], weights: list[int]) -> set[int]:
    return set(groups[weights.index(max(weights))])


def _memory_of_group(group: Group) -> _Memory:
    shares = [_memory_of(pid, process) for pid, process in group.items()]
    return _Memory(sum(share.private for share in shares), sum(share.shared for share in shares))


def _memory_of(pid: int, process: Process) -> _Memory:
    """Return a process's memory, with a page that several hold divided among them. This is slow to read."""
    try:
        with open(f"/proc/{pid}/smaps_rollup") as file:
            sizes = {name: int(size) << 10 for name, size in re.findall(r"(\w+): +(\d+) kB", file.read())}
    except PermissionError:
        return _Memory(process.rss, 0)
    except OSError:
        return _Memory(0, 0)
    return _Memory(sizes.get("Pss_Anon", sizes.get("Pss", 0)), sizes.get("Pss_Shmem", 0))
