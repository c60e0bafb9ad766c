"""One run's process on one worker. It ends, and takes all that it made with it, when its socket closes.

It is not the Dask worker's own process because a run has its own working directory and imports its own Python checks.
A request is a number, a verb and pickled arguments; its answer is that number, `ok` or `unfit`, and a value.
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
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from orchestrator.errors import OrchError

from .folder import run_folder
from .identity import identity
from .messages import Order, Outcome, Ready, Terms, Unfit
from .site import Site

_GRACE = 15  # seconds for an orderly end, after which the janitors take over


class Station:
    def __init__(self, socket: Connection, folder: Path, stack: ExitStack) -> None:
        self._socket, self._folder, self._root, self._stack = socket, folder, folder / "root", stack
        self._sending = threading.Lock()
        self._site: Site | None = None

    def receive(self, offset: int, piece: bytes) -> None:
        with (self._folder / "parcel").open("ab") as file:
            file.truncate(offset)
            file.write(piece)

    def open(self, terms: Terms) -> Ready:
        self._site = self._site or Site(self._stack, self._folder, self._root, terms)
        return self._site.ready

    def run(self, order: Order) -> Outcome:
        assert self._site
        return self._site.run(order)

    def answer(self, number: int, verb: str, arguments: bytes) -> None:
        verbs: dict[str, Callable[..., Any]] = {
            "identify": identity,
            "receive": self.receive,
            "open": self.open,
            "run": self.run,
        }
        status = "unfit"
        if verb == "run" and not self._site:  # Dask has started the run again, on a new worker at the old address
            status, value = "lost", "it was restarted"
        else:
            try:
                status, value = "ok", verbs[verb](*pickle.loads(arguments))
            except (Unfit, OrchError, OSError) as error:
                value = str(error).replace(str(self._root), "")
            except Exception as error:
                value = f"a fault in orch or a plugin: {type(error).__name__}: {error}"
        with self._sending, suppress(OSError):
            self._socket.send((number, status, pickle.dumps(value)))


def _listen(socket: Connection, requests: "queue.SimpleQueue[tuple[int, str, bytes]]") -> None:
    with suppress(EOFError, OSError):
        while True:
            requests.put(socket.recv())
    signal.alarm(_GRACE)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # it may be in the middle of an install


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    socket = Connection(descriptor)
    requests: queue.SimpleQueue[tuple[int, str, bytes]] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, _stop)
    # The testbed closes first, which breaks off the trials that the executor then waits for.
    with suppress(KeyboardInterrupt), run_folder() as folder, ThreadPoolExecutor(4096) as trials, ExitStack() as stack:
        station = Station(socket, folder, stack)
        threading.Thread(target=_listen, args=(socket, requests), daemon=True).start()
        while request := requests.get():
            if request[1] == "run":
                trials.submit(station.answer, *request)
            else:
                station.answer(*request)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
