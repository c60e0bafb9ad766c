"""The supervisor's side of `preloading.py`: when to start that process, and whether a worker may come from it."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
from typing import Callable

from . import compiling, preloading, wire

_PATIENCE = 45.0
_MOST_STARTS = 4
_MOST_FILES = 2000


class WarmStart:
    def __init__(self, start: Callable[[int, list[str], dict[str, str], str], int]) -> None:
        """`start` forks the process, given its end of the control socket, the modules, its variables and its folder."""
        self.pid: int | None = None
        self.files: dict[compiling.Wanted, None] = {}
        """Those of the repo that workers have had to compile."""
        self._start = start
        self._control: socket.socket | None = None
        self._modules: dict[str, None] = {}
        self._set_by_repo: set[str] = set()
        self._set_by_libraries: set[str] = set()
        self._read: dict[str, str | None] = {}
        self._stale = False
        self._starts = 0 if sys.platform.startswith("linux") else _MOST_STARTS

    def learn(self) -> None:
        """At the end of a lease."""
        self.files.update(dict.fromkeys(compiling.noted()[: _MOST_FILES - len(self.files)]))
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(preloading.NOTES, "rb") as file:
            notes = wire.decode(file.read())
            self._stale |= not self._modules.keys() >= set(notes["modules"])
            self._modules.update(dict.fromkeys(notes["modules"]))
            self._set_by_repo.update(notes["set"])

    def _stop(self) -> None:
        if self._control:
            self._control.close()
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
        self.pid = self._control = None

    def ended(self, pid: int) -> None:
        if pid == self.pid:
            self.pid = None
            self._stop()

    def _restart(self, env: dict[str, str], cwd: str) -> None:
        self._stop()
        self._stale, self._starts = False, self._starts + 1
        self._control, theirs = socket.socketpair()
        with theirs:
            self.pid = self._start(theirs.fileno(), list(self._modules), env, cwd)
        self._control.settimeout(_PATIENCE)
        with self._control.makefile("rb") as lines:
            answer = wire.decode(lines.readline())
        if not answer["sound"]:
            raise ValueError("its libraries cannot be forked")
        self._read = {name: env.get(name) for name in answer["read"]}
        self._set_by_libraries = set(answer["set"])

    def _fits(self, env: dict[str, str]) -> bool:
        return all(env.get(name) == value for name, value in self._read.items())

    def fork(self, fds: list[int], env: dict[str, str], cwd: str) -> int | None:
        """The new worker's id, or None if it has to start cold."""
        try:
            if (self._stale or not self._fits(env)) and self._starts < _MOST_STARTS:
                self._restart(env, cwd)
            if not (self._control and self._fits(env)):
                return None
            if not (self._set_by_repo - self._set_by_libraries).isdisjoint(self._read):
                raise ValueError("the repo sets a variable that a library reads as it is imported")
            request = wire.encode({"env": env, "cwd": cwd, "files": list(self.files)})
            socket.send_fds(self._control, [b"%010d" % len(request)], fds)
            self._control.sendall(request)
            pid = int(self._control.recv(10))
        except (OSError, ValueError):
            self._stop()
            self._starts = _MOST_STARTS
            return None
        return pid
