"""A server that speaks streamable HTTP, behind the recording proxy."""

import re
import socket
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from orch_kinds.serving.client import fetch
from orch_kinds.serving.messages import Request, Response
from orch_kinds.serving.relay import Relay, Watch
from orch_kinds.serving.service import CommandService, wait_healthy
from orchestrator.plugin import Ending, Runtime

from .messages import Ledger, Message, decode, encode

if TYPE_CHECKING:
    from . import McpOptions
    from .client import Transport

_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r")


def _as_json(message: Message | None) -> Response | None:
    return Response(200, [("Content-Type", "application/json")], encode(message)) if message else None


class _Exchange(Watch):
    """Reads the server's messages out of one response, whether it is JSON or a stream of events."""

    def __init__(self, ledger: Ledger, request: Request, lost: Callable[[Ledger, Ending], None]) -> None:
        self._ledger, self._lost = ledger, lost
        self._response, self._body = Response(0), b""
        self._inflate: Callable[[bytes], bytes] = bytes
        for message in decode(request.body):
            self.answer = self.answer or _as_json(ledger.sent(message))
            self.instead = self.instead or _as_json(ledger.instead(message))
            self.delay += ledger.delay(message)

    def head(self, response: Response) -> None:
        self._response = response
        if response.header("content-encoding").lower() in ("gzip", "deflate"):
            self._inflate = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress

    def chunk(self, data: bytes) -> None:
        self._body += self._inflate(data)
        if self._response.media_type == "text/event-stream":
            *events, self._body = _BLANK_LINE.split(self._body)
            for event in events:
                self._read(b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")))

    def _read(self, data: bytes) -> None:
        for message in decode(data):
            self._ledger.received(message)

    def end(self) -> None:
        self._read(self._body)
        status, text = self._response.status, self._body[:500].decode(errors="replace")
        if status >= 400:
            self._ledger.abandon(
                Ending("refused" if status < 500 else "crashed", detail=f"HTTP {status} {text}".strip())
            )
        else:
            self._lost(self._ledger, Ending("timeout", detail="the response ended before the call's result came"))

    def broken(self, why: str) -> None:
        self._lost(self._ledger, Ending("crashed", detail=why))


class HttpServer:
    def __init__(
        self, name: str, runtime: Runtime, port: int, options: Callable[[], "McpOptions"], ledger: Callable[[], Ledger]
    ) -> None:
        self._name, self._runtime, self._port, self._options = name, runtime, port, options
        self._service = CommandService(runtime, "", port)
        self._ledger = ledger
        self._moved: set[str] = set()
        self._draining = self._unfinished = False
        self.relay = Relay(self, self._observe)

    def start(self) -> None:
        self._service = CommandService(self._runtime, self._options().run, self._port)
        wait_healthy(self._service, self._name, None, self._options().start_time)

    def launch(self) -> "Transport":
        from .client import over_http

        self.start()
        options = self._options()
        bare = str(options.endpoint).partition("?")[0].rstrip("/")
        headers = list({"Host": f"127.0.0.1:{self._port}", **options.headers}.items())
        for path in filter(None, (f"{bare}/", bare)):
            with suppress(OSError, ValueError):
                if fetch(self.connect, Request("OPTIONS", path, headers), 5).status in (307, 308):
                    self._moved.add(path)
                    break
        return over_http(self.connect, f"http://127.0.0.1:{self._port}{options.endpoint}", options.headers)

    def connect(self) -> socket.socket:
        return self._runtime.connect(self._port)

    @property
    def exit_status(self) -> int | None:
        return self._service.exit_status

    def log(self) -> str:
        return self._service.log()

    def drain(self, seconds: float) -> bool:
        self._draining = True
        try:
            return self.relay.drain(seconds) and not self._unfinished
        finally:
            self._draining = self._unfinished = False

    def stop(self) -> None:
        self._service.stop()

    def _observe(self, request: Request) -> Watch:
        """Servers redirect between /mcp and /mcp/, and a call that is sent to both must count once."""
        if request.method == "POST" and request.path in self._moved:
            return Watch()
        return _Exchange(self._ledger(), request, self._lost)

    def _lost(self, ledger: Ledger, ending: Ending) -> None:
        """The server may still be at work on a call. Once the agent has been killed, the core says how that ended."""
        self._unfinished |= ledger.has_calls
        if not self._draining:
            ledger.abandon(ending)
