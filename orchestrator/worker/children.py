"""Starts the supervisor's children, keeps the tail of what each prints, and reports how each ended."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import socket
import sys
import traceback
from dataclasses import dataclass
from typing import Callable, NoReturn

from . import compiling, helper, preloading, reaper, wire, worker
from .relay import Relay
from .usage import STOPPED, Usage
from .warm_start import WarmStart

LOG_TAIL = 16_000
WAKING_SIGNALS = (signal.SIGCHLD, signal.SIGALRM)

_CHANNEL = 3  # the descriptor on which a worker, a helper or the preloader is spoken to
_SERVERS: dict[str, Callable[[int], None]] = {"worker": worker.serve, "helper": helper.serve}

# It keeps the repo off the import path, where its modules could stand in for the standard library's.
_COLD_START = """
import os, sys
repo = os.path.dirname(sys.argv[1]) + "/repo/"
sys.path[:] = [sys.argv[1], *(path for path in sys.path if path and not (path + "/").startswith(repo))]
from _orch_worker import children
children.serve(sys.argv[2])
"""


@dataclass(frozen=True)
class _Launch:
    role: str
    fds: list[int]
    """The descriptors that become its 0, 1, 2 and so on."""
    argv: list[str]
    env: dict[str, str]
    cwd: str


@dataclass
class _Child:
    number: int
    """The number of its channel, by which the core knows it."""
    role: str
    log_fd: int | None
    log: bytes = b""
    passed_limit: str = ""
    """The limit for which it was killed."""


class Children:
    def __init__(self, relay: Relay, confine: Callable[[], None]) -> None:
        """`confine` is called in each new child, before it runs anything."""
        self._relay = relay
        self._confine = confine
        self._running: dict[int, _Child] = {}
        self.warm_start = WarmStart(self._start_preloader)
        self.usage: Usage | None = None

    def spawn(self, number: int, role: str, argv: list[str], env: dict[str, str], cwd: str, warm: bool) -> None:
        """Start a child. A command has the channel as its standard input and output, and the others as descriptor 3."""
        log_source, log_sink = os.pipe()
        if role == "command":
            stdin, sink = os.pipe()
            source, stdout = os.pipe()
            child_fds = [stdin, stdout, log_sink]
        else:
            ours, theirs = socket.socketpair()
            source = ours.detach()
            sink = os.dup(source)
            child_fds = [os.open(os.devnull, os.O_RDONLY), log_sink, log_sink, theirs.detach()]
        pid = self._fork(_Launch(role, child_fds, argv, env, cwd), warm)
        for fd in set(child_fds):
            os.close(fd)
        os.set_blocking(log_source, False)
        child = self._running[pid] = _Child(number, role, log_source)
        if self.usage and role != "helper":
            self.usage.begin()
        self._relay.open(number, source, sink)
        self._relay.watch(log_source, lambda: self._read_log(child))

    def _fork(self, launch: _Launch, warm: bool) -> int:
        if launch.role == "worker":
            if warm and not _needs_cold_start(launch.env):
                forked = self.warm_start.fork(launch.fds, launch.env, launch.cwd)
                if forked:
                    return forked
            compiling.prepare(list(self.warm_start.units))
        pid = os.fork()
        if pid == 0:
            self._become(launch, lambda: serve(launch.role))
        return pid

    def _start_preloader(self, control: int, modules: list[str], env: dict[str, str], cwd: str) -> int:
        def become_worker(fds: list[int], env: dict[str, str], cwd: str) -> None:
            self._become(_Launch("worker", fds, [], env, cwd), lambda: serve("worker"))

        pid = os.fork()
        if pid == 0:
            null = os.open(os.devnull, os.O_RDWR)
            launch = _Launch("preloader", [null, null, null, control], [], env, cwd)
            self._become(launch, lambda: preloading.serve(_CHANNEL, modules, become_worker))
        return pid

    def _become(self, launch: _Launch, run: Callable[[], None]) -> NoReturn:
        """Turn a fork into the child, which must never return to the supervisor's code."""
        try:
            self._detach(launch)
            _enter_program(launch)
            run()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(127)

    def _detach(self, launch: _Launch) -> None:
        """Give up the supervisor's session, signal handlers, descriptors and rights."""
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in WAKING_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        if self.usage:
            self.usage.cap()
        _keep_only(launch.fds)
        self._confine()
        os.chdir(launch.cwd)

    def log(self, number: int) -> str:
        for child in self._running.values():
            if child.number == number:
                return self._tail(child)
        return ""

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                self._ended(pid, status)

    def kill(self, keep: set[int]) -> None:
        """Kill every process but the preloader and the children with these numbers."""
        spared = {pid for pid, child in self._running.items() if child.number in keep}
        if self.warm_start.pid:
            spared.add(self.warm_start.pid)
        for pid, status in reaper.kill_children(self._running, spared).items():
            self._ended(pid, status)

    def enforce_limits(self) -> None:
        if self.usage is None:
            return
        roles = {pid: child.role for pid, child in self._running.items()}
        exempt = [pid for pid, role in roles.items() if role == "helper"]
        if self.warm_start.pid:
            exempt.append(self.warm_start.pid)
        breach = self.usage.look(roles, exempt)
        if breach is None:
            return
        for pid in breach.culprits & roles.keys():
            self._running[pid].passed_limit = breach.limit
        self.kill(keep={child.number for child in self._running.values() if not child.passed_limit})

    def stop(self, number: int) -> None:
        """Kill one child. Whatever has left its process group becomes an orphan, and dies with the agent."""
        for pid, child in list(self._running.items()):
            if child.number == number:
                reaper.kill_with_group(pid)
                self._ended(pid, os.waitpid(pid, 0)[1])

    def _read_log(self, child: _Child) -> None:
        if child.log_fd is None:
            return
        with contextlib.suppress(BlockingIOError):
            data = os.read(child.log_fd, 1 << 20)
            child.log += data
            if len(child.log) > LOG_TAIL:
                mark = "…".encode()  # by which the core finds a secret that the cut has gone through
                child.log = mark + child.log[len(mark) - LOG_TAIL :]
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
        self.warm_start.ended(pid)
        child = self._running.pop(pid, None)
        if child is None:
            return
        self._relay.drain(child.number)
        log = self._tail(child)
        if child.passed_limit:
            log += f"\n{STOPPED}{child.passed_limit}"
        self._close_log(child)
        self._relay.send(wire.EVENT, child.number, wire.encode({"exit": os.waitstatus_to_exitcode(status), "log": log}))
        self._relay.close(child.number)


