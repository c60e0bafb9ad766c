"""The part that runs in a Dask worker's own process: it starts a run's station, and passes requests to it.

A station lives for as long as the scheduler keeps the task that started it. The scheduler drops that task when the
caller's connection closes, so a killed caller needs no heartbeat. `knock`, `leave` and the verb `identify` are how
two versions of orch find out that they differ, so they must not change.
"""

import asyncio
import itertools
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection

Answer = tuple[str, bytes]
_GONE: Answer = "lost", pickle.dumps("orch's process on it ended")
_doors: dict[str, "_Door"] = {}


class _Door:
    def __init__(self) -> None:
        self._ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "orchestrator.cluster.station", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,
            )
        self._connection = Connection(os.dup(self._ours.fileno()))
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._waiting: dict[int, Future[Answer]] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, status, value = self._connection.recv()
                self._waiting.pop(number).set_result((status, value))
        with self._lock:
            self._connection.close()
            for waiting in self._waiting.values():
                waiting.set_result(_GONE)

    def ask(self, verb: str, arguments: bytes) -> Answer:
        answer: Future[Answer] = Future()
        with self._lock:
            self._waiting[number := next(self._numbers)] = answer
            try:
                self._connection.send((number, verb, arguments))
            except OSError:
                return _GONE
        return answer.result()

    def close(self) -> None:
        with suppress(OSError):
            self._ours.shutdown(socket.SHUT_WR)
        self._process.wait()
        self._ours.close()


def _close(key: str) -> None:
    if door := _doors.get(key):
        door.close()
        _doors.pop(key, None)


def _watch(key: str, is_wanted: Callable[[], bool]) -> None:
    while key in _doors and is_wanted():
        time.sleep(0.2)
    _close(key)


def knock(name: bytes, verb: str, arguments: bytes) -> Answer:
    """`name` is the key of the task with the verb `start`."""
    key = name.decode()
    if verb != "start":
        return door.ask(verb, arguments) if (door := _doors.get(key)) else _GONE
    from distributed import get_worker

    worker = get_worker()
    _close(key)
    _doors[key] = _Door()

    def is_wanted() -> bool:
        task = worker.state.tasks.get(key)
        return bool(task and task.state not in ("cancelled", "released", "forgotten"))

    threading.Thread(target=_watch, args=(key, is_wanted), daemon=True).start()
    return "ok", pickle.dumps(None)


async def leave(run: str) -> None:
    """Ends a run's stations. It is not a task, as the run's trials may hold all of the worker's threads."""
    for key in [key for key in list(_doors) if key.startswith(run)]:
        await asyncio.to_thread(_close, key)
