"""The HTTP of a forward proxy. `egress.py` decides what may pass.

A connection carries one tunnel or one plain request, and nothing that follows that request's body is sent on. So the
host that was checked is the only one that it can reach, even through the user's own proxy.
"""

import re
import socket
import threading
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit

from orchestrator.errors import WorldUnavailable
from orchestrator.sandbox.channel import Channel

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONNECT_TIME = 15.0
_LONGEST_HEAD = 1 << 16
_PIECE = 1 << 16
_OF_THIS_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")
_AUTHORITY = r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?"
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[^\r\n\0]*", re.ASCII)
_PROXY_FAILURES = ("407", "502", "503", "504")


class BadRequest(Exception):
    pass


class Unreachable(Exception):
    """Raised only while the client has been sent no answer, so that it can still be told why."""


def split_address(address: str) -> tuple[str, int | None]:
    parts = urlsplit(f"//{address}")
    return (parts.hostname or "").removesuffix("."), parts.port


def _read_until(recv: Callable[[int], bytes], end: bytes) -> bytes:
    """A byte at a time, as what follows belongs to someone else."""
    data = bytearray()
    while not data.endswith(end):
        if len(data) > _LONGEST_HEAD:
            raise BadRequest("its head is too long")
        if not (byte := recv(1)):
            raise ConnectionError("the connection was closed")
        data += byte
    return bytes(data)


def _read_head(recv: Callable[[int], bytes]) -> list[str]:
    return _read_until(recv, b"\r\n\r\n").decode("latin-1").split("\r\n")[:-2]


def _head(*lines: str) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")


def _without(headers: Sequence[str], *names: str) -> list[str]:
    return [line for line in headers if line.partition(":")[0].lower() not in names]


def _status(head: Sequence[str]) -> str:
    return head[0].partition(" ")[2][:3]


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    port: int
    authority: str
    path: str
    headers: Sequence[str]
    length: int | None
    """Of the body; None if it comes in chunks."""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def read(cls, channel: Channel) -> Self:
        first, *headers = _read_head(channel.recv)
        tunnel = re.fullmatch(rf"(CONNECT) ({_AUTHORITY})() HTTP/1\.[01]", first, re.ASCII)
        match = tunnel or re.fullmatch(
            rf"(?!CONNECT )([A-Z-]+) http://({_AUTHORITY})([/?][^\0- ]*|) HTTP/1\.[01]", first, re.ASCII
        )
        if not match or not all(map(_HEADER.fullmatch, headers)):
            raise BadRequest("it takes CONNECT host:port, or a method and a whole http:// URL")
        try:
            host, port = split_address(match[2])
        except ValueError as error:
            raise BadRequest(error) from None
        fields = [line.lower().partition(":") for line in headers]
        sizes = [(name, value.strip()) for name, _, value in fields if name in ("content-length", "transfer-encoding")]
        name, size = sizes[0] if sizes else ("content-length", "0")
        if len(sizes) > 1 or not re.fullmatch("[0-9]{1,18}" if name == "content-length" else "chunked", size):
            raise BadRequest("the length of its body is unclear")
        port = port if port is not None else 443 if tunnel else 80
        path = match[3] if match[3].startswith("/") else f"/{match[3]}"
        return cls(match[1], host, port, match[2], path, headers, None if size == "chunked" else int(size))


def answer(channel: Channel, status: int, text: str) -> None:
    """The text is the reason phrase too, which is all that a client shows of a failed tunnel."""
    text = " ".join(text.splitlines())
    body = f"{text}\n".encode()
    headers = ["Content-Type: text/plain; charset=utf-8", f"Content-Length: {len(body)}", "Connection: close"]
    channel.sendall(_head(f"HTTP/1.1 {status} {text}", *headers) + body)
    channel.end()
    while channel.recv(_PIECE):  # closing on an unread body would reset the connection before the answer is read
        pass


@dataclass(frozen=True)
class Onward:
    connection: socket.socket
    proxy_headers: Sequence[str] | None = None
    """Set if the connection is to the user's own proxy."""


