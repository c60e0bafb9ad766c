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

from .reaper import Process, below, process_table

STOPPED = "orch stopped it: "
"""Starts the last line in the log of a process that was killed for a limit."""

_SOONEST, _LATEST = 0.1, 1.0
_REST = 100  # times as long as a look took, so that looking costs about 1% of a core


def expose_to_the_kernel() -> None:
    """Should the machine run short between two looks, it is a sandbox that pays."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")


def _counts_by_sandbox() -> bool:
    """Elsewhere RLIMIT_NPROC counts all that the user runs, and would refuse an agent for the doings of others."""
    return os.getpid() == 1 and [*map(int, re.findall(r"\d+", os.uname().release)[:2])] >= [5, 14]


def _share(pid: int, process: Process) -> tuple[int, int]:
    """Its private and its shared memory, with a page that several hold divided among them. Slow to read."""
    try:
        with open(f"/proc/{pid}/smaps_rollup") as file:
            sizes = {name: int(size) << 10 for name, size in re.findall(r"(\w+): +(\d+) kB", file.read())}
    except PermissionError:
        return process.resident, 0
    except OSError:
        return 0, 0
    return sizes.get("Pss_Anon", sizes.get("Pss", 0)), sizes.get("Pss_Shmem", 0)


class Usage:
    def __init__(self, memory: int, processes: int, folders: Sequence[str]) -> None:
        """The files of `folders` are held in memory."""
        self._memory, self._processes, self._folders = memory, processes, folders
        self._capped = _counts_by_sandbox()
        self._due: float | None = None
        self._files_before = 0

    def cap(self) -> None:
        """In a new child. The cap is above the limit, so that a look still sees the limit passed and can name it."""
        if self._capped:
            with contextlib.suppress(ValueError, OSError):  # one that is lower already
                resource.setrlimit(resource.RLIMIT_NPROC, (2 * self._processes + 64,) * 2)

    def begin(self) -> None:
        if self._due is None:
            self._files_before = self._files()
            self._wake_in(_SOONEST)

    def end(self) -> None:
        self._due = None
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _wake_in(self, seconds: float) -> None:
        self._due = time.monotonic() + seconds
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

    def _files(self) -> int:
        return sum((one.f_blocks - one.f_bfree) * one.f_frsize for one in map(os.statvfs, self._folders))

    def culprits(self, roles: Mapping[int, str], ours: Collection[int]) -> tuple[set[int], str] | None:
        """If a look is due and finds a limit passed: the children that use the most, and the limit in words.

        A command keeps its own orphans, so each is weighed alone. Other orphans are weighed with the workers.
        """
        if self._due is None or time.monotonic() < self._due:
            return None
        started, table, me = time.process_time(), process_table(), os.getpid()
        children = {pid for pid, one in table.items() if one.parent == me}.difference(ours)
        commands = [{pid} for pid in sorted(children) if roles.get(pid) == "command"]
        parties = [party for party in (*commands, children.difference(*commands)) if party]
        passed = self._passed([{pid: table[pid] for pid in below(party, table)} for party in parties])
        self._wake_in(min(max(_SOONEST, (time.process_time() - started) * _REST), _LATEST))
        return (parties[passed[0]], passed[1]) if passed else None

    def _passed(self, parties: Sequence[Mapping[int, Process]]) -> tuple[int, str] | None:
        threads = [sum(one.threads for one in party.values()) for party in parties]
        if sum(threads) > self._processes:
            words = f"it had more than {self._processes:,} processes and threads (limits.processes)"
            return threads.index(max(threads)), words
        files = max(0, self._files() - self._files_before)
        if not parties or files + sum(one.resident for party in parties for one in party.values()) <= self._memory:
            return None
        shares = [[_share(pid, one) for pid, one in party.items()] for party in parties]
        private = sum(size for party in shares for size, _ in party)
        shared = sum(size for party in shares for _, size in party)
        if private + max(shared, files) <= self._memory:  # a mapped file is in both
            return None
        weights = [sum(map(sum, party)) for party in shares]
        weights[-1] += files  # nothing says who wrote them, and the agent starts last
        self._files_before += files
        return weights.index(max(weights)), too_much_memory(self._memory)


def too_much_memory(limit: int) -> str:
    return f"it used more than {limit / (1 << 20):,.0f} MB of memory (limits.memory)"
