"""The HTTP of a forward proxy. `lease/egress.py` decides what may pass.

A connection carries one tunnel or one plain request, and nothing that follows that request's body is sent on. So the
host that was checked is the only one that it can reach, even through the user's own proxy. For the same reason the
body is framed afresh: the next hop cannot see it end anywhere else than we do.

The onward half uses h11 and not the client, because a proxy sends the request's body while it reads the response.
"""

import re
import socket
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import unquote, urlsplit

import h11

from orchestrator.errors import WorldUnavailable

from .addresses import join_address, split_address, users_proxy
from .messages import Headers, Request, Response, decode_headers, encode_headers, without_headers
from .server import CHUNK_SIZE, LONGEST_HEAD, Peer, ServerConnection, next_event

_CONNECT_TIME = 15.0
_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")
_PROXY_FAILURES = (407, 502, 503, 504)

# Stricter than a URL parser, so that no next hop can read another host out of the same text.
_AUTHORITY = r"(?P<authority>(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?)"
_TUNNEL_TARGET = re.compile(_AUTHORITY, re.ASCII)
_PLAIN_TARGET = re.compile(rf"http://{_AUTHORITY}(?P<path>[/?].*|)", re.ASCII)


class BadRequest(Exception):
    """The client sent something that a proxy cannot act on."""


class Unreachable(Exception):
    """The host gave no answer. This is raised only while the client has had none, so that it can still be told why."""


class ProxyPeer(Peer, Protocol):
    """The client's end of a connection, such as a channel from the sandbox."""

    def end(self) -> None:
        """Say that nothing more will be written."""

    def wait_closed(self, timeout: float | None) -> bool:
        """Wait until the connection has been closed in both directions."""

    def join(self, connection: socket.socket) -> None:
        """Carry bytes both ways between the client and a socket, until both directions have ended."""


@dataclass(frozen=True)
class ProxyRequest:
    """The head of a request, and where it is meant to go."""

    head: Request
    host: str
    port: int
    authority: str
    """The host and any port, as the client wrote them."""
    path: str
    """With the query."""

    @property
    def is_tunnel(self) -> bool:
        return self.head.method == "CONNECT"

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)


def _proxy_request(head: Request) -> ProxyRequest:
    if head.method == "CONNECT":
        target = _TUNNEL_TARGET.fullmatch(head.target)
        default_port = 443
    else:
        target = _PLAIN_TARGET.fullmatch(head.target)
        default_port = 80
    if not target:
        raise BadRequest("it takes CONNECT host:port, or a method and a whole http:// URL")
    if head.header("content-length") and head.header("transfer-encoding"):
        raise BadRequest("the length of its body is unclear")
    try:
        host, port = split_address(target["authority"])
    except ValueError as error:
        raise BadRequest(error) from None
    if port is None:
        port = default_port
    path = "/" + target.groupdict().get("path", "").removeprefix("/")
    return ProxyRequest(head, host, port, target["authority"], path)


class Upstream:
    """A connection to the next hop: the host itself, or the user's own proxy."""

    def __init__(self, connection: socket.socket, is_proxy: bool = False, credentials: Headers = ()) -> None:
        self.socket = connection
        self.is_proxy = is_proxy
        self.parser = h11.Connection(h11.CLIENT, LONGEST_HEAD)
        self._credentials = credentials

    def encode_head(self, method: str, target: str, headers: Headers) -> bytes:
        head = h11.Request(method=method, target=target, headers=encode_headers([*headers, *self._credentials]))
        return self.parser.send(head) or b""

    def send(self, event: h11.Event) -> None:
        self.socket.sendall(self.parser.send(event) or b"")

    def read_head(self, complaint: str, on_interim: Callable[[h11.InformationalResponse], None]) -> h11.Response:
        """Return the head of the final response. If none comes, raise `Unreachable` with the complaint."""
        while True:
            try:
                event = next_event(self.parser, self.socket)
            except OSError as error:
                raise Unreachable(f"{complaint}: {error}") from None
            except h11.RemoteProtocolError:
                raise Unreachable(f"{complaint}: the connection was closed, or did not speak HTTP") from None
            if isinstance(event, h11.Response):
                return event
            on_interim(event)


def connect_upstream(request: ProxyRequest) -> Upstream:
    """Connect as a program of the user's would: through their own proxy, unless their NO_PROXY covers the host."""
    scheme = "https" if request.is_tunnel else "http"
    proxy_url = users_proxy(request.host, request.port, scheme, "all")
    if proxy_url is None:
        return Upstream(_connect(request.host, request.port))
    return _connect_to_proxy(proxy_url)


def _connect_to_proxy(url: str) -> Upstream:
    malformed = Unreachable("your own HTTP_PROXY or HTTPS_PROXY is not of the form http://host:port")
    try:
        proxy = urlsplit(url)
        port = proxy.port or 80
    except ValueError:
        raise malformed from None
    if not proxy.hostname or proxy.scheme != "http":
        raise malformed

    credentials = []
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        credentials.append(("Proxy-Authorization", f"Basic {b64encode(login.encode()).decode()}"))
    try:
        connection = _connect(proxy.hostname, port)
    except Unreachable as error:
        raise Unreachable(f"your own proxy at {proxy.hostname}:{port}: {error}") from None
    return Upstream(connection, is_proxy=True, credentials=credentials)


