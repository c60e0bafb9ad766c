"""The part of the client that uses httpx2: one request over one connection, on the network or over a given socket.

It drives httpx2's transports rather than `httpx2.Client`, which logs every URL, and a URL may hold a secret.
"""

import os
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any

import h11
import httpcore2
import httpx2

from .addresses import users_proxy
from .errors import BrokenOff, ConnectTimedOut, InvalidRequest, NotConnected, TimedOut, UntrustedCertificate
from .messages import Request, Response, decode_headers, encode_headers

_DEFAULT_HEADERS = {"User-Agent": "orch", "Accept-Encoding": "identity", "Connection": "close"}
_DEFAULT_PORTS = {"http": 80, "https": 443}

_INVALID = (
    httpx2.InvalidURL,
    httpx2.LocalProtocolError,
    httpcore2.LocalProtocolError,
    h11.LocalProtocolError,
    ValueError,
)
_TIMEOUTS = (httpx2.TimeoutException, TimeoutError)
_FAILURES = (httpx2.TransportError, httpcore2.RemoteProtocolError, OSError)


@cache
def _verifying_context(cert_file: str | None, cert_dir: str | None) -> ssl.SSLContext:
    """Load the authorities once, as that takes longer than many a request.

    OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR for itself. Their values are given only as the key of the cache.
    """
    return ssl.create_default_context()


