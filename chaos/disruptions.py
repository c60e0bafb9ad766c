"""What is disrupted, and when. A victim is orch, one of its descendants, or a container with the run's label."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any

import psutil

from .command import Command
from .environment import RunEnvironment, descendants, docker

PHASES = ("starting", "building", "gate", "proof", "trials", "storing")
_WEIGHTS = (1, 2, 2, 2, 5, 2)
_ONLY_IN_LEASES = ("worker", "service")


@dataclass(frozen=True)
class Moment:
    """So long after so many events, but no later than the next one: a slow or a fast machine keeps the phase."""

    events: int
    seconds: float

    def wait(self, command: Command) -> None:
        while len(command.events) < self.events and command.listen(1):
            pass
        end = time.monotonic() + self.seconds
        while len(command.events) == self.events:
            left = end - time.monotonic()
            if left <= 0 or not command.listen(left):
                return


def moment(victim: str, quiet: Sequence[dict[str, Any]], chance: Random) -> Moment:
    """A phase, one of its events in a `quiet` run, and a share of the time from that to the next."""
    idle = ("starting", "storing") if victim in _ONLY_IN_LEASES else ()
    [phase] = chance.choices(
        PHASES, [0 if name in idle else weight for name, weight in zip(PHASES, _WEIGHTS, strict=True)]
    )
    # The event of a trial is followed at once by that of its progress.
    indexes = [index for index, event in enumerate(quiet[:-1]) if event["phase"] == phase and "trial" not in event]
    index = indexes[int(chance.random() * len(indexes))]
    return Moment(index + 1, chance.random() * (quiet[index + 1]["at"] - quiet[index]["at"]))


def role(process: psutil.Process) -> str:
    """Nothing for the janitor, and for whatever else runs beside orch."""
    argv = " ".join(process.cmdline())
    if process.name() in ("postgres", "initdb", "pg_dump"):
        return "database"
    if argv.endswith("service.py"):
        return "service"
    # The warm process is in the repo's copy too, but prints nowhere.
    if process.cwd().endswith("/repo") and os.readlink(f"/proc/{process.pid}/fd/2") != os.devnull:
        return "worker"
    return "sandbox" if "supervisor.main" in argv else ""


def _kill(process: psutil.Process) -> bool:
    """The descriptor names one process for good, so it cannot reach another that is given the same id."""
    descriptor = os.pidfd_open(process.pid)
    try:
        if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:  # it compares start times
            return False
        signal.pidfd_send_signal(descriptor, signal.SIGKILL)
        return True
    finally:
        os.close(descriptor)


def _processes_of(victim: str, command: Command) -> list[psutil.Process]:
    if victim == "orch":
        return [command.process]
    found = []
    for process in descendants(command.process.pid):
        with suppress(psutil.Error, OSError):
            if role(process) == victim:
                found.append(process)
    return found


def _try(victim: str, environment: RunEnvironment, command: Command, chance: Random) -> bool:
    if victim == "disk":
        environment.fill_disk()
        return True
    if victim == "container":
        with suppress(subprocess.CalledProcessError):
            running = environment.containers()
            if running:
                return bool(docker("kill", chance.choice(running)))
        return False
    with suppress(psutil.Error, OSError):
        processes = _processes_of(victim, command)
        if processes:
            return _kill(chance.choice(processes))
    return False


def disrupt(victim: str, environment: RunEnvironment, command: Command, chance: Random) -> str:
    """Disrupt the victim as soon as it exists. Return the run's phase then, or nothing if the run ended first."""
    while command.listen(0):
        if _try(victim, environment, command, chance):
            command.listen(0)
            phase = command.phase
            if victim == "disk" and chance.random() < 0.5:  # orch then goes on, with what it half wrote
                time.sleep(chance.random() * 0.5)
                environment.free_disk()
            return phase
        time.sleep(0.02)
    return ""
