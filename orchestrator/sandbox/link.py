"""The core's end of a sandbox's one stream: requests to the supervisor, and the channels that share the stream.

Standard input and output are the only way in that every sandbox has. A container may have no network and no shared
folder, and any other opening would be one more thing to confine. So everything travels over that one stream, in the
numbered frames of `worker/wire.py`: the worker's own code, files, each process's input and output, and TCP
connections in both directions. It also ties the sandbox's life to orch's: however orch dies, the stream closes, and
the supervisor ends everything inside.

One thread reads the stream, and it must never wait for a consumer, or one slow channel would hold up all the others.
Each channel therefore has a bounded buffer and its own flow control. The agent's code runs beside the supervisor, so
nothing that arrives is trusted: a malformed frame ends the sandbox, and whoever was waiting gets `WorldUnavailable`.
"""

import itertools
import json
import socket
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUnavailable
from orchestrator.worker import wire

from .base import Launched
from .bundle import clock_files, compiled, sources
from .channel import Channel

_REQUEST_TIMEOUT = 120.0  # the supervisor does nothing that takes long
_PIECE = 4 << 20
_VALID_REPLY_KEYS: tuple[set[str], ...] = (set(), {"result"}, {"errno", "error", "path"})


class SandboxStopped(WorldUnavailable):
    """The sandbox's stream has ended."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the sandbox has stopped: {reason}")
        self.reason = reason


class Link:
    """The connection to one sandbox's supervisor. Any thread may use it."""

    def __init__(self, launched: Launched) -> None:
        self.layout = launched.layout
        self.routes: dict[str, Callable[[Channel], None]] = {}
        """The handlers of connections that come out of the sandbox. Each connection gets a thread of its own."""
        self._stream = launched.stream
        self._sending = threading.Lock()
        self._numbers = itertools.count(1, 2)  # the supervisor uses the even numbers
        self._waiting: dict[int, Future[tuple[Any, bytes]]] = {}
        self._channels: dict[int, Channel] = {}
        self._handlers: list[tuple[threading.Thread, Channel]] = []
        self._stop_reason: str | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._send_bundle(launched)
        self.follows_clock = self.request("ping") is True
        """Whether the time of day can be set for the processes inside."""

    def _send_bundle(self, launched: Launched) -> None:
        """Send the worker's files and settings, in the form that `BOOT` reads."""
        files = {**sources(), **launched.files}
        binaries = {**compiled(), **clock_files(launched.settings.get("machine", ""))}
        bundle = json.dumps({"settings": launched.settings, "files": files, "compiled": binaries}).encode()
        self._write(b"%010d" % len(bundle) + bundle)

    @property
    def alive(self) -> bool:
        return self._stop_reason is None

    def cut(self) -> None:
        """End the sandbox at once, from any thread."""
        self._stream.close()

    def unavailable(self) -> WorldUnavailable:
        """Return the error that says why the sandbox does not answer."""
        if self._stop_reason is None:
            return WorldUnavailable("the sandbox has stopped answering")
        return SandboxStopped(self._stop_reason)

    def _write(self, data: bytes) -> None:
        try:
            with self._sending:
                self._stream.write(data)
        except (OSError, ValueError):
            self._reader.join(5)  # the reader finds out why the stream ended
            raise self.unavailable() from None

    def _send(self, kind: int, number: int, payload: bytes) -> None:
        self._write(wire.frame(kind, number, payload))

    def _read(self) -> None:
        """Hand out frames until the stream ends, and then fail everything that is still waiting."""
        problem = ""
        try:
            self._read_frames()
        except Exception as error:
            problem = str(error)
        self._stop_reason = problem or self._stream.diagnosis() or "its process ended"
        while self._waiting:
            _, future = self._waiting.popitem()
            future.set_exception(self.unavailable())
        while self._channels:
            _, channel = self._channels.popitem()
            channel.deliver(wire.CLOSE, b"")
        for _, channel in self._handlers:
            channel.cut()
        if problem:
            self.cut()  # nobody reads any more, so the supervisor and whoever writes to it would wait for ever

    def _read_frames(self) -> None:
        frames = wire.Frames()
        while data := self._stream.read():
            for kind, number, payload in frames.feed(data):
                try:
                    self._dispatch(kind, number, payload)
                except Exception:
                    raise ValueError(f"it sent a frame that makes no sense: {payload[:80]!r}") from None

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == wire.REPLY:
            reply, blob = wire.split(payload)
            if reply.keys() not in _VALID_REPLY_KEYS:
                raise ValueError("the reply has unknown keys")
            self._waiting.pop(number).set_result((reply, blob))
        elif kind == wire.REQUEST:
            raise ValueError("only the core makes requests")
        elif number in self._channels:
            channel = self._channels[number]
            if kind == wire.CLOSE:
                del self._channels[number]
            channel.deliver(kind, payload)
        elif kind == wire.EVENT:
            route = wire.decode(payload).get("route")
            if route:
                self._accept(number, route)

    def _accept(self, number: int, route: str) -> None:
        """Start the handler of a connection that a process inside has opened."""
        channel = Channel(number, self._send)
        self._channels[number] = channel
        thread = threading.Thread(target=_serve, args=(self.routes.get(route), channel), daemon=True)
        thread.start()
        # A new list, as `drain` may be going through the old one on another thread.
        still_running = [(other, served) for other, served in self._handlers if other.is_alive()]
        self._handlers = [*still_running, (thread, channel)]

    def request(self, op: str, blob: bytes = b"", /, **args: Any) -> Any:
        """Ask the supervisor to do something, and return its result or else the bytes that came with the reply.

        An `OSError` inside the sandbox is raised here.
        """
        number = next(self._numbers)
        future: Future[tuple[Any, bytes]] = Future()
        self._waiting[number] = future
        if not self.alive:
            raise self.unavailable()
        self._send(wire.REQUEST, number, wire.encode({"op": op, **args}) + blob)
        try:
            reply, data = future.result(_REQUEST_TIMEOUT)
        except TimeoutError:
            self._stream.close()
            raise self.unavailable() from None
        if "error" in reply:
            raise OSError(reply["errno"], f"in the sandbox: {reply['error']}", reply["path"])
        return reply.get("result", data)

    def open_channel(self, op: str, **args: Any) -> Channel:
        """Make a request that opens a stream, and return the channel to that stream."""
        number = next(self._numbers)
        channel = Channel(number, self._send)
        self._channels[number] = channel
        try:
            self.request(op, number=number, **args)
        except OSError:
            self._channels.pop(number, None)
            raise
        return channel

    def spawn(self, role: str, env: Mapping[str, str], cwd: str, argv: Sequence[str] = ()) -> Channel:
        """Start a process inside, and return the channel to it."""
        return self.open_channel("spawn", role=role, argv=list(argv), env=dict(env), cwd=cwd)

    def log(self, process: Channel) -> str:
        """Return the end of a process's standard error, whether or not the process has ended."""
        log_so_far: str = self.request("log", number=process.number)
        if process.ended:
            return process.ended.log
        return log_so_far

    def connect(self, port: int) -> socket.socket:
        """Return a socket that is connected to a port on the sandbox's loopback."""
        channel = self.open_channel("connect", port=port)
        ours, theirs = socket.socketpair()
        threading.Thread(target=channel.join, args=(theirs,), daemon=True).start()
        return ours

    def put(self, path: str, chunks: Iterable[bytes]) -> None:
        """Write a file inside the sandbox."""
        offset = 0
        for chunk in chunks:
            for start in range(0, len(chunk), _PIECE):
                self.request("put", chunk[start : start + _PIECE], path=path, offset=offset + start)
            offset += len(chunk)
        if offset == 0:  # an empty file has to be created too
            self.request("put", path=path, offset=0)

    def get(self, path: str, target: Path) -> None:
        """Copy a file out of the sandbox."""
        with target.open("wb") as file:
            while data := self.request("get", path=path, offset=file.tell(), size=_PIECE):
                file.write(data)

    def drain(self) -> None:
        """Cut the connections that are still being served, and wait for their handlers."""
        for thread, channel in self._handlers:
            channel.cut()
            thread.join(5)


def _serve(handler: Callable[[Channel], None] | None, channel: Channel) -> None:
    try:
        with suppress(WorldUnavailable, OSError):
            if handler:
                handler(channel)
    finally:
        channel.close()
