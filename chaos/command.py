"""One `orch run` in an environment, and what it has announced so far."""

import json
import os
import select
import subprocess
import sys
import time
from typing import Any

import psutil

from .environment import RunEnvironment

_SILENCE = 240  # seconds without an event, after which it is taken to hang


class Command:
    def __init__(self, environment: RunEnvironment, *options: str) -> None:
        self.events: list[dict[str, Any]] = []
        """Each has its `phase`, and the time `at` which it was heard."""
        self.status: int | None = None
        self.hung = self._ended = False
        self._unread = self._printed = b""
        self._events, theirs = os.pipe()
        argv = [
            sys.executable,
            "-m",
            "chaos.witness",
            environment.label,
            "run",
            "--repo",
            str(environment.repo),
            *options,
        ]
        argv += ["--sandbox", environment.setup.sandbox, "--jobs", "2", "--report", f"witness=/dev/fd/{theirs}"]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._child = subprocess.Popen(argv, env=environment.env, pass_fds=[theirs], start_new_session=True, **streams)
        os.close(theirs)
        self.process = psutil.Process(self._child.pid)
        self._heard = time.monotonic()

    @property
    def phase(self) -> str:
        return str(self.events[-1]["phase"]) if self.events else "starting"

    @property
    def trials(self) -> list[dict[str, Any]]:
        return [event["trial"] for event in self.events if "trial" in event]

    @property
    def findings(self) -> Any:
        """Of the gate and the proof."""
        return next((event["findings"] for event in self.events if "findings" in event), None)

    @property
    def printed(self) -> str:
        return self._printed.decode(errors="replace")

    def listen(self, seconds: float) -> bool:
        """Wait up to so long for news. Gives whether more can come."""
        assert self._child.stdout
        output = self._child.stdout.fileno()
        ready = select.select([self._events, output], [], [], seconds)[0]
        if output in ready:
            self._printed += os.read(output, 1 << 16)
        if self._events in ready:
            data, self._heard = os.read(self._events, 1 << 20), time.monotonic()
            *lines, self._unread = (self._unread + data).split(b"\n")
            self.events += [{**json.loads(line), "at": self._heard} for line in lines]
            self._ended = not data
        if time.monotonic() - self._heard > _SILENCE:
            self.hung = True
            self._child.kill()
        return not self._ended

    def finish(self) -> "Command":
        while self.listen(1):
            pass
        self._printed += self._child.communicate()[0]
        self.status = self._child.returncode
        os.close(self._events)
        return self
