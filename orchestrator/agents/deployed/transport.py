"""One request to a deployment, from orch's own process, within a limit of time and of size."""

import socket
import ssl
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from os import environ
from typing import Any
from urllib import request
from urllib.error import URLError
from urllib.parse import urljoin, urlsplit

from orchestrator.agents.http_session import Request, Response
from orchestrator.lease.processes import MAX_OUTPUT, NotItsFault, OverLimit, TooMuchOutput
from orchestrator.net.addresses import LOOPBACK

from .deployment import origin_of

_GLANCE = 0.05
_MOST_REDIRECTS = 3


@cache
def _verifying(*_trusted: str | None) -> ssl.SSLContext:
    """Reading the authorities takes longer than many a request."""
    return ssl.create_default_context()


class _Line(request.AbstractHTTPHandler):
    """Keeps hold of its socket: to break it off, and to tell a slow agent from a host that was never reached."""

    connected: socket.socket | None = None
    http_request = https_request = request.AbstractHTTPHandler.do_request_

    def _watched(self, base: Any) -> Any:
        def connect(connection: Any) -> None:
            base.connect(connection)
            self.connected = connection.sock

        return type(base.__name__, (base,), {"connect": connect})

    def http_open(self, asked: request.Request) -> Any:
        return self.do_open(self._watched(HTTPConnection), asked)

    def https_open(self, asked: request.Request) -> Any:
        context = _verifying(environ.get("SSL_CERT_FILE"), environ.get("SSL_CERT_DIR"))
        return self.do_open(self._watched(HTTPSConnection), asked, context=context)


def _send(line: _Line, origin: str, asked: Request, seconds: float) -> Response:
    """The opener follows no redirect by itself, and raises for no status."""
    method, target, body, given = asked
    opener, url = request.OpenerDirector(), origin + target
    for handler in (request.ProxyHandler({} if urlsplit(url).hostname in LOOPBACK else None), request.UnknownHandler()):
        opener.add_handler(handler)
    opener.add_handler(line)
    headers = {"User-Agent": "orch", **{name: value.decode("latin-1") for name, value in given.items()}}
    for _ in range(_MOST_REDIRECTS + 1):
        with opener.open(request.Request(url, body, headers, method=method), timeout=seconds) as response:
            data = response.read(MAX_OUTPUT + 1)
            if response.length and len(data) <= MAX_OUTPUT:
                raise IncompleteRead(data, response.length)
        url = urljoin(url, response.headers.get("Location", ""))
        if response.status not in (307, 308) or not _is_at(url, origin):
            break
    return response.status, response.headers, data


def _is_at(url: str, origin: str) -> bool:
    with suppress(ValueError):
        return origin_of(url) == origin
    return False


def exchange(origin: str, asked: Request, seconds: float, late: str, stopping: threading.Event) -> Response:
    """`late` is what to say if the agent takes more than `seconds`."""
    line, outcome, end = _Line(), Future[Response](), time.monotonic() + seconds

    def send() -> None:
        try:
            outcome.set_result(_send(line, origin, asked, seconds + 1))
        except Exception as error:
            outcome.set_exception(error)

    if seconds <= 0:
        raise OverLimit(late)
    threading.Thread(target=send, daemon=True).start()
    while not wait([outcome], _GLANCE).done:
        if stopping.is_set() or time.monotonic() > end:
            if not line.connected:
                raise NotItsFault(f"{origin} cannot be reached: no connection was made within limits.time")
            with suppress(OSError):
                line.connected.shutdown(socket.SHUT_RDWR)
            raise NotItsFault("the run was stopped") if stopping.is_set() else OverLimit(late)
    try:
        response = outcome.result()
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error) if isinstance(error, URLError) else error
        if line.connected:  # the network between may be at fault
            raise NotItsFault(f"{origin} gave no whole answer ({type(cause).__name__})") from None
        trust = "\nFor an authority of your own, set SSL_CERT_FILE." * isinstance(cause, ssl.SSLCertVerificationError)
        raise NotItsFault(f"{origin} cannot be reached: {cause}{trust}") from None
    except ValueError:  # its message would quote the header, or the proxy's password
        raise NotItsFault("no request can be made with the agent's `headers` and your proxy variables") from None
    if len(response[2]) > MAX_OUTPUT:
        raise TooMuchOutput(f"it answered with more than {MAX_OUTPUT:,} bytes")
    return response