def reach(request: Request) -> Onward:
    """Connect as a program of the user's would: through their own proxy, unless their NO_PROXY covers the host."""
    from urllib import request as urllib  # slow to import, and most runs have no proxy

    proxies = urllib.getproxies_environment()
    url = proxies.get("https" if request.method == "CONNECT" else "http") or proxies.get("all")
    bypassed = urllib.proxy_bypass_environment(request.address, proxies)  # type: ignore[attr-defined]
    if not url or bypassed or request.host in LOOPBACK:
        return Onward(_connect(request.host, request.port, ""))
    try:
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        host, port = proxy.hostname, proxy.port or 80
    except ValueError:
        host = None
    if not host or proxy.scheme != "http":
        raise Unreachable("your own HTTP_PROXY or HTTPS_PROXY is not of the form http://host:port")
    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    headers = [f"Proxy-Authorization: Basic {login}"] if proxy.username else []
    return Onward(_connect(host, port, f"your own proxy at {host}:{port}: "), headers)


def _connect(host: str, port: int, lead: str) -> socket.socket:
    try:
        connection = socket.create_connection((host, port), _CONNECT_TIME)
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"{lead}{getattr(error, 'strerror', None) or error}") from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def carry(request: Request, channel: Channel, onward: Onward) -> None:
    with onward.connection:
        (_tunnel if request.method == "CONNECT" else _forward)(request, channel, onward)


def _tunnel(request: Request, channel: Channel, onward: Onward) -> None:
    connection, address = onward.connection, request.address
    if onward.proxy_headers is not None:
        try:
            connection.sendall(_head(f"CONNECT {address} HTTP/1.1", f"Host: {address}", *onward.proxy_headers))
            head = _read_head(connection.recv)
        except (OSError, BadRequest) as error:
            raise Unreachable(f"your own proxy gave no answer: {error}") from None
        if not _status(head).startswith("2"):
            raise Unreachable(f"your own proxy answered {head[0][:200]}")
    channel.sendall(_head("HTTP/1.1 200 Connection established"))
    channel.join(connection)


def _forward(request: Request, channel: Channel, onward: Onward) -> None:
    connection, proxied = onward.connection, onward.proxy_headers is not None
    target = f"http://{request.authority}{request.path}" if proxied else request.path
    headers = [*_without(request.headers, "host", *_OF_THIS_HOP), *(onward.proxy_headers or ()), "Connection: close"]

    def send() -> None:
        with suppress(OSError, WorldUnavailable):
            connection.sendall(_head(f"{request.method} {target} HTTP/1.1", f"Host: {request.authority}", *headers))
            with suppress(BadRequest):
                _send_body(request.length, channel, connection)
        channel.wait_closed(None)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)  # the lease has ended, and a silent server must not outlast it

    connection.settimeout(None)
    threading.Thread(target=send, daemon=True).start()
    while True:
        try:
            head = _read_head(connection.recv)
        except (OSError, BadRequest) as error:
            raise Unreachable(f"it gave no answer: {error}") from None
        if not _status(head).startswith("1"):
            break
        channel.sendall(_head(*head))
    if proxied and _status(head) in _PROXY_FAILURES:
        raise Unreachable(f"your own proxy answered {head[0][:200]}")
    channel.sendall(_head(*_without(head, *_OF_THIS_HOP), "Connection: close"))
    while data := connection.recv(_PIECE):
        channel.sendall(data)


def _send_body(length: int | None, channel: Channel, connection: socket.socket) -> None:
    def copy(size: int) -> None:
        while size:
            if not (data := channel.recv(min(size, _PIECE))):
                raise BadRequest("its body was cut short")
            connection.sendall(data)
            size -= len(data)

    if length is not None:
        copy(length)
        return
    # Chunks are framed afresh, so that the next hop cannot see the body end anywhere else than we do.
    while match := re.match(rb"[0-9a-fA-F]{1,15}\b", _read_until(channel.recv, b"\r\n")):
        size = int(match[0], 16)
        connection.sendall(b"%x\r\n" % size)
        copy(size)
        connection.sendall(b"\r\n")
        if not size:
            return
        _read_until(channel.recv, b"\r\n")
