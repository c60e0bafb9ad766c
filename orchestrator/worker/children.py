"""Starts the supervisor's children, keeps the tail of what each prints, and reports how each ended."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import socket
import sys
import traceback
from typing import Any, Callable

from . import compiling, helper, preloading, reaper, wire, worker
from .relay import Relay
from .usage import STOPPED, Usage
from .warm import WarmStart

LOG_TAIL = 16_000
WAKING = (signal.SIGCHLD, signal.SIGALRM)
_ROLES: dict[str, Callable[[int], None]] = {"worker": worker.serve, "helper": helper.serve}
# Without the repo on the import path, where its modules could stand in for the standard library's.
_COLD_START = """
import os, sys
repo = os.path.dirname(sys.argv[1]) + "/repo/"
sys.path[:] = [sys.argv[1], *(path for path in sys.path if path and not (path + "/").startswith(repo))]
from _orch_worker import children
children.resume(sys.argv[2])
"""


class _Child:
    def __init__(self, number: int, role: str, log_fd: int) -> None:
        self.number, self.role = number, role
        self.passed = ""
        """The limit for which it was killed."""
        self.log_fd: int | None = log_fd
        self.log = b""


class Children:
    def __init__(self, relay: Relay, confine: Callable[[], None]) -> None:
        self._relay = relay
        self._confine = confine
        self._running: dict[int, _Child] = {}
        self.warm = WarmStart(self._preload)
        self.usage: Usage | None = None

    def spawn(self, number: int, role: str, argv: list[str], env: dict[str, str], cwd: str, warm: bool) -> None:
        """A command has the channel as its standard input and output; a worker or helper has it as descriptor 3."""
        log_out, log_in = os.pipe()
        if role == "command":
            (stdin, sink), (source, stdout) = os.pipe(), os.pipe()
            theirs = [stdin, stdout, log_in]
        else:
            ours, other = (end.detach() for end in socket.socketpair())
            source, sink = ours, os.dup(ours)
            theirs = [os.open(os.devnull, os.O_RDONLY), log_in, log_in, other]
        may_be_warm = role == "worker" and warm and not _needs_cold_start(env)
        pid = self.warm.fork(theirs, env, cwd) if may_be_warm else None
        if not pid:
            compiling.prepare(list(self.warm.files) if role == "worker" else [])
            pid = os.fork()
        if not pid:
            self._become(role, theirs, argv, env, cwd)
        for fd in set(theirs):
            os.close(fd)
        os.set_blocking(log_out, False)
        child = self._running[pid] = _Child(number, role, log_out)
        if self.usage and role != "helper":
            self.usage.begin()
        self._relay.open(number, source, sink)
        self._relay.watch(log_out, lambda: self._read_log(child))

    def _preload(self, control: int, modules: list[str], env: dict[str, str], cwd: str) -> int:
        def serve() -> None:
            preloading.serve(3, modules, lambda fds, env, cwd: self._become("worker", fds, [], env, cwd))

        pid = os.fork()
        if not pid:
            null = os.open(os.devnull, os.O_RDWR)
            self._become("", [null, null, null, control], [], env, cwd, serve)
        return pid

    def _become(
        self,
        role: str,
        fds: list[int],
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        run: Callable[[], None] | None = None,
    ) -> None:
        try:
            self._set_up(role, fds, argv, env, cwd)
            run() if run else resume(role)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(127)

    def _set_up(self, role: str, fds: list[int], argv: list[str], env: dict[str, str], cwd: str) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in WAKING:
            signal.signal(number, signal.SIG_DFL)
        if self.usage:
            self.usage.cap()
        fds = [fcntl.fcntl(fd, fcntl.F_DUPFD, len(fds)) for fd in fds]  # out of the way of their targets
        for target, fd in enumerate(fds):
            os.dup2(fd, target)
        for name in os.listdir("/dev/fd"):
            if int(name) >= len(fds):
                with contextlib.suppress(OSError):
                    os.close(int(name))
        self._confine()
        os.chdir(cwd)
        if argv:
            reaper.adopt_orphans()  # so that a service's orphans are not taken for the agent's
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvpe(argv[0], argv, env)
        if _needs_cold_start(env):
            folder = os.path.dirname(os.path.dirname(__file__))
            os.execve(sys.executable, [sys.executable, "-c", _COLD_START, folder, role], env)
        os.environ.clear()
        os.environ.update(env)

    def log(self, number: int) -> str:
        child = next((child for child in self._running.values() if child.number == number), None)
        return self._tail(child) if child else ""

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                self._ended(pid, status)

    def kill(self, keep: set[int]) -> None:
        spared = {pid for pid, child in self._running.items() if child.number in keep}
        spared.update(filter(None, [self.warm.pid]))
        for pid, status in reaper.kill_children(self._running, spared).items():
            self._ended(pid, status)

    def enforce_limits(self) -> None:
        roles = {pid: child.role for pid, child in self._running.items()}
        ours = [self.warm.pid or 0, *(pid for pid, role in roles.items() if role == "helper")]
        if self.usage and (found := self.usage.culprits(roles, ours)):
            culprits, limit = found
            for pid in culprits & roles.keys():
                self._running[pid].passed = limit
            self.kill({child.number for child in self._running.values() if not child.passed})

    def stop(self, number: int) -> None:
        """Whatever has left its process group becomes an orphan, and dies with the agent."""
        for pid in [pid for pid, child in self._running.items() if child.number == number]:
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(OSError):
                    kill(pid, signal.SIGKILL)
            self._ended(pid, os.waitpid(pid, 0)[1])

    def _read_log(self, child: _Child) -> None:
        if child.log_fd is not None:
            with contextlib.suppress(BlockingIOError):
                data = os.read(child.log_fd, 1 << 20)
                child.log = (child.log + data)[-LOG_TAIL:]
                if not data:
                    self._close_log(child)

    def _close_log(self, child: _Child) -> None:
        if child.log_fd is not None:
            self._relay.unwatch(child.log_fd)
            os.close(child.log_fd)
            child.log_fd = None

    def _tail(self, child: _Child) -> str:
        self._read_log(child)
        return child.log.decode(errors="replace")

    def _ended(self, pid: int, status: int) -> None:
        self.warm.ended(pid)
        child = self._running.pop(pid, None)
        if child:
            self._relay.drain(child.number)
            log = self._tail(child) + (child.passed and f"\n{STOPPED}{child.passed}")
            event: dict[str, Any] = {"exit": os.waitstatus_to_exitcode(status), "log": log}
            self._close_log(child)
            self._relay.send(wire.EVENT, child.number, wire.encode(event))
            self._relay.close(child.number)


def _needs_cold_start(env: dict[str, str]) -> bool:
    """Some variables are read only as a process starts, and macOS does not survive a fork without an exec."""
    early = [name for name in env if name.startswith(("PYTHON", "LD_", "LC_")) or name in ("LANG", "TZ")]
    return sys.platform == "darwin" or any(env[name] != os.environ.get(name) for name in early if name != "PYTHONPATH")


def resume(role: str) -> None:
    os.set_inheritable(3, False)
    if role == "worker":
        preloading.begin_noting()
    _ROLES[role](3)
    os._exit(0)