def _connect(host: str, port: int) -> socket.socket:
    try:
        connection = socket.create_connection((host, port), _CONNECT_TIME)
    except OSError as error:
        raise Unreachable(error.strerror or error) from None
    except UnicodeError as error:
        raise Unreachable(error) from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _proxy_refusal(head: h11.Response) -> Unreachable:
    status_line = f"HTTP/{head.http_version.decode()} {head.status_code} {head.reason.decode('latin-1')}"
    return Unreachable(f"your own proxy answered {status_line[:200]}")


class ProxyConnection:
    """One client of the proxy. Read its request, and then either `refuse` it or `carry` it."""

    def __init__(self, peer: ProxyPeer) -> None:
        self._peer = peer
        self._client = ServerConnection(peer)

    def read_request(self) -> ProxyRequest | None:
        """Return the request, or None if the client left without making one. Raises `BadRequest`."""
        try:
            head = self._client.read_head()
            if head is None:
                return None
            request = _proxy_request(head)
            if request.is_tunnel:
                self._client.read_body(head, 0)  # the parser lets go of the connection only at the request's end
        except h11.RemoteProtocolError as error:
            raise BadRequest(error) from None
        return request

    def refuse(self, status: int, text: str) -> None:
        """Answer with a text. It is the reason phrase too, which is all that a client shows of a failed tunnel."""
        text = " ".join(text.splitlines())
        headers = [("Content-Type", "text/plain; charset=utf-8"), ("Connection", "close")]
        self._client.respond(Response(status, headers, f"{text}\n".encode()), reason=text)
        self._peer.end()
        # Closing on an unread body would reset the connection before the answer is read.
        while self._peer.recv(CHUNK_SIZE):
            pass

    def carry(self, request: ProxyRequest, upstream: Upstream) -> None:
        """Pass the request on and the answer back, and then close the upstream. Raises `Unreachable`."""
        with upstream.socket:
            if request.is_tunnel:
                self._tunnel(request, upstream)
            else:
                self._forward(request, upstream)

    def _tunnel(self, request: ProxyRequest, upstream: Upstream) -> None:
        if upstream.is_proxy:
            _open_tunnel_through_proxy(request.address, upstream)
        self._client.queue(h11.Response(status_code=200, headers=[], reason="Connection established"))
        self._client.flush()
        # Each parser may have read past the end of its head.
        self._peer.sendall(upstream.parser.trailing_data[0])
        upstream.socket.sendall(self._client.parser.trailing_data[0])
        self._peer.join(upstream.socket)

    def _forward(self, request: ProxyRequest, upstream: Upstream) -> None:
        target = request.path
        if upstream.is_proxy:
            target = f"http://{request.authority}{request.path}"
        end_to_end = without_headers(request.head.headers, "host", *_HOP_BY_HOP)
        headers = [("Host", request.authority), *end_to_end, ("Connection", "close")]
        encoded_head = upstream.encode_head(request.head.method, target, headers)

        upstream.socket.settimeout(None)
        threading.Thread(target=self._send_request, args=(encoded_head, upstream), daemon=True).start()

        head = upstream.read_head("it gave no answer", on_interim=self._send_back)
        if upstream.is_proxy and head.status_code in _PROXY_FAILURES:
            raise _proxy_refusal(head)
        end_to_end = without_headers(decode_headers(head.headers.raw_items()), *_HOP_BY_HOP)
        raw_headers = encode_headers([*end_to_end, ("Connection", "close")])
        self._send_back(h11.Response(status_code=head.status_code, headers=raw_headers, reason=head.reason))
        with suppress(h11.ProtocolError):  # a body that is cut short reaches the client cut short
            while upstream.parser.their_state is h11.SEND_BODY:
                self._send_back(next_event(upstream.parser, upstream.socket))

    def _send_request(self, encoded_head: bytes, upstream: Upstream) -> None:
        """Run on a thread of its own, as the host may answer before it has read everything."""
        with suppress(OSError, WorldUnavailable, h11.ProtocolError):
            upstream.socket.sendall(encoded_head)
            while isinstance(event := self._client.next_event(), h11.Data):
                upstream.send(event)
            upstream.send(h11.EndOfMessage())
        self._peer.wait_closed(None)
        with suppress(OSError):
            upstream.socket.shutdown(socket.SHUT_RDWR)  # the lease has ended, and a silent server must not outlast it

    def _send_back(self, event: h11.Event) -> None:
        if isinstance(event, h11.InformationalResponse):  # it may be of HTTP/1.0, which h11 does not write
            event = h11.InformationalResponse(status_code=event.status_code, headers=event.headers, reason=event.reason)
        self._client.queue(event)
        self._client.flush()


def _open_tunnel_through_proxy(address: str, upstream: Upstream) -> None:
    complaint = "your own proxy gave no answer"
    try:
        upstream.socket.sendall(upstream.encode_head("CONNECT", address, [("Host", address)]))
        upstream.send(h11.EndOfMessage())
    except OSError as error:
        raise Unreachable(f"{complaint}: {error}") from None
    head = upstream.read_head(complaint, on_interim=lambda event: None)
    if not 200 <= head.status_code < 300:
        raise _proxy_refusal(head)
