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
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from orchestrator.plugin.world import World

from .processes import GLANCE, Limit, OverLimit

T = TypeVar("T")
_Errand = tuple[Callable[[], Any], Future[Any]]
_NOT_THE_USERS = (str(Path(__file__).parent.parent), str(Path(threading.__file__).parent), "<")


class _GivenUp(BaseException):
    pass


def _settle(work: Callable[[], Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)


class _Relayed:
    """A world handle whose methods run on another thread."""

    def __init__(self, world: World, ask: Callable[[Callable[[], Any]], Any]) -> None:
        self._world, self._ask = world, ask

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return World

    def _call(self, method: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        result = self._ask(partial(method, *args, **named))
        return _Relayed(result, self._ask) if isinstance(result, World) else result

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._world, name)
        return partial(self._call, found) if callable(found) else found

    def __getitem__(self, name: str) -> Any:
        return self._call(self._world.__getitem__, name)


def _whereabouts(thread: threading.Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    own = (
        [one for one in traceback.extract_stack(frame) if not one.filename.startswith(_NOT_THE_USERS)] if frame else []
    )
    return f", and was at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""


def bounded(work: Callable[[World], T], world: World, limit: Limit, require_running: Callable[[], None]) -> T:
    """Raises `OverLimit`, or whatever `work` or `require_running` raises."""
    errands: SimpleQueue[_Errand | None] = SimpleQueue()
    outcome, over = Future[T](), threading.Event()

    def ask(errand: Callable[[], Any]) -> Any:
        if over.is_set():
            return errand()  # a handle that was kept for later
        errands.put((errand, answer := Future[Any]()))
        return answer.result()

    def run() -> None:
        _settle(lambda: work(cast(World, _Relayed(world, ask))), outcome)
        errands.put(None)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while not outcome.done():
            require_running()
            if passed := limit():
                raise OverLimit(passed + _whereabouts(thread))
            try:
                errand = errands.get(timeout=GLANCE)
            except Empty:
                continue
            if errand:
                _settle(*errand)
                if not isinstance(error := errand[1].exception(), Exception | None):
                    raise error  # Ctrl-C is meant for orch
    except BaseException:
        if thread.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_GivenUp))
        raise
    over.set()
    return outcome.result()
