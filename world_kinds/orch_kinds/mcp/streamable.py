"""A server that speaks streamable HTTP, behind the recording proxy."""

import socket
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from orch_kinds.serving.relay import Relay
from orch_kinds.serving.service import CommandService, client_for, wait_healthy
from orch_kinds.serving.watch import Watch
from orchestrator.formats.shortening import start_of
from orchestrator.net import sse
from orchestrator.net.messages import Request, Response
from orchestrator.plugin import Ending, Runtime

from .messages import as_response, decode
from .options import McpOptions
from .resuming import ResumableCalls
from .tracker import RequestTracker

if TYPE_CHECKING:
    from .client import Transport

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_REDIRECT_CHECK_TIME = 5


class _MessageWatch(Watch):
    """Reads the server's messages out of one response, whether it is JSON or a stream of events."""

    def __init__(
        self,
        tracker: RequestTracker,
        request: Request,
        resumable: ResumableCalls,
        on_unanswered: Callable[[RequestTracker, Ending], None],
    ) -> None:
        self._tracker = tracker
        self._request = request
        self._resumable = resumable
        self._is_resumption = resumable.resumed_by(request) is not None
        self._has_given_id = False
        self._on_unanswered = on_unanswered
        self._head = Response(0)
        self._body = bytearray()
        self._events = sse.Splitter()
        self._decompress: Callable[[bytes], bytes] | None = None
        for message in decode(request.body):
            if not self.answer:
                own_answer = tracker.sent(message)
                if own_answer:
                    self.answer = as_response(own_answer)
            replacement = tracker.instead(message)
            if replacement and not self.instead:
                self.instead = as_response(replacement)
            self.delay += tracker.delay(message)

    def head(self, response: Response) -> None:
        self._head = response
        if response.header("content-encoding").lower() in ("gzip", "deflate"):
            self._decompress = zlib.decompressobj(_GZIP_OR_ZLIB).decompress

    def chunk(self, data: bytes) -> None:
        if self._decompress:
            data = self._decompress(data)
        if self._head.media_type != sse.MEDIA_TYPE:
            self._body += data
            return
        for block in self._events.feed(data):
            event_id = sse.id_of(block)
            if event_id and self._tracker.has_calls and not self.instead:  # else the client never sees the id
                self._resumable.note(self._request, event_id, self._tracker)
                self._has_given_id = True
            event = sse.decode(block)
            if event:
                self._receive(event.data.encode())

    def end(self) -> None:
        self._receive(bytes(self._body))
        status = self._head.status
        if status < 400 and (self._has_given_id or self._is_resumption):
            return
        if status < 400:
            ending = Ending("timeout", detail="the response ended before the call's result came")
            self._on_unanswered(self._tracker, ending)
            return
        detail = f"HTTP {status} {start_of(self._body.decode(errors='replace'), 500)}".strip()
        self._tracker.abandon(Ending("refused" if status < 500 else "crashed", detail=detail))

    def broken(self, why: str) -> None:
        if not self._has_given_id:  # else the client resumes, and that shows whether the server has died
            self._on_unanswered(self._tracker, Ending("crashed", detail=why))

    def _receive(self, data: bytes) -> None:
        for message in decode(data):
            self._tracker.received(message)


class HttpServer:
    """The `Service` behind the relay. Unlike a `CommandService`, it can be started again once it has been stopped."""

    def __init__(
        self,
        name: str,
        runtime: Runtime,
        port: int,
        options: Callable[[], McpOptions],
        new_tracker: Callable[[], RequestTracker],
    ) -> None:
        self._name = name
        self._runtime = runtime
        self._port = port
        self._options = options
        self._new_tracker = new_tracker
        self._service = self._new_service()
        self._redirected_path: str | None = None
        self._draining = False
        self._has_unanswered_calls = False
        self._resumable = ResumableCalls()
        self.relay = Relay(self, self._observe)

    def _new_service(self) -> CommandService:
        return CommandService(self._runtime, lambda: self._options().run, self._port)

    def start(self) -> None:
        self._service = self._new_service()
        wait_healthy(self._service, self._name, None, self._options().start_time)

    def launch(self) -> "Transport":
        """Start the server, and return a transport for orch's own session."""
        from .client import over_http

        self.start()
        options = self._options()
        self._redirected_path = self._find_redirected_path(options)
        return over_http(self.connect, f"http://127.0.0.1:{self._port}{options.endpoint}", options.headers)

    def _find_redirected_path(self, options: McpOptions) -> str | None:
        """Servers redirect between /mcp and /mcp/. Return the form of the endpoint that this one redirects, if any."""
        without_slash = str(options.endpoint).partition("?")[0].rstrip("/")
        paths = [f"{without_slash}/"]
        if without_slash:
            paths.append(without_slash)
        headers = {"Host": f"127.0.0.1:{self._port}", **options.headers}
        for path in paths:
            request = Request("OPTIONS", path, list(headers.items()))
            with suppress(OSError, ValueError):
                if client_for(self).fetch(request, seconds=_REDIRECT_CHECK_TIME).status in (307, 308):
                    return path
        return None

    def connect(self) -> socket.socket:
        return self._runtime.connect(self._port)

    @property
    def exit_status(self) -> int | None:
        return self._service.exit_status

    def log(self) -> str:
        return self._service.log()

    def drain(self, seconds: float) -> bool:
        """Wait for the open requests, and return whether all of them were answered."""
        self._draining = True
        try:
            have_ended = self.relay.drain(seconds)
            were_never_resumed = self._resumable.forget()
            return have_ended and not were_never_resumed and not self._has_unanswered_calls
        finally:
            self._draining = False
            self._has_unanswered_calls = False

    def stop(self) -> None:
        self._service.stop()

    def _observe(self, request: Request) -> Watch:
        if request.method == "POST" and request.path == self._redirected_path:
            return Watch()  # the call will be sent again to the other path, and must count once
        self._resumable.pass_on_cancellations(request)
        tracker = self._resumable.resumed_by(request) or self._new_tracker()
        return _MessageWatch(tracker, request, self._resumable, self._note_unanswered)

    def _note_unanswered(self, tracker: RequestTracker, ending: Ending) -> None:
        """The server may still be at work on a call. Once the agent has been killed, the core says how that ended."""
        if tracker.has_calls:
            self._has_unanswered_calls = True
        if not self._draining:
            tracker.abandon(ending)
