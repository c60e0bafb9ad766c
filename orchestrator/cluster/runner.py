"""One run's process on one worker. It ends, and takes all that it made with it, when its socket closes.

It is not the Dask worker's own process because a run has its own working directory and imports its own Python checks.
A request is a number, a verb and pickled arguments; its answer is that number, a status and a pickled value.
"""

import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from orchestrator.errors import OrchError

from .folder import run_folder
from .identity import identity
from .messages import Ready, RunManifest, TrialRequest, TrialResult, WorkerUnfit
from .worker_testbed import ARCHIVE_NAME, WorkerTestbed

_GRACE = 15  # seconds for an orderly end, after which the janitors take over


@dataclass(frozen=True)
class _Request:
    number: int
    verb: str
    arguments: bytes


class Runner:
    """Answers the caller's requests. `identify` and the methods `receive`, `open` and `run` are the verbs."""

    def __init__(self, connection: Connection, folder: Path, stack: ExitStack) -> None:
        self._connection = connection
        self._folder = folder
        self._root = folder / "root"
        self._stack = stack
        self._sending = threading.Lock()
        self._testbed: WorkerTestbed | None = None

    def receive(self, offset: int, piece: bytes) -> None:
        """Store one piece of the run's archive."""
        with (self._folder / ARCHIVE_NAME).open("ab") as file:
            file.truncate(offset)
            file.write(piece)

    def open(self, manifest: RunManifest) -> Ready:
        if self._testbed is None:
            self._testbed = WorkerTestbed(self._stack, self._folder, self._root, manifest)
        return self._testbed.ready

    def run(self, request: TrialRequest) -> TrialResult:
        assert self._testbed
        return self._testbed.run(request)

    def answer(self, request: _Request) -> None:
        status, value = self._carry_out(request)
        with self._sending, suppress(OSError):
            self._connection.send((request.number, status, pickle.dumps(value)))

    def _carry_out(self, request: _Request) -> tuple[str, object]:
        """Return the status of a request, with its result or the reason why there is none."""
        verbs: dict[str, Callable[..., Any]] = {
            "identify": identity,
            "receive": self.receive,
            "open": self.open,
            "run": self.run,
        }
        if request.verb == "run" and self._testbed is None:
            # Dask has run the starting task again, on a new worker at the old address.
            return "lost", "it was restarted"
        try:
            return "ok", verbs[request.verb](*pickle.loads(request.arguments))
        except (WorkerUnfit, OrchError, OSError) as error:
            return "unfit", str(error).replace(str(self._root), "")
        except Exception as error:
            return "unfit", f"a fault in orch or a plugin: {type(error).__name__}: {error}"


def _read_requests(connection: Connection, requests: queue.SimpleQueue[_Request]) -> None:
    """Queue requests until the socket closes, and then interrupt the main thread."""
    with suppress(EOFError, OSError):
        while True:
            requests.put(_Request(*connection.recv()))
    signal.alarm(_GRACE)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # it may be in the middle of an install


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, _interrupt_once)
    # The testbed closes first, which breaks off the trials that the executor then waits for.
    with suppress(KeyboardInterrupt), run_folder() as folder, ThreadPoolExecutor(4096) as trials, ExitStack() as stack:
        runner = Runner(connection, folder, stack)
        threading.Thread(target=_read_requests, args=(connection, requests), daemon=True).start()
        while True:
            request = requests.get()
            if request.verb == "run":
                trials.submit(runner.answer, request)
            else:
                runner.answer(request)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
