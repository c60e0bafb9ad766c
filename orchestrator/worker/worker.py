"""The one process of a lease that imports the repo's code. It does what the core asks, on its main thread.

A request's `op` names the `do_` method that serves it.
"""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from typing import Any

from . import (
    agents,
    at_start,
    background,
    entries,
    failures,
    frameworks,
    helper,
    imports,
    injection,
    lacks,
    memory_worlds,
    shadowing,
    taps,
)
from .plain_agents import Turn
from .tools import Tool
from .values import plain


class Worker:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._tools: dict[str, Tool] = {}
        self._turn: Turn | None = None

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        blocked_before = len(failures.blocked_hosts)
        injection.variables.update(request.pop("vars", {}))
        injection.begin_request()
        try:
            reply = {"result": getattr(self, "do_" + request.pop("op"))(**request)}
        except entries.Unreachable as error:
            reply = {"unreachable": str(error)}
        except BaseException as error:
            self._exit_if_forked(_exit_status(error))
            with contextlib.suppress(Exception):  # the agent may have closed or replaced standard error
                traceback.print_exc()
            lacks.explain(error)
            reply = {"raised": failures.describe(error)}
            if isinstance(error, ModuleNotFoundError):
                reply["missing"] = error.name
        self._exit_if_forked(0)
        reply["may_have_background_work"] = background.is_possible()
        return {**reply, "hosts": failures.blocked_hosts[blocked_before:][:1], "has_endings": injection.has_endings}

    def _exit_if_forked(self, status: int) -> None:
        """A process that the agent has forked must not answer as well."""
        if os.getpid() != self._pid:
            os._exit(status)

    def do_load_tool(self, name: str, spec: dict[str, Any]) -> dict[str, Any]:
        frameworks.forget_question_faults()
        with taps.muted(), imports.unreported():
            self._tools[name] = Tool(name, spec)
        return {**self._tools[name].describe(), "untaken": injection.untaken(spec["inject"])}

    def do_call(self, name: str, args: dict[str, Any], seed: str) -> Any:
        with taps.muted(seed), background.during(name):
            return taps.plain_result(self._tools[name].call(args))

    def do_step(self, entry: str, args: dict[str, Any], inject: dict[str, Any]) -> Any:
        with taps.muted(), imports.unreported(), background.during(""):
            return plain(injection.run_step(entry, args, inject))

    def do_call_world(self, world: str, request: dict[str, Any]) -> Any:
        with taps.muted(), imports.unreported():
            return memory_worlds.handle(world, request)

    def do_wait(self, seconds: float, has_been_called: bool) -> list[list[str]]:
        return background.wait(seconds, has_been_called)

    def do_end(self) -> None:
        with taps.muted():
            injection.end()

    def do_load_agent(self, spec: dict[str, Any]) -> list[str]:
        frameworks.forget_question_faults()
        with imports.unreported():
            self._turn = agents.load(spec)
        return injection.untaken(spec["inject"])

    def do_turn(self, message: str, args: dict[str, Any]) -> Any:
        assert self._turn
        return plain(self._turn(message, args))


def _exit_status(error: BaseException) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return error.code
    return 1


def _prepare_imports() -> None:
    """Make imports resolve as they would for a script started in this folder."""
    slot = os.path.dirname(os.path.dirname(__file__))
    python_path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    first = [entry for entry in dict.fromkeys([os.getcwd(), *python_path]) if not entry.startswith(slot)]
    rest = [entry for entry in sys.path if entry not in first and entry != slot]
    sys.path[:] = [*first, *rest]
    sys.argv[:] = ["agent"]
    sys.dont_write_bytecode = True  # it would only be removed again
    shadowing.forget_shadowed_modules(first)


def serve(fd: int) -> None:
    taps.install(is_worker=True)
    at_start.run_modules()
    _prepare_imports()
    helper.answer(fd, Worker().handle)
