"""Saves each worker from importing the agent's libraries again, which can take seconds.

A worker notes the libraries that it loaded. The supervisor then keeps a process that has imported those and none of
the repo's own modules, and forks later workers from it. That is sound only if importing left nothing that a fork
breaks or that differs between leases, so a worker starts cold if the libraries started a thread or opened a
connection, or read a variable that now has another value or that the repo's code sets.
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
from typing import Any, Callable

from . import compiling, failures, wire
from .door import LEASE

NOTES = os.path.join(LEASE, "imports.json")
_WORTH_IT = 0.15  # seconds of CPU
_at_start: tuple[int, dict[str, str]] | None = None


def begin_noting() -> None:
    global _at_start
    _at_start = len(sys.modules), dict(os.environ)


def note_imports() -> None:
    """In a worker, before each answer."""
    global _at_start
    if _at_start is None or len(sys.modules) < _at_start[0] + 20 or time.process_time() < _WORTH_IT:
        return
    env = _at_start[1]
    _at_start = len(sys.modules), env
    with contextlib.suppress(Exception), open(NOTES, "wb") as file:
        # Through the class, as a module may be a proxy that imports something when it is looked at.
        specs = [(name, _namespace(module).get("__spec__")) for name, module in list(sys.modules.items())]
        outside = [
            name
            for name, spec in specs
            if spec and spec.name == name and spec.has_location and not failures.in_repo(spec.origin)
        ]
        changed = [name for name in {*env, *os.environ} if env.get(name) != os.environ.get(name)]
        file.write(wire.encode({"modules": [name for name in outside if name != "sitecustomize"], "set": changed}))


def _namespace(module: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(module, "__dict__"))
    except AttributeError:
        return {}


def _import(modules: list[str]) -> set[str]:
    """Gives the variables that were asked for by name. A walk over them all shows no interest in any one."""
    read: set[str] = set()
    kind: Any = type(os.environ)
    original = kind.__getitem__

    def watched(self: object, name: str) -> Any:
        if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):
            read.add(name)
        return original(self, name)

    kind.__getitem__ = watched
    try:
        for name in modules:
            with contextlib.suppress(BaseException):
                importlib.import_module(name)
    finally:
        kind.__getitem__ = original
    return read


def _can_fork(control: int) -> bool:
    if not (pid := os.fork()):  # some libraries stop their threads for a fork, and start them again when needed
        os._exit(0)
    os.waitpid(pid, 0)
    for fd in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if fd > control and not stat.S_ISCHR(os.fstat(fd).st_mode):
                return False
    return len(os.listdir("/proc/self/task")) == 1


def _made_files() -> dict[str, bytes | None]:
    """What the libraries put in the home and temporary folders, which each lease empties."""
    made: dict[str, bytes | None] = {}
    for folder, _, names in (found for name in ("HOME", "TMPDIR") for found in os.walk(os.environ[name])):
        made[folder] = None
        for path in (os.path.join(folder, name) for name in names):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    made[path] = file.read()
    return made


def _put_back(made: dict[str, bytes | None]) -> None:
    for path, content in made.items():
        if content is None:
            os.makedirs(path, exist_ok=True)
        elif not os.path.exists(path):
            with open(path, "wb") as file:
                file.write(content)


def serve(fd: int, modules: list[str], become: Callable[[list[int], dict[str, str], str], None]) -> None:
    """Import, say what that depended on, and then fork a worker for each request."""
    own = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path += [entry for entry in own if os.path.isabs(entry) and not failures.in_repo(entry + "/x")]
    given, before = dict(os.environ), _made_files()
    read = _import(modules)
    made = {path: content for path, content in _made_files().items() if path not in before}
    set_by_libraries = {name: value for name, value in os.environ.items() if given.get(name) != value}
    sound = _can_fork(fd)
    gc.freeze()
    control = socket.socket(fileno=fd)
    control.sendall(wire.encode({"sound": sound, "read": sorted(read), "set": sorted(set_by_libraries)}))
    while sound:
        head, fds, _, _ = socket.recv_fds(control, 10, 4)
        if not head:
            return
        request = wire.decode(control.recv(int(head), socket.MSG_WAITALL))
        compiling.prepare([compiling.as_wanted(*one) for one in request["files"]])
        # Twice, so that the worker is an orphan and so the supervisor's child, like any other.
        heard, report = os.pipe()
        if not (middle := os.fork()):
            if pid := os.fork():
                os.write(report, b"%010d" % pid)
                os._exit(0)
            control.detach()
            _put_back(made)
            if "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed()
            become(fds, {**request["env"], **set_by_libraries}, request["cwd"])
        os.waitpid(middle, 0)
        os.close(report)
        control.sendall(os.read(heard, 10))  # only now has the supervisor adopted it
        for one in (*fds, heard):
            os.close(one)
