"""A kind's modules within the worker, for a world in the agent's memory. `worker/memory_worlds.py` has the other end.

Such a world must be read between the agent's calls, while the worker's main thread is busy with the agent. So the
worker also answers on a second channel, "aside", from a thread of its own.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from orchestrator.plugin.runtime import HelperError
from orchestrator.sandbox.helper_process import helper_result, loading
from orchestrator.worker import wire

from .endings import describe_exception
from .processes import Died, OverLimit, deadline
from .programs import Programs

_ASIDE_TIME = 10.0  # an agent that never lets go of the interpreter must not hold up its own killing


class WorkerHelper:
    def __init__(self, programs: Programs, world: str, sources: Sequence[Path]) -> None:
        self._programs = programs
        self._world = world
        self._lock = threading.Lock()
        self._worker = programs.worker
        self._owner = threading.current_thread()
        self._ask(loading(sources))

    def call(self, function: str, /, **args: Any) -> Any:
        return self._ask({"function": function, "args": args})

    def _ask(self, request: dict[str, Any]) -> Any:
        with self._lock:
            if self._worker.closed:
                raise HelperError("Gone", "the agent's process has ended")
            # Another thread could meet the lease's own next request on the worker's first channel.
            if self._programs.busy or threading.current_thread() is not self._owner:
                return helper_result(self._aside(request))
            return helper_result(self._on_main_thread(request))

    def _on_main_thread(self, request: dict[str, Any]) -> dict[str, Any]:
        limit = deadline(self._programs.limits.build_time, "limits.build_time")
        try:
            reply = self._programs.ask(limit, "call_world", world=self._world, request=request)
        except (OverLimit, Died) as stop:
            raise HelperError("Gone", str(stop)) from None
        result: dict[str, Any] = reply.get("result") or {"error": "SystemExit", "message": describe_exception(reply)}
        return result

    def _aside(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            with self._programs.aside_lock:
                channel = self._programs.aside.result(_ASIDE_TIME)
                channel.write(wire.encode({"world": self._world, "request": request}))
                line = channel.read_line(_ASIDE_TIME)
        except TimeoutError:
            line = b""
            self._programs.aside = Future()  # its late answer must not be taken for the next one's
            self._programs.aside.set_exception(TimeoutError())
        if not line:
            raise HelperError("Gone", "the agent's process does not answer")
        reply: dict[str, Any] = wire.decode(line)
        return reply
