"""Saves each worker from importing the agent's libraries again, which can take seconds.

A worker notes the libraries that it loaded. The supervisor then keeps a *preloader*: a process that has imported those
and none of the repo's own modules, and from which later workers are forked. That is sound only if importing left
nothing that a fork breaks or that differs between leases. So a worker starts cold if the libraries started a thread or
opened a connection, or read a variable that now has another value or that the repo's code sets.

This module has the worker's notes and the preloader. `warm_start.py` has the supervisor's side.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import socket
import stat
import sys
import time
from dataclasses import dataclass
from typing import Any, Callable

from . import compiling, failures, luck, wire
from .pipes import LEASE

NOTES = os.path.join(LEASE, "imports.json")
NUMBER_WIDTH = 10
"""The digits of a length or a process id on the control socket."""

_SECONDS_WORTH_SAVING = 0.15  # of CPU
_MODULES_WORTH_NOTING = 20
_WORKER_DESCRIPTORS = 4


@dataclass
class _Noted:
    module_count: int
    env_at_start: dict[str, str]


_noted: _Noted | None = None


def begin_noting() -> None:
    """Call this as a worker starts."""
    global _noted
    _noted = _Noted(len(sys.modules), dict(os.environ))


def note_imports() -> None:
    """Write down the libraries that are loaded and the variables that have changed. Call this before each answer."""
    if _noted is None:
        return
    if len(sys.modules) < _noted.module_count + _MODULES_WORTH_NOTING or time.process_time() < _SECONDS_WORTH_SAVING:
        return
    _noted.module_count = len(sys.modules)
    before = _noted.env_at_start
    with contextlib.suppress(Exception), open(NOTES, "wb") as file:
        libraries = [name for name, module in list(sys.modules.items()) if _is_library(name, module)]
        changed = [name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name)]
        file.write(wire.encode({"modules": libraries, "set": changed}))


def _is_library(name: str, module: object) -> bool:
    """Return whether importing this name would load the same module again, from a file outside the repo."""
    try:
        # Through the class, as a module may be a proxy that imports something when it is looked at.
        spec = object.__getattribute__(module, "__dict__").get("__spec__")
    except AttributeError:
        return False
    if not spec or spec.name != name or name == "sitecustomize":
        return False
    return bool(spec.has_location) and not failures.in_repo(spec.origin)


def serve(fd: int, modules: list[str], become_worker: Callable[[list[int], dict[str, str], str], None]) -> None:
    """Be the preloader: import, say what that depended on, and then fork a worker for each request."""
    python_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path += [entry for entry in python_path if os.path.isabs(entry) and not failures.in_repo(entry + "/x")]
    env_before = dict(os.environ)
    files_before = _scratch_files()
    luck.install()
    variables_read = _import_all(modules)
    files_made = {path: content for path, content in _scratch_files().items() if path not in files_before}
    variables_set = {name: value for name, value in os.environ.items() if env_before.get(name) != value}
    can_fork = _can_fork(fd)
    gc.freeze()
    control = socket.socket(fileno=fd)
    control.sendall(wire.encode({"sound": can_fork, "read": sorted(variables_read), "set": sorted(variables_set)}))
    if not can_fork:
        return

    while True:
        length, fds, _, _ = socket.recv_fds(control, NUMBER_WIDTH, _WORKER_DESCRIPTORS)
        if not length:
            return
        request = wire.decode(control.recv(int(length), socket.MSG_WAITALL))
        compiling.prepare([compiling.parse_unit(path, sites) for path, sites in request["files"]])
        worker_id = _fork_orphan()
        if worker_id is None:
            control.detach()
            _put_back(files_made)
            if "numpy.random" in sys.modules:  # unlike `random`, it does not seed itself again after a fork
                sys.modules["numpy.random"].seed()
            become_worker(fds, {**request["env"], **variables_set}, request["cwd"])
        else:
            control.sendall(worker_id)
            for received in fds:
                os.close(received)


def _fork_orphan() -> bytes | None:
    """Fork twice, so that the new process is an orphan and so the supervisor's child, like any other worker.

    Return None in that process. Here, return its id as digits, once the supervisor has adopted it.
    """
    reading, writing = os.pipe()
    middle = os.fork()
    if middle == 0:
        orphan = os.fork()
        if orphan == 0:
            return None
        os.write(writing, b"%0*d" % (NUMBER_WIDTH, orphan))
        os._exit(0)
    os.waitpid(middle, 0)
    os.close(writing)
    digits = os.read(reading, NUMBER_WIDTH)
    os.close(reading)
    return digits


def _import_all(modules: list[str]) -> set[str]:
    """Import the modules, and return the variables that they asked for by name."""
    variables_read: set[str] = set()
    environ_class: Any = type(os.environ)
    original = environ_class.__getitem__

    def watched(self: object, name: str) -> Any:
        # A walk over all of the variables shows no interest in any one.
        if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):
            variables_read.add(name)
        return original(self, name)

    environ_class.__getitem__ = watched
    try:
        for name in modules:
            with contextlib.suppress(BaseException):
                importlib.import_module(name)
    finally:
        environ_class.__getitem__ = original
    return variables_read


def _can_fork(control: int) -> bool:
    """Return whether the libraries have left no thread running, and no file or connection open."""
    pid = os.fork()  # some libraries stop their threads for a fork, and start them again when needed
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    for fd in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if fd > control and not stat.S_ISCHR(os.fstat(fd).st_mode):
                return False
    return len(os.listdir("/proc/self/task")) == 1


def _scratch_files() -> dict[str, bytes | None]:
    """Return all that is in the home and temporary folders, which each lease empties. None stands for a folder."""
    found: dict[str, bytes | None] = {}
    for top in (os.environ["HOME"], os.environ["TMPDIR"]):
        for folder, _, names in os.walk(top):
            found[folder] = None
            for name in names:
                path = os.path.join(folder, name)
                if os.path.isfile(path):
                    with open(path, "rb") as file:
                        found[path] = file.read()
    return found


def _put_back(files: dict[str, bytes | None]) -> None:
    for path, content in files.items():
        if content is None:
            os.makedirs(path, exist_ok=True)
        elif not os.path.exists(path):
            with open(path, "wb") as file:
                file.write(content)
