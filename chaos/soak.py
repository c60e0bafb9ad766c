"""Many trials of an agent that looks for the traces of earlier ones, while what orch holds is measured."""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import psutil

from .command import Command
from .disruptions import role
from .environment import RunEnvironment, descendants
from .oracles import stored
from .workload import ACCOUNTS

SHARES = {"sqlite": 0.9, "postgres": 0.07, "http": 0.03}
_SAMPLES = 300
_MB = 1 << 20
# The work under way makes a count swing by this much. A leak of one in each trial would be far beyond it.
ALLOWED = {
    "open files": 8,
    "connections": 8,
    "threads": 6,
    "processes": 6,
    "files open in sandboxes": 8,
    "orch, MB": 8,
    "sandboxes, MB": 4,
    "disk, MB": 40,
}


@dataclass(frozen=True)
class Soaked:
    trials: int
    levels: dict[str, tuple[float, float]]
    """Each measure's median in the second fifth of the trials, and in the last."""
    violations: list[tuple[str, str]]


def _megabytes_in(*folders: Path) -> float:
    """But for the stored run, which is meant to grow."""
    size = 0
    for top in folders:
        for folder, inner, names in os.walk(top):
            inner[:] = set(inner) - {"runs"}
            for name in names:
                with suppress(OSError):
                    size += os.lstat(os.path.join(folder, name)).st_blocks * 512
    return size / _MB


def _sample(environment: RunEnvironment, orch: psutil.Process) -> dict[str, float]:
    family = descendants(orch.pid)
    # Of the largest sandbox: a worker that has only just been forked would be counted twice in a sum.
    files = 0
    memory = 0
    for process in family:
        with suppress(psutil.Error, OSError):
            if role(process) == "sandbox":
                files = max(files, process.num_fds())
                memory = max(memory, process.memory_info().rss)
    connections = 0
    for descriptor in Path(f"/proc/{orch.pid}/fd").iterdir():
        with suppress(OSError):
            if os.readlink(descriptor).startswith("socket:"):
                connections += 1
    return {
        "open files": orch.num_fds(),
        "connections": connections,
        "threads": orch.num_threads(),
        "processes": len(family),
        "files open in sandboxes": files,
        "orch, MB": orch.memory_info().rss / _MB,
        "sandboxes, MB": memory / _MB,
        "disk, MB": _megabytes_in(environment.temp, environment.cache, environment.repo),
    }


def _medians(samples: list[dict[str, float]]) -> dict[str, float]:
    return {name: median_low(sample[name] for sample in samples) for name in ALLOWED}


def growth(samples: list[dict[str, float]]) -> tuple[dict[str, tuple[float, float]], list[str]]:
    fifth = max(len(samples) // 5, 1)
    early = _medians(samples[fifth : 2 * fifth])
    late = _medians(samples[-fifth:])
    grown = [name for name, most in ALLOWED.items() if late[name] - early[name] > most]
    levels = {name: (early[name], late[name]) for name in ALLOWED}
    return levels, [f"{name}: from {early[name]:.0f} to {late[name]:.0f}" for name in grown]


def soak(environment: RunEnvironment, trials: int, deadline: float) -> Soaked:
    """At the `deadline` orch is interrupted, and the trials so far are judged."""
    command = Command(environment, "--agent", "snoop", "--fail-fast", "--trials", str(trials))
    samples: list[dict[str, float]] = []
    heard = done = 0
    while command.listen(1) and time.time() < deadline:
        done += sum("trial" in event for event in command.events[heard:])
        heard = len(command.events)
        if trials > done > len(samples) * trials / _SAMPLES:
            with suppress(psutil.Error, OSError):
                samples.append(_sample(environment, command.process))
    late = time.time() >= deadline
    if late:
        command.process.terminate()
    command.finish()
    violations = [("left behind", leftover) for leftover in environment.leftovers()]
    kept = stored(environment.repo)
    unclean: Counter[str] = Counter()
    for trial in kept:
        if trial["verdict"] != "passed" or trial["reply"] != str(ACCOUNTS):
            unclean[trial["reason"] or trial["reply"]] += 1
    violations += [("leak", f"{times} trials: {reason}") for reason, times in unclean.most_common(3)]
    if len(kept) != trials and not late:
        violations.append(("lost", f"{len(kept)} of {trials} ran: {command.printed[-900:]}"))
    levels, grown = growth(samples) if len(samples) > 1 else ({}, [])
    return Soaked(len(kept), levels, violations + [("growth", measure) for measure in grown])
