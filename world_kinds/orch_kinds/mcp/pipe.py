"""A server's process that speaks over stdio, shared by those who `ask` it something and by one attached agent.

The attached agent believes that it started the server, and its messages pass unchanged. Everyone else's requests get
ids of their own, by which the answers are told apart.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress

from orchestrator.plugin import Peer, Process, WorldUnavailable

from .messages import METHOD_NOT_FOUND, Message, decode, encode, error_for, is_request

_OWN_ID_PREFIX = "orch-"
_MOST_STRAY_BYTES = 1000
_EXIT_STATUS_TIME = 2


def read_lines(source: Peer) -> Iterator[bytes]:
    """Yield each whole line, until the source ends or fails."""
    pending = bytearray()
    with suppress(OSError, WorldUnavailable):
        while data := source.recv(1 << 16):
            pending += data
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    yield bytes(line)


def _messages_in(line: bytes) -> list[Message]:
    """Return the messages in a line. What the server printed with no line break stands before the next message."""
    start = max(line.find(b'{"jsonrpc"'), 0)
    return decode(line) or decode(line[start:])


class Pipe:
    def __init__(self, process: Process) -> None:
        self.to_agent: Callable[[Message], None] | None = None
        """Set while an agent is attached. It gets every message that does not answer an `ask`."""
        self.initialize_reply: Message | None = None
        """The server's answer to the first `initialize`."""
        self.ended = threading.Event()
        self.stopped = False
        self._process = process
        self._stray_output = b""
        self._numbers = itertools.count(1)
        self._awaited: dict[str, Future[Message]] = {}
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def exit_status(self) -> int | None:
        """The process's exit status. Its output ends just before that is known, so this may wait a moment."""
        deadline = time.monotonic() + _EXIT_STATUS_TIME
        while self._process.exit_status is None and self.ended.is_set() and time.monotonic() < deadline:
            time.sleep(0.01)
        return self._process.exit_status

    def log(self) -> str:
        log = self._process.log()
        if self._stray_output:
            log += f"\nOn standard output, where only MCP belongs:\n{self._stray_output.decode(errors='replace')}"
        return log

    def stop(self) -> None:
        self.stopped = True
        self._process.stop()

    def send(self, message: Message) -> None:
        """Write a message. This does not fail if the server has gone, which shows in `ended`."""
        with self._writing, suppress(OSError, WorldUnavailable):
            self._process.sendall(encode(message))

    def ask(self, request: Message) -> Message:
        """Send a request and return its answer. Raises `ConnectionError` if the server goes first."""
        answer: Future[Message] = Future()
        with self._lock:
            if self.ended.is_set():
                raise ConnectionError
            identifier = f"{_OWN_ID_PREFIX}{next(self._numbers)}"
            self._awaited[identifier] = answer
        self.send({**request, "id": identifier})
        reply = answer.result()
        if request["method"] == "initialize":
            if "result" in reply:
                self.initialize_reply = self.initialize_reply or reply
            elif self.initialize_reply:  # some servers take only one in their life
                reply = self.initialize_reply
        return {**reply, "id": request["id"]}

    def _read(self) -> None:
        try:
            for line in read_lines(self._process):
                messages = _messages_in(line)
                if not messages:
                    self._stray_output = (self._stray_output + line + b"\n")[-_MOST_STRAY_BYTES:]
                for message in messages:
                    self._deliver(message)
        finally:
            with self._lock:
                self.ended.set()
                for answer in self._awaited.values():
                    answer.set_exception(ConnectionError())
                self._awaited.clear()

    def _deliver(self, message: Message) -> None:
        if "method" not in message:
            answer = self._awaited.pop(str(message.get("id")), None)
            if answer:
                answer.set_result(message)
                return
        to_agent = self.to_agent  # read once, as another thread may detach the agent
        if to_agent:
            to_agent(message)
        elif is_request(message):
            self.send(_own_answer(message))


def _own_answer(request: Message) -> Message:
    """Return the answer to a request from the server while no agent is attached."""
    if request["method"] == "ping":
        return {"jsonrpc": "2.0", "id": request["id"], "result": {}}
    return error_for(request, METHOD_NOT_FOUND, f"orch does not answer {request['method']}")
