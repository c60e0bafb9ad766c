"""The one process of a lease that imports the repo's code. It does what the core asks, on its main thread."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from typing import Any

from . import context, entries, failures, helper, memory_worlds, runners, shadows, taps
from .tools import Tool
from .values import plain


class Worker:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._tools: dict[str, Tool] = {}
        self._turn: runners.Turn | None = None

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        blocked = len(failures.blocked_hosts)
        context.variables.update(request.pop("vars", {}))
        context.begin()
        try:
            reply = {"result": getattr(self, "do_" + request.pop("op"))(**request)}
        except entries.Unreachable as error:
            reply = {"unreachable": str(error)}
        except BaseException as error:
            if os.getpid() != self._pid:
                os._exit(error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1)
            with contextlib.suppress(Exception):  # the agent may have closed or replaced standard error
                traceback.print_exc()
            reply = {"raised": failures.describe(error)}
            if isinstance(error, ModuleNotFoundError):
                reply["missing"] = error.name
        if os.getpid() != self._pid:  # a fork of the agent's must not answer as well
            os._exit(0)
        return {**reply, "hosts": failures.blocked_hosts[blocked:][:1], "has_endings": context.has_endings}

    def do_load_tool(self, name: str, spec: dict[str, Any]) -> dict[str, Any]:
        with taps.muted():
            self._tools[name] = Tool(name, spec)
        return {**self._tools[name].describe(), "untaken": context.untaken(spec["inject"])}

    def do_call(self, name: str, args: dict[str, Any]) -> Any:
        with taps.muted():
            return plain(self._tools[name].call(args))

    def do_step(self, entry: str, args: dict[str, Any], inject: dict[str, Any]) -> Any:
        with taps.muted():
            return plain(context.run_step(entry, args, inject))

    def do_call_world(self, world: str, request: dict[str, Any]) -> Any:
        with taps.muted():
            return memory_worlds.handle(world, request)

    def do_end(self) -> None:
        with taps.muted():
            context.end()

    def do_load_agent(self, spec: dict[str, Any]) -> list[str]:
        self._turn = runners.load(spec)
        return context.untaken(spec["inject"])

    def do_turn(self, message: str, args: dict[str, Any]) -> Any:
        assert self._turn
        return plain(self._turn(message, args))


def _prepare_imports() -> None:
    """Make imports resolve as they would for a script started in this folder."""
    ours = os.path.dirname(os.path.dirname(__file__))
    wanted = [os.getcwd(), *map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    wanted = [entry for entry in dict.fromkeys(wanted) if not entry.startswith(ours)]
    sys.path[:] = [*wanted, *(entry for entry in sys.path if entry not in wanted and entry != ours)]
    sys.argv[:] = ["agent"]
    sys.dont_write_bytecode = True  # it would only be removed again
    shadows.give_way(wanted)


def serve(fd: int) -> None:
    taps.install()
    _prepare_imports()
    helper.answer(fd, Worker().handle)
