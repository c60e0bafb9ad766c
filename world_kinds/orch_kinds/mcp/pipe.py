"""A server's process that speaks over stdio, shared by those who ask it something and by one guest.

The guest is an agent that believes that it started the server. Its messages pass unchanged. Everyone else's requests
get ids of their own, by which the answers are told apart.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress

from orchestrator.plugin import Peer, Process, WorldUnavailable

from .messages import METHOD_NOT_FOUND, Message, decode, encode, error_for, is_request

_OURS = "orch-"


def lines(source: Peer) -> Iterator[bytes]:
    held = bytearray()
    with suppress(OSError, WorldUnavailable):
        while data := source.recv(1 << 16):
            held += data
            if b"\n" in data:
                *whole, held = held.split(b"\n")
                yield from map(bytes, whole)


def _messages(line: bytes) -> list[Message]:
    """What was printed with no line break stands before the next message."""
    start = max(line.find(b'{"jsonrpc"'), 0)
    return decode(line) or decode(line[start:])


class Pipe:
    def __init__(self, process: Process) -> None:
        self.guest: Callable[[Message], None] | None = None
        self.greeting: Message | None = None
        """The server's answer to the first `initialize`."""
        self.ended = threading.Event()
        self.stopped = False
        self._process = process
        self._noise = b""
        self._numbers = itertools.count(1)
        self._asked: dict[str, Future[Message]] = {}
        self._lock, self._writing = threading.Lock(), threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def exit_status(self) -> int | None:
        """Its output ends just before its status is known."""
        end = time.monotonic() + 2
        while self._process.exit_status is None and self.ended.is_set() and time.monotonic() < end:
            time.sleep(0.01)
        return self._process.exit_status

    def log(self) -> str:
        noise = self._noise.decode(errors="replace")
        return self._process.log() + (f"\nOn standard output, where only MCP belongs:\n{noise}" if noise else "")

    def stop(self) -> None:
        self.stopped = True
        self._process.stop()

    def send(self, message: Message) -> None:
        """That the server has gone shows in `ended`."""
        with self._writing, suppress(OSError, WorldUnavailable):
            self._process.sendall(encode(message))

    def ask(self, request: Message) -> Message:
        """Wait for the answer, or until the server has gone, which raises `ConnectionError`."""
        answer: Future[Message] = Future()
        with self._lock:
            if self.ended.is_set():
                raise ConnectionError
            self._asked[identifier := f"{_OURS}{next(self._numbers)}"] = answer
        self.send({**request, "id": identifier})
        reply = answer.result()
        if request["method"] == "initialize" and "result" in reply:
            self.greeting = self.greeting or reply
        elif request["method"] == "initialize":  # some servers take only one in their life
            reply = self.greeting or reply
        return {**reply, "id": request["id"]}

    def _read(self) -> None:
        try:
            for line in lines(self._process):
                if not (messages := _messages(line)):
                    self._noise = (self._noise + line + b"\n")[-1000:]
                for message in messages:
                    self._deliver(message)
        finally:
            with self._lock:
                self.ended.set()
                while self._asked:
                    self._asked.popitem()[1].set_exception(ConnectionError())

    def _deliver(self, message: Message) -> None:
        if "method" not in message and (answer := self._asked.pop(str(message.get("id")), None)):
            answer.set_result(message)
        elif guest := self.guest:
            guest(message)
        elif is_request(message):
            pong = {"jsonrpc": "2.0", "id": message["id"], "result": {}}
            refusal = error_for(message, METHOD_NOT_FOUND, f"orch does not answer {message['method']}")
            self.send(pong if message["method"] == "ping" else refusal)
