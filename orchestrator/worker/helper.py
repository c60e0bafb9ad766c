"""Runs a module of a world kind inside the sandbox, and answers calls to its functions."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from typing import Any, Callable

from . import preloading, wire
from .relay import write_all


def _identity(fd: int) -> tuple[int, int] | None:
    """Return the device and the inode that a descriptor is open on, or None if it is closed."""
    with contextlib.suppress(OSError):
        found = os.fstat(fd)
        return found.st_dev, found.st_ino
    return None


def answer(fd: int, handle: Callable[[dict[str, Any]], Any]) -> None:
    """Reply to each line of JSON with another, until the channel ends."""
    channel = _identity(fd)
    with open(fd, "rb", closefd=False) as lines:
        for line in lines:
            reply = wire.encode(handle(wire.decode(line)))
            if _identity(fd) != channel:  # the number may be one of the agent's own files by now
                with contextlib.suppress(OSError):
                    os.write(2, b"\nit closed descriptor %d, which is orch's\n" % fd)
                os._exit(1)
            preloading.note_imports()
            write_all(fd, reply)


class Modules:
    """The modules that the core has sent. They form one package, so they can import each other relatively."""

    def __init__(self, package: str, *leading_arguments: Any) -> None:
        """`leading_arguments` are given to every function, before its own."""
        self._leading_arguments = leading_arguments
        self._package = package
        self._last = sys.modules[package] = types.ModuleType(package)
        self._last.__path__ = []

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        """Load the request's `sources`, and call its `function` in the last module that was loaded."""
        try:
            for name, source in request.get("sources", ()):
                self._load(name, source)
            if "function" not in request:
                return {"result": None}
            function = getattr(self._last, request["function"])
            return {"result": function(*self._leading_arguments, **request["args"])}
        except Exception as error:
            return {"error": type(error).__name__, "message": str(error)}

    def _load(self, name: str, source: str) -> None:
        full_name = f"{self._package}.{name}"
        self._last = sys.modules[full_name] = types.ModuleType(full_name)
        self._last.__package__ = self._package
        exec(compile(source, f"<{name}>", "exec", dont_inherit=True), vars(self._last))


def serve(fd: int) -> None:
    answer(fd, Modules("_orch_helper").handle)