def _keep_only(fds: list[int]) -> None:
    """Make these the descriptors 0, 1, 2 and so on, and close every other."""
    copies = [fcntl.fcntl(fd, fcntl.F_DUPFD, len(fds)) for fd in fds]  # out of the way of their targets
    for target, fd in enumerate(copies):
        os.dup2(fd, target)
    for fd in map(int, os.listdir("/dev/fd")):
        if fd >= len(fds):
            with contextlib.suppress(OSError):
                os.close(fd)


def _enter_program(launch: _Launch) -> None:
    """Replace this process with the command or with a new Python. Return only if this Python will do."""
    if launch.argv:
        reaper.adopt_orphans()  # so that a service's orphans are not taken for the agent's
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvpe(launch.argv[0], launch.argv, launch.env)
    if _needs_cold_start(launch.env):
        slot = os.path.dirname(os.path.dirname(__file__))
        os.execve(sys.executable, [sys.executable, "-c", _COLD_START, slot, launch.role], launch.env)
    os.environ.clear()
    os.environ.update(launch.env)


def _needs_cold_start(env: dict[str, str]) -> bool:
    """Some variables are read only as a process starts, and macOS does not survive a fork without an exec."""
    if sys.platform == "darwin":
        return True
    read_at_start = [name for name in env if name.startswith(("PYTHON", "LD_", "LC_")) or name in ("LANG", "TZ")]
    return any(env[name] != os.environ.get(name) for name in read_at_start if name != "PYTHONPATH")


def serve(role: str) -> None:
    """Be a worker or a helper until the channel ends."""
    os.set_inheritable(_CHANNEL, False)
    if role == "worker":
        preloading.begin_noting()
    _SERVERS[role](_CHANNEL)
    os._exit(0)
