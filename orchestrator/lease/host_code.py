"""Runs a check or a `python` step, which is code on the host, so that it can be given up.

The code gets a thread of its own, which can be left behind even while it sleeps. What it asks of its world is done on
the caller's thread: a store belongs to that thread, and must not be interrupted halfway or used after its lease.
"""

import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from orchestrator.plugin.world import World

from .processes import GLANCE, Limit, OverLimit

T = TypeVar("T")
_NOT_THE_USERS_FILES = (str(Path(__file__).parent.parent), str(Path(threading.__file__).parent), "<")


class _GivenUp(BaseException):
    """Raised within the code's thread, in the hope of ending it."""


@dataclass(frozen=True)
class _Task:
    """A function that one thread runs, and another waits for."""

    function: Callable[[], Any]
    outcome: Future[Any] = field(default_factory=Future)

    def run(self) -> None:
        try:
            self.outcome.set_result(self.function())
        except BaseException as error:
            self.outcome.set_exception(error)


def bounded(work: Callable[[World], T], world: World, limit: Limit, require_running: Callable[[], None]) -> T:
    """Return what `work` does. Raises `OverLimit`, or whatever `work` or `require_running` raises."""
    requests: SimpleQueue[_Task | None] = SimpleQueue()
    has_returned = threading.Event()

    def on_callers_thread(function: Callable[[], Any]) -> Any:
        if has_returned.is_set():  # the handle was kept for later, and nobody serves it any more
            return function()
        request = _Task(function)
        requests.put(request)
        return request.outcome.result()

    main_task = _Task(lambda: work(cast(World, _RelayedWorld(world, on_callers_thread))))

    def run() -> None:
        main_task.run()
        requests.put(None)  # to wake the caller

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while not main_task.outcome.done():
            require_running()
            passed_limit = limit()
            if passed_limit:
                raise OverLimit(passed_limit + _whereabouts(thread))
            _serve_next(requests)
    except BaseException:
        if thread.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_GivenUp))
        raise
    has_returned.set()
    result: T = main_task.outcome.result()
    return result


def _serve_next(requests: SimpleQueue[_Task | None]) -> None:
    try:
        request = requests.get(timeout=GLANCE)
    except Empty:
        return
    if request is None:
        return
    request.run()
    error = request.outcome.exception()
    if error is not None and not isinstance(error, Exception):
        raise error  # Ctrl-C is meant for orch


def _whereabouts(thread: threading.Thread) -> str:
    """Say at which line of the user's code a thread is."""
    frame = sys._current_frames().get(thread.ident or 0)
    if frame is None:
        return ""
    for line in reversed(traceback.extract_stack(frame)):
        if not line.filename.startswith(_NOT_THE_USERS_FILES):
            return f", and was at {Path(line.filename).name}:{line.lineno}"
    return ""


class _RelayedWorld:
    """A world handle whose methods run on another thread."""

    def __init__(self, world: World, relay: Callable[[Callable[[], Any]], Any]) -> None:
        self._world = world
        self._relay = relay

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return World

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._world, name)
        return partial(self._call, found) if callable(found) else found

    def __getitem__(self, name: str) -> Any:
        return self._call(self._world.__getitem__, name)

    def _call(self, method: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        result = self._relay(partial(method, *args, **named))
        return _RelayedWorld(result, self._relay) if isinstance(result, World) else result
