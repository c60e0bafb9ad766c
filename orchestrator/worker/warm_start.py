"""The supervisor's side of `preloading.py`: when to start the preloader, and whether a worker may come from it."""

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
    def __init__(self, start_preloader: Callable[[int, list[str], dict[str, str], str], int]) -> None:
        """`start_preloader` takes its end of the control socket, the modules, its variables and its folder."""
        self.pid: int | None = None
        """The preloader's id, while there is one."""
        self.units: dict[compiling.Unit, None] = {}
        """What workers have had to compile, in order."""
        self._start_preloader = start_preloader
        self._control: socket.socket | None = None
        self._modules: dict[str, None] = {}
        self._set_by_repo: set[str] = set()
        self._set_by_libraries: set[str] = set()
        self._read_by_libraries: dict[str, str | None] = {}
        self._has_new_modules = False
        self._starts_left = _MOST_STARTS if sys.platform.startswith("linux") else 0

    def learn(self) -> None:
        """Read what the worker has noted. Call this at the end of a lease."""
        room = _MOST_FILES - len(self.units)
        self.units.update(dict.fromkeys(compiling.noted()[:room]))
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(preloading.NOTES, "rb") as file:
            notes = wire.decode(file.read())
            if any(name not in self._modules for name in notes["modules"]):
                self._has_new_modules = True
            self._modules.update(dict.fromkeys(notes["modules"]))
            self._set_by_repo.update(notes["set"])

    def ended(self, pid: int) -> None:
        """Take note that a child of the supervisor has ended, which may be the preloader."""
        if pid == self.pid:
            self.pid = None
            self._stop()

    def fork(self, fds: list[int], env: dict[str, str], cwd: str) -> int | None:
        """Have the preloader fork a worker, and return its id. Return None if the worker has to start cold."""
        try:
            if self._starts_left and (self._has_new_modules or not self._fits(env)):
                self._restart(env, cwd)
            if not self._control or not self._fits(env):
                return None
            if not (self._set_by_repo - self._set_by_libraries).isdisjoint(self._read_by_libraries):
                raise ValueError("the repo sets a variable that a library reads as it is imported")
            request = wire.encode({"env": env, "cwd": cwd, "files": list(self.units)})
            socket.send_fds(self._control, [b"%0*d" % (preloading.NUMBER_WIDTH, len(request))], fds)
            self._control.sendall(request)
            return int(self._control.recv(preloading.NUMBER_WIDTH))
        except (OSError, ValueError):
            self._stop()
            self._starts_left = 0
            return None

    def _fits(self, env: dict[str, str]) -> bool:
        """Return whether the libraries would have read the same values from this environment."""
        return all(env.get(name) == value for name, value in self._read_by_libraries.items())

    def _restart(self, env: dict[str, str], cwd: str) -> None:
        self._stop()
        self._has_new_modules = False
        self._starts_left -= 1
        self._control, theirs = socket.socketpair()
        with theirs:
            self.pid = self._start_preloader(theirs.fileno(), list(self._modules), env, cwd)
        self._control.settimeout(_PATIENCE)
        with self._control.makefile("rb") as lines:
            answer = wire.decode(lines.readline())
        if not answer["sound"]:
            raise ValueError("its libraries cannot be forked")
        self._read_by_libraries = {name: env.get(name) for name in answer["read"]}
        self._set_by_libraries = set(answer["set"])

    def _stop(self) -> None:
        if self._control:
            self._control.close()
            self._control = None
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            self.pid = None