@cache
def _context_without_authorities() -> ssl.SSLContext:
    """Return a context for plain HTTP, where httpx2 would otherwise load the authorities for nothing."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _network_transport(url: httpx2.URL) -> httpx2.HTTPTransport:
    # httpx2's own reading of the environment would send loopback through the proxy too.
    proxy = users_proxy(url.host, url.port or _DEFAULT_PORTS[url.scheme], url.scheme)
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise InvalidRequest("the proxy is not an HTTP proxy")
    if url.scheme == "https":
        context = _verifying_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    else:
        context = _context_without_authorities()
    return httpx2.HTTPTransport(verify=context, proxy=proxy)


class _SocketStream(httpcore2.NetworkStream):
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._connection.settimeout(timeout)
        return self._connection.recv(max_bytes)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._connection.settimeout(timeout)
        with suppress(ConnectionError):  # a server may answer without reading all of the body
            self._connection.sendall(buffer)

    def close(self) -> None:
        self._connection.close()


class _SocketBody(httpx2.SyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        return self._response.iter_stream()

    def close(self) -> None:
        self._response.close()


class _SocketTransport(httpx2.BaseTransport):
    """Sends one request over a socket that is connected already, whatever host the URL names."""

    def __init__(self, connection: socket.socket) -> None:
        self._stream = _SocketStream(connection)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        url = httpcore2.URL(scheme=b"http", host=request.url.raw_host, target=request.url.raw_path)
        sent = httpcore2.Request(
            request.method, url, headers=request.headers.raw, content=request.content, extensions=request.extensions
        )
        response = httpcore2.HTTP11Connection(url.origin, self._stream).handle_request(sent)
        return httpx2.Response(response.status, headers=response.headers, stream=_SocketBody(response))

    def close(self) -> None:
        self._stream.close()


class _ReturnEveryCookie(DefaultCookiePolicy):
    """A jar serves one server, so a cookie's scope does not matter.

    A server under test often scopes its cookies for production: to HTTPS, or to a domain that it does not have here.
    """

    def set_ok(self, cookie: Cookie, request: object) -> bool:
        return True

    def return_ok(self, cookie: Cookie, request: object) -> bool:
        return not cookie.is_expired()

    def domain_return_ok(self, domain: str, request: object) -> bool:
        return True

    def path_return_ok(self, path: str, request: object) -> bool:
        return True


class Origin:
    """The server that a client talks to: its URL, the way to it, and the cookies that it has set."""

    def __init__(self, url: str, connect: Callable[[], socket.socket] | None, keep_cookies: bool) -> None:
        self._url = url
        self.connect = connect
        self.cookies: httpx2.Cookies | None = None
        if keep_cookies:
            self.cookies = httpx2.Cookies(CookieJar(_ReturnEveryCookie()))

    def transfer(self, timeout: float | None) -> "Transfer":
        return Transfer(self, timeout)

    def url_of(self, request: Request) -> httpx2.URL:
        url = httpx2.URL(self._url)
        if url.scheme not in _DEFAULT_PORTS or not url.host or url.userinfo:
            raise InvalidRequest("the URL is not a plain http(s) URL")
        return url.copy_with(raw_path=request.target.encode("ascii"))

    def redirect_target(self, request: Request, response: Response) -> str | None:
        """Return the path and query that a redirect leads to, or None if it leads to another server or nowhere."""
        location = response.header("location")
        if not location:
            return None
        here = self.url_of(request)
        try:
            there = here.join(location)
        except (httpx2.InvalidURL, ValueError):
            return None
        stays = there.origin == here.origin and not there.userinfo
        if self.connect and there.netloc.decode() == request.header("host").lower():
            stays = True  # a server behind a socket knows itself only by the Host header
        if not stays:
            return None
        return there.raw_path.decode()


class Transfer:
    """One request and its response. Only `abort` may be called from another thread."""

    def __init__(self, origin: Origin, timeout: float | None) -> None:
        self.connected = False
        """Whether the way to the server was open, through any proxy and TLS, so that the request could be sent."""
        self._origin = origin
        self._timeout = timeout
        self._body: Iterator[bytes] = iter(())
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._aborted = False

    def send(self, request: Request) -> Response:
        """Send the request, and return the head of the response."""
        with self._own_errors():
            outgoing = self._prepare(request)
            transport = self._resources.enter_context(self._open_transport(outgoing.url))
            response = transport.handle_request(outgoing)
        self._resources.callback(response.close)
        self._body = response.iter_raw()
        if self._origin.cookies is not None:
            response.request = outgoing
            response.headers.encoding = "latin-1"
            self._origin.cookies.extract_cookies(response)
        return Response(response.status_code, decode_headers(response.headers.raw))

    def read_body(self) -> Iterator[bytes]:
        with self._own_errors():
            yield from self._body

    def abort(self) -> None:
        """Wake the thread that waits for the server. If that is still connecting, it will send nothing."""
        with self._lock, suppress(OSError):
            self._aborted = True
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            self._resources.close()
            self._socket = None

    def _prepare(self, request: Request) -> httpx2.Request:
        headers = [(name, value) for name, value in _DEFAULT_HEADERS.items() if not request.header(name)]
        headers += [(name, value.strip(" \t")) for name, value in request.headers]
        extensions = {
            "timeout": httpx2.Timeout(self._timeout).as_dict(),
            "trace": self._follow_progress,
            "target": request.target.encode("ascii"),  # as it was given: a URL would resolve `..` and quote afresh
        }
        outgoing = httpx2.Request(
            request.method,
            self._origin.url_of(request),
            headers=encode_headers(headers),
            content=request.body,
            extensions=extensions,
        )
        if self._origin.cookies is not None:
            outgoing.headers.encoding = "latin-1"  # so that a cookie goes back byte for byte
            self._origin.cookies.set_cookie_header(outgoing)
        return outgoing

    def _open_transport(self, url: httpx2.URL) -> httpx2.BaseTransport:
        if self._origin.connect is None:
            return _network_transport(url)
        connection = self._resources.enter_context(self._origin.connect())
        self._hold(connection)
        return _SocketTransport(connection)

    def _follow_progress(self, step: str, details: dict[str, Any]) -> None:
        """Take httpcore2's report of a step."""
        if step == "connection.connect_tcp.complete":
            connection = details["return_value"].get_extra_info("socket")
            self._hold(self._resources.enter_context(connection))
        elif step == "http11.send_request_headers.started" and details["request"].method != b"CONNECT":
            self.connected = True

    def _hold(self, connection: socket.socket) -> None:
        """Keep a duplicate of the socket for `abort`, as starting TLS takes the original away."""
        with self._lock:
            if self._aborted:
                raise ConnectionAbortedError("the request was given up")
            self._socket = self._resources.enter_context(connection.dup())

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        """Turn the libraries' errors into ours. They are not chained, as some quote a header or a password."""
        try:
            yield
        except _INVALID:
            raise InvalidRequest("its URL, one of its headers or the proxy's URL is not valid in HTTP") from None
        except _TIMEOUTS:
            if self.connected:
                raise TimedOut("timed out") from None
            raise ConnectTimedOut("timed out") from None
        except _FAILURES as error:
            if self.connected:
                raise BrokenOff("the connection ended without a whole answer") from None
            if _is_about_certificate(error):
                raise UntrustedCertificate(str(error)) from None
            if isinstance(error, httpx2.ProxyError):
                raise NotConnected(f"your own proxy answered {error}") from None
            raise NotConnected(str(error)) from None


def _is_about_certificate(error: BaseException | None) -> bool:
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return True
        error = error.__cause__ or error.__context__
    return False
