"""The part that runs in a Dask worker's own process: it starts a run's runner, and passes requests to it.

A runner lives for as long as the scheduler keeps the task that started it. The scheduler drops that task when the
caller's connection closes, so a killed caller needs no heartbeat. `forward`, `stop_runners` and the verb `identify`
are how two versions of orch find out in which packages they differ. If those change, a worker with another version
is still refused, but with a vaguer message.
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
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

Answer = tuple[str, bytes]
"""A status, which is `ok`, `unfit` or `lost`, and a pickled value."""

_GONE: Answer = "lost", pickle.dumps("orch's process on it ended")
_runners: dict[str, "_RunnerProcess"] = {}


class _RunnerProcess:
    """A runner, and the socket to it. Several of the worker's threads may wait for its answers at once."""

    def __init__(self) -> None:
        self._socket, their_socket = socket.socketpair()
        with their_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "orchestrator.cluster.runner", str(their_socket.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[their_socket.fileno()],
                cwd="/",
                start_new_session=True,
            )
        self._connection = Connection(os.dup(self._socket.fileno()))
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Answer]] = {}
        threading.Thread(target=self._read_answers, daemon=True).start()

    def _read_answers(self) -> None:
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
            number = next(self._numbers)
            self._waiting[number] = answer
            try:
                self._connection.send((number, verb, arguments))
            except OSError:
                return _GONE
        return answer.result()

    def close(self) -> None:
        """Tell the runner to end, and wait until it has cleaned up."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._process.wait()
        self._socket.close()


def forward(runner_key: bytes, verb: str, arguments: bytes) -> Answer:
    """Pass a request to a runner. `runner_key` is the key of the task with the verb `start`, which starts it."""
    key = runner_key.decode()
    if verb == "start":
        _start(key)
        return "ok", pickle.dumps(None)
    runner = _runners.get(key)
    if runner is None:
        return _GONE
    return runner.ask(verb, arguments)


async def stop_runners(run_key: str) -> None:
    """End a run's runners. This is not a task, as the run's trials may hold all of the worker's threads."""
    for key in list(_runners):
        if key.startswith(run_key):
            await asyncio.to_thread(_stop, key)


def _start(key: str) -> None:
    from distributed import get_worker

    worker = get_worker()
    _stop(key)
    _runners[key] = _RunnerProcess()
    threading.Thread(target=_stop_when_released, args=(key, worker), daemon=True).start()


def _stop_when_released(key: str, worker: Any) -> None:
    while key in _runners:
        task = worker.state.tasks.get(key)
        if task is None or task.state in ("cancelled", "released", "forgotten"):
            break
        time.sleep(0.2)
    _stop(key)


def _stop(key: str) -> None:
    runner = _runners.get(key)
    if runner is not None:
        runner.close()
        _runners.pop(key, None)
