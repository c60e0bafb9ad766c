"""orch's HTTP/1.1 server, on h11.

It listens on no port. Connections come out of the sandbox as peers that can only `recv` and `sendall`, and each is
served on the caller's thread. `serve` is for a handler that takes a whole request and returns a response. A proxy must
pass messages on piece by piece, so it works with the `ServerConnection` beneath.
"""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import h11

from orchestrator.errors import WorldUnavailable

from .messages import Headers, Request, Response, decode_headers, encode_headers, without_headers

CHUNK_SIZE = 1 << 16
LONGEST_HEAD = 1 << 20
_STATUSES_WITHOUT_BODY = (204, 304)


class Peer(Protocol):
    """The other end of a connection: a socket, or a channel into the sandbox."""

    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...


@dataclass(frozen=True)
class StreamingResponse:
    """A response whose body is sent as it is made. The server closes `chunks`, even if the client has left."""

    status: int
    headers: Headers
    chunks: Generator[bytes, None, None]


def next_event(parser: h11.Connection, peer: Peer) -> Any:
    """Return the parser's next event, reading from the peer for as long as that takes."""
    while True:
        event = parser.next_event()
        if event is not h11.NEED_DATA:
            return event
        parser.receive_data(peer.recv(CHUNK_SIZE))


def with_length(response: Response) -> Response:
    """Return the response with a Content-Length that fits its body, or with neither if its status allows no body."""
    headers = without_headers(response.headers, "content-length", "transfer-encoding")
    if response.status in _STATUSES_WITHOUT_BODY:
        return Response(response.status, headers)
    headers.append(("Content-Length", str(len(response.body))))
    return Response(response.status, headers, response.body)


class ServerConnection:
    """The server's side of one connection. Reading raises `h11.RemoteProtocolError` for anything that is not HTTP."""

    def __init__(self, peer: Peer) -> None:
        self.parser = h11.Connection(h11.SERVER, LONGEST_HEAD)
        self._peer = peer
        self._method = ""
        self._unsent = bytearray()

    def serve_requests(self, attend: Callable[[Request], None]) -> None:
        """Call `attend` with the head of each request, until the connection ends. It reads the body and responds."""
        with suppress(OSError, WorldUnavailable, h11.LocalProtocolError):
            try:
                while (head := self.read_head()) is not None:
                    attend(head)
                    if self.parser.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        return
                    self.parser.start_next_cycle()
            except h11.RemoteProtocolError as error:
                self.respond(Response(error.error_status_hint))

    def read_head(self) -> Request | None:
        """Return the next request without its body, or None if the client has closed the connection."""
        self._method = ""
        event = self.next_event()
        if not isinstance(event, h11.Request):
            return None
        self._method = event.method.decode()
        headers = decode_headers(event.headers.raw_items())
        return Request(self._method, event.target.decode("latin-1"), headers, whole=False)

    def next_event(self) -> Any:
        return next_event(self.parser, self._peer)

    @property
    def has_unread_body(self) -> bool:
        return self.parser.their_state is h11.SEND_BODY

    def invite_body(self) -> bool:
        """Answer `Expect: 100-continue`, and return whether the client was waiting for that."""
        if not self.parser.they_are_waiting_for_100_continue:
            return False
        self.queue(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        self.flush()
        return True

    def read_body(self, head: Request, max_bytes: int) -> Request:
        """Read the body to its end, and return the request with the first `max_bytes` of it."""
        self.invite_body()
        body = bytearray()
        size = 0
        while self.has_unread_body:
            event = self.next_event()
            if isinstance(event, h11.Data):
                size += len(event.data)
                body += event.data[: max_bytes - len(body)]
        return replace(head, body=bytes(body), whole=size <= max_bytes)

    def queue(self, event: h11.Event) -> None:
        """Hold part of a response until the next `flush`."""
        self._unsent += self.parser.send(event) or b""

    def flush(self) -> None:
        data = bytes(self._unsent)
        self._unsent.clear()
        if data:
            self._peer.sendall(data)

    def respond(self, response: Response, reason: str | None = None) -> None:
        """Send a whole response in one write. `reason` takes the place of the status's usual phrase."""
        response = with_length(response)
        self._queue_head(response, reason or response.reason)
        if response.body and self._method != "HEAD":
            self.queue(h11.Data(response.body))
        self.queue(h11.EndOfMessage())
        self.flush()

    def stream(self, response: StreamingResponse) -> None:
        """Send each chunk as it comes. The head goes out with the first."""
        with closing(response.chunks):
            head = Response(response.status, response.headers)
            self._queue_head(head, head.reason)
            for chunk in response.chunks:
                self.queue(h11.Data(chunk))
                self.flush()
        self.queue(h11.EndOfMessage())
        self.flush()

    def _queue_head(self, head: Response, reason: str) -> None:
        headers = encode_headers(head.headers)
        self.queue(h11.Response(status_code=head.status, headers=headers, reason=reason.encode("latin-1", "replace")))


def serve(peer: Peer, handle: Callable[[Request], Response | StreamingResponse], max_body: int) -> None:
    """Answer the requests on one connection until it ends.

    A body of more than `max_body` bytes is cut there, and its request has `whole` set to False.
    """
    connection = ServerConnection(peer)

    def attend(head: Request) -> None:
        response = handle(connection.read_body(head, max_body))
        if isinstance(response, StreamingResponse):
            connection.stream(response)
        else:
            connection.respond(response)

    connection.serve_requests(attend)
