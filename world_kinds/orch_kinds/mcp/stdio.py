"""A server that speaks over stdio, and the two ways in which an agent reaches it: by starting it, or at `${url}`."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from orch_kinds.serving.relay import Relay
from orch_kinds.serving.watch import Watch
from orchestrator.net.messages import Request, Response
from orchestrator.plugin import Peer, Runtime, WorldUnavailable

from .messages import INTERNAL_ERROR, Message, as_response, decode, encode, error_for, is_request
from .pipe import Pipe, read_lines
from .tracker import RequestTracker

if TYPE_CHECKING:
    from .client import Transport

_POLL_INTERVAL = 0.05


def _after(seconds: float, send: Callable[[Message], None], message: Message) -> None:
    timer = threading.Timer(seconds, send, [message])
    timer.daemon = True
    timer.start()


class _AgentSession:
    """Carries messages between a server and an agent that believes that it started the server."""

    def __init__(self, agent: Peer, pipe: Pipe, tracker: RequestTracker) -> None:
        self._agent = agent
        self._pipe = pipe
        self._tracker = tracker
        self._writing = threading.Lock()
        self._agent_left = threading.Event()

    def run(self) -> None:
        """Return when the server has ended, or the agent has left and all its requests have been answered."""
        threading.Thread(target=self._read_agent, daemon=True).start()
        while not self._pipe.ended.is_set():
            if self._agent_left.wait(_POLL_INTERVAL) and self._tracker.wait(_POLL_INTERVAL):
                return

    def to_agent(self, message: Message) -> None:
        shown = self._tracker.received(message)
        with self._writing, suppress(OSError, WorldUnavailable):
            self._agent.sendall(encode(shown))

    def _read_agent(self) -> None:
        with suppress(ConnectionError, WorldUnavailable):
            for line in read_lines(self._agent):
                for message in decode(line):
                    self._from_agent(message)
        self._agent_left.set()

    def _from_agent(self, message: Message) -> None:
        own_answer = self._tracker.sent(message)
        delay = self._tracker.delay(message)
        if own_answer and delay:
            _after(delay, self.to_agent, own_answer)
        elif own_answer:
            self.to_agent(own_answer)
        elif delay:
            _after(delay, self._pipe.send, message)
        elif self._pipe.initialize_reply and is_request(message) and message["method"] == "initialize":
            self.to_agent(self._pipe.ask(message))  # orch's own session came first, and the server may refuse another
        else:
            self._pipe.send(message)


class StdioServer:
    def __init__(self, runtime: Runtime, command: Callable[[], str], new_tracker: Callable[[], RequestTracker]) -> None:
        self.relay = Relay(None, self._observe)
        self._runtime = runtime
        self._command = command
        self._new_tracker = new_tracker
        self._main: Pipe | None = None
        """The process that orch's own session talks to."""
        self._pipes: list[Pipe] = []
        self._trackers: list[RequestTracker] = []
        self._lock = threading.Lock()

    def launch(self) -> "Transport":
        """Start the server, and return a transport for orch's own session."""
        from .client import over_pipe

        self._main = self._spawn()
        return over_pipe(self._main)

    def _spawn(self) -> Pipe:
        pipe = Pipe(self._runtime.spawn(self._command(), {"PYTHONUNBUFFERED": "1"}))
        self._pipes.append(pipe)
        return pipe

    def _pipe_to_report(self) -> Pipe | None:
        """Return a process that has ended by itself, or else the main one."""
        for pipe in self._pipes:
            if pipe.ended.is_set() and not pipe.stopped:
                return pipe
        return self._main

    @property
    def exit_status(self) -> int | None:
        pipe = self._pipe_to_report()
        return pipe.exit_status if pipe else None

    def log(self) -> str:
        pipe = self._pipe_to_report()
        return pipe.log() if pipe else ""

    def drain(self, seconds: float) -> bool:
        """Wait for the open requests, and return whether all of them were answered."""
        return all(tracker.wait(seconds) for tracker in list(self._trackers)) and self.relay.drain(seconds)

    def stop(self) -> None:
        self._main = None
        while self._pipes:
            self._pipes.pop().stop()

    def serve(self, agent: Peer) -> None:
        """Serve an agent that has run the server's command.

        It gets the lease's server, with whatever the set-up did to it. A second session gets another process.
        """
        tracker = self._new_tracker()
        with self._lock:
            pipe = self._main
            if pipe is None or pipe.to_agent:
                pipe = self._spawn()
            session = _AgentSession(agent, pipe, tracker)
            pipe.to_agent = session.to_agent
            self._trackers.append(tracker)
        session.run()
        self._trackers.remove(tracker)
        pipe.to_agent = None
        if pipe is not self._main and not pipe.ended.is_set():
            pipe.stop()

    def _observe(self, request: Request) -> Watch:
        watch = Watch()
        watch.answer = self._answer(request)
        return watch

    def _answer(self, request: Request) -> Response:
        """Speak streamable HTTP at its simplest: there is no session and no stream, and each answer is JSON."""
        if request.method != "POST":
            return Response(405, [("Allow", "POST")])
        messages = decode(request.body)
        if len(messages) != 1:
            return Response(400, body=b"send one JSON-RPC message")
        message = messages[0]
        if is_request(message):
            return as_response(self._ask(message))
        pipe = self._main
        if pipe and message.get("method") != "notifications/cancelled":  # its id is not the one that the server got
            pipe.send(message)
        return Response(202)

    def _ask(self, request: Message) -> Message:
        pipe = self._main
        if pipe:
            tracker = self._new_tracker()
            with suppress(ConnectionError):
                own_answer = tracker.sent(request)
                time.sleep(tracker.delay(request))
                return tracker.received(own_answer or pipe.ask(request))
        return error_for(request, INTERNAL_ERROR, "orch: the server has ended")
