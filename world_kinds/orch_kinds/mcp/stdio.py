"""A server that speaks over stdio, and the two ways in which an agent reaches it: by starting it, or at `${url}`."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from orch_kinds.serving.messages import Request, Response
from orch_kinds.serving.relay import Relay, Watch
from orchestrator.plugin import Peer, Runtime, WorldUnavailable

from .messages import INTERNAL_ERROR, Ledger, Message, decode, encode, error_for, is_request
from .pipe import Pipe, lines

if TYPE_CHECKING:
    from .client import Transport


class StdioServer:
    def __init__(self, runtime: Runtime, command: Callable[[], str], ledger: Callable[[], Ledger]) -> None:
        self.relay = Relay(None, self._answer)
        self._runtime, self._command, self._ledger = runtime, command, ledger
        self._main: Pipe | None = None
        self._pipes: list[Pipe] = []
        self._ledgers: list[Ledger] = []
        self._lock = threading.Lock()

    def launch(self) -> "Transport":
        from .client import over_pipe

        self._main = self._spawn()
        return over_pipe(self._main)

    def _spawn(self) -> Pipe:
        self._pipes.append(Pipe(self._runtime.spawn(self._command(), {"PYTHONUNBUFFERED": "1"})))
        return self._pipes[-1]

    def _telling(self) -> Pipe | None:
        """A process that has ended by itself, or else the main one."""
        return next((pipe for pipe in self._pipes if pipe.ended.is_set() and not pipe.stopped), self._main)

    @property
    def exit_status(self) -> int | None:
        pipe = self._telling()
        return pipe.exit_status if pipe else None

    def log(self) -> str:
        pipe = self._telling()
        return pipe.log() if pipe else ""

    def drain(self, seconds: float) -> bool:
        return all(ledger.wait(seconds) for ledger in list(self._ledgers)) and self.relay.drain(seconds)

    def stop(self) -> None:
        self._main = None
        while self._pipes:
            self._pipes.pop().stop()

    def serve(self, peer: Peer) -> None:
        """The agent gets the lease's server, with whatever the set-up did to it. A second session gets another."""
        ledger, writing = self._ledger(), threading.Lock()

        def to_agent(message: Message) -> None:
            shown = ledger.received(message)
            with writing, suppress(OSError, WorldUnavailable):
                peer.sendall(encode(shown))

        with self._lock:
            pipe = self._main if self._main and not self._main.guest else self._spawn()
            pipe.guest = to_agent
            self._ledgers.append(ledger)
        left = threading.Event()

        def from_agent() -> None:
            with suppress(ConnectionError, WorldUnavailable):
                for message in (one for line in lines(peer) for one in decode(line)):
                    answer = ledger.sent(message)
                    if delay := ledger.delay(message):
                        timer = threading.Timer(delay, to_agent if answer else pipe.send, [answer or message])
                        timer.daemon = True
                        timer.start()
                    elif answer:
                        to_agent(answer)
                    elif pipe.greeting and is_request(message) and message["method"] == "initialize":
                        to_agent(pipe.ask(message))
                    else:
                        pipe.send(message)
            left.set()

        threading.Thread(target=from_agent, daemon=True).start()
        while not (pipe.ended.is_set() or (left.wait(0.05) and ledger.wait(0.05))):
            pass
        self._ledgers.remove(ledger)
        pipe.guest = None
        if pipe is not self._main and not pipe.ended.is_set():
            pipe.stop()

    def _answer(self, request: Request) -> Watch:
        """Streamable HTTP at its simplest: no session and no stream, and each answer is JSON."""
        watch, messages = Watch(), decode(request.body)
        if request.method != "POST":
            watch.answer = Response(405, [("Allow", "POST")])
        elif len(messages) != 1:
            watch.answer = Response(400, body=b"send one JSON-RPC message")
        elif reply := self._pass_on(messages[0]):
            watch.answer = Response(200, [("Content-Type", "application/json")], encode(reply))
        else:
            watch.answer = Response(202)
        return watch

    def _pass_on(self, message: Message) -> Message | None:
        pipe, ledger = self._main, self._ledger()
        if not is_request(message):
            if pipe and message.get("method") != "notifications/cancelled":  # its id is not the server's
                pipe.send(message)
            return None
        with suppress(ConnectionError):
            if pipe:
                answer = ledger.sent(message)
                time.sleep(ledger.delay(message))
                return ledger.received(answer or pipe.ask(message))
        return error_for(message, INTERNAL_ERROR, "orch: the server has ended")
