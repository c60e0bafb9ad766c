"""The core's end of a sandbox's one stream: requests to the supervisor, and the channels that share it."""

import itertools
import json
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUnavailable
from orchestrator.plugin.runtime import HelperError
from orchestrator.worker import wire

from .base import Launched
from .bundle import compiled, sources
from .channel import Channel

_PATIENCE = 120.0  # for the supervisor, which does nothing that takes long
_PIECE = 4 << 20
_REPLIES: tuple[set[str], ...] = (set(), {"result"}, {"errno", "error", "path"})


class Link:
    def __init__(self, launched: Launched) -> None:
        self.layout = launched.layout
        self.routes: dict[str, Callable[[Channel], None]] = {}
        """Who serves a connection that comes out of the sandbox, on a thread of its own."""
        self._stream = launched.stream
        self._sending = threading.Lock()
        self._numbers = itertools.count(1, 2)
        self._waiting: dict[int, Future[tuple[Any, bytes]]] = {}
        self._channels: dict[int, Channel] = {}
        self._serving: list[tuple[threading.Thread, Channel]] = []
        self._failure: str | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        files = {**sources(), **launched.files}
        bundle = json.dumps({"settings": launched.settings, "files": files, "compiled": compiled()}).encode()
        self._write(b"%010d" % len(bundle) + bundle)
        self.request("ping")

    @property
    def alive(self) -> bool:
        return self._failure is None

    def cut(self) -> None:
        """End the sandbox at once, from any thread."""
        self._stream.close()

    def unavailable(self) -> WorldUnavailable:
        return WorldUnavailable(self._failure or "the sandbox has stopped answering")

    def _write(self, data: bytes) -> None:
        try:
            with self._sending:
                self._stream.write(data)
        except (OSError, ValueError):
            self._reader.join(5)  # it learns why
            raise self.unavailable() from None

    def _send(self, kind: int, number: int, payload: bytes) -> None:
        self._write(wire.frame(kind, number, payload))

    def _read(self) -> None:
        frames, problem = wire.Frames(), ""
        try:
            while data := self._stream.read():
                for kind, number, payload in frames.feed(data):
                    try:
                        self._dispatch(kind, number, payload)
                    except Exception:
                        raise ValueError(f"it sent a frame that makes no sense: {payload[:80]!r}") from None
        except Exception as error:
            problem = str(error)
        self._failure = f"the sandbox has stopped: {problem or self._stream.diagnosis() or 'its process ended'}"
        while self._waiting:
            self._waiting.popitem()[1].set_exception(self.unavailable())
        while self._channels:
            self._channels.popitem()[1].deliver(wire.CLOSE, b"")
        for _, channel in self._serving:
            channel.cut()
        if problem:
            self.cut()  # nobody reads any more, so the supervisor and whoever writes to it would wait for ever

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == wire.REPLY:
            reply, blob = wire.split(payload)
            if reply.keys() not in _REPLIES:
                raise ValueError
            self._waiting.pop(number).set_result((reply, blob))
        elif kind == wire.REQUEST:
            raise ValueError
        elif number in self._channels:
            (self._channels.pop(number) if kind == wire.CLOSE else self._channels[number]).deliver(kind, payload)
        elif kind == wire.EVENT and (route := wire.decode(payload).get("route")):
            channel = self._channels[number] = Channel(number, self._send)
            thread = threading.Thread(target=self._serve, args=(self.routes.get(route), channel), daemon=True)
            thread.start()
            self._serving = [*(one for one in self._serving if one[0].is_alive()), (thread, channel)]

    def _serve(self, handler: Callable[[Channel], None] | None, channel: Channel) -> None:
        try:
            with suppress(WorldUnavailable, OSError):
                if handler:
                    handler(channel)
        finally:
            channel.close()

    def request(self, op: str, blob: bytes = b"", /, **args: Any) -> Any:
        """Gives the result, or the bytes that came with the reply. The sandbox's `OSError` is raised here."""
        number = next(self._numbers)
        future = self._waiting[number] = Future()
        if not self.alive:
            raise self.unavailable()
        self._send(wire.REQUEST, number, wire.encode({"op": op, **args}) + blob)
        try:
            reply, data = future.result(_PATIENCE)
        except TimeoutError:
            self._stream.close()
            raise self.unavailable() from None
        if "error" in reply:
            raise OSError(reply["errno"], f"in the sandbox: {reply['error']}", reply["path"])
        return reply.get("result", data)

    def open_channel(self, op: str, **args: Any) -> Channel:
        number = next(self._numbers)
        channel = self._channels[number] = Channel(number, self._send)
        try:
            self.request(op, number=number, **args)
        except OSError:
            self._channels.pop(number, None)
            raise
        return channel

    def spawn(self, role: str, env: Mapping[str, str], cwd: str, argv: Sequence[str] = ()) -> Channel:
        return self.open_channel("spawn", role=role, argv=list(argv), env=dict(env), cwd=cwd)

    def log(self, process: Channel) -> str:
        """The end of its standard error, whether or not it has ended."""
        running: str = self.request("log", number=process.number)
        return process.ended.log if process.ended else running

    def connect(self, port: int) -> socket.socket:
        channel = self.open_channel("connect", port=port)
        ours, theirs = socket.socketpair()
        threading.Thread(target=channel.join, args=(theirs,), daemon=True).start()
        return ours

    def put(self, path: str, chunks: Iterable[bytes]) -> None:
        offset = 0
        for chunk in chunks:
            for start in range(0, len(chunk), _PIECE):
                self.request("put", chunk[start : start + _PIECE], path=path, offset=offset + start)
            offset += len(chunk)
        if not offset:
            self.request("put", path=path, offset=0)

    def get(self, path: str, target: Path) -> None:
        with target.open("wb") as file:
            while data := self.request("get", path=path, offset=file.tell(), size=_PIECE):
                file.write(data)

    def drain(self) -> None:
        """Wait for whoever still serves a connection that has been cut."""
        for thread, channel in self._serving:
            channel.cut()
            thread.join(5)


def loading(sources: Sequence[Path]) -> dict[str, Any]:
    return {"sources": [(path.stem, path.read_text("utf-8")) for path in sources]}


def helper_result(reply: Mapping[str, Any]) -> Any:
    if "error" in reply:
        raise HelperError(reply["error"], reply["message"])
    return reply["result"]


class HelperProcess:
    """Modules that run inside the sandbox; see `Runtime.helper`."""

    def __init__(self, link: Link, sources: Sequence[Path], patience: float) -> None:
        self._link = link
        self._patience = patience
        self._lock = threading.Lock()
        self.channel = link.spawn("helper", link.layout.env, link.layout.base)
        self._ask(loading(sources))

    def call(self, function: str, /, **args: Any) -> Any:
        return self._ask({"function": function, "args": args})

    def _ask(self, request: dict[str, Any]) -> Any:
        message = wire.encode(request)
        with self._lock:
            try:
                self.channel.write(message)
                line = self.channel.read_line(self._patience)
            except BaseException as error:
                self.channel.close()  # its late answer must not be taken for the next one's
                self.channel.closed = True
                if isinstance(error, TimeoutError):
                    raise WorldUnavailable(f"the world gave no answer in {self._patience:g}s") from None
                raise
        if not line:
            raise self._lost()
        return helper_result(wire.decode(line))

    def _lost(self) -> WorldUnavailable:
        self.channel.wait_closed(1)
        if not self._link.alive:
            return self._link.unavailable()
        killed = self.channel.ended and self.channel.ended.code == -signal.SIGKILL
        return WorldUnavailable(f"the world's helper {'was killed' if killed else 'has stopped'}")
