"""orch's HTTP client: for model providers, deployed agents, and servers inside the sandbox.

Each request gets a connection of its own, and none is retried. A connection that was kept idle could be closed just as
it was used, and that would look like a crash of the server.

This module is cheap to import. httpx2 is not, so `transport` is loaded only when the first client is made.
A failed request raises one of the errors in `errors`.
"""

import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from .errors import ConnectTimedOut, TimedOut, TooLarge
from .messages import Request, Response

if TYPE_CHECKING:
    from .transport import Transfer

_CHECK_INTERVAL = 0.03
_MOST_REDIRECTS = 3


class OpenResponse:
    """A response whose body has not been read yet. Close it, or use it in a `with` block."""

    def __init__(self, head: Response, transfer: "Transfer", max_bytes: int | None) -> None:
        self.head = head
        """The status and the headers."""
        self._transfer = transfer
        self._max_bytes = max_bytes

    def chunks(self) -> Iterator[bytes]:
        """Yield the body as it arrives."""
        size = 0
        for chunk in self._transfer.read_body():
            size += len(chunk)
            if self._max_bytes is not None and size > self._max_bytes:
                raise TooLarge(f"it answered with more than {self._max_bytes:,} bytes")
            yield chunk

    def read(self) -> Response:
        """Return the response with its whole body."""
        return replace(self.head, body=b"".join(self.chunks()))

    def close(self) -> None:
        self._transfer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """Sends requests to one server. A client holds no connection, so it is cheap to make and needs no closing."""

    def __init__(
        self, origin: str, *, connect: Callable[[], socket.socket] | None = None, keep_cookies: bool = False
    ) -> None:
        """Make a client for the scheme, host and port of the URL `origin`.

        Over the network, TLS is verified, and the user's HTTP_PROXY, HTTPS_PROXY and NO_PROXY apply except to loopback.
        With `connect`, every request goes over a socket from that function, and `origin` only gives the Host header.
        With `keep_cookies`, the cookies that the server sets are sent back to it.
        """
        from .transport import Origin

        self._origin = Origin(origin, connect, keep_cookies)

    def open(self, request: Request, *, timeout: float, max_bytes: int | None = None) -> OpenResponse:
        """Send a request, and return once the head of the response has come. No redirect is followed.

        `timeout` is the seconds that the server may be silent for at a time, however long the response takes in all.
        """
        transfer = self._origin.transfer(timeout)
        try:
            return OpenResponse(transfer.send(request), transfer, max_bytes)
        except BaseException:
            transfer.close()
            raise

    def fetch(
        self,
        request: Request,
        *,
        seconds: float | None = None,
        max_bytes: int | None = None,
        follow: Collection[int] = (),
        check: Callable[[], None] | None = None,
    ) -> Response:
        """Send a request, and return the whole response within `seconds`.

        A redirect whose status is in `follow` repeats the request, up to three times, unless it leads to another
        scheme, host or port. `check` is called often during the wait. If it raises, the request is broken off.
        """
        deadline = None
        if seconds is not None:
            deadline = time.monotonic() + seconds
        response = self._fetch_once(request, deadline, max_bytes, check)
        for _ in range(_MOST_REDIRECTS):
            if response.status not in follow:
                break
            target = self._origin.redirect_target(request, response)
            if target is None:
                break
            request = replace(request, target=target)
            response = self._fetch_once(request, deadline, max_bytes, check)
        return response

    def _fetch_once(
        self, request: Request, deadline: float | None, max_bytes: int | None, check: Callable[[], None] | None
    ) -> Response:
        """Do the work on another thread, as neither looking up a name nor connecting can be interrupted."""
        timeout = None
        if deadline is not None:
            timeout = max(deadline - time.monotonic(), 0) + 1  # only so that a thread that was given up on ends
        transfer = self._origin.transfer(timeout)
        outcome: Future[Response] = Future()

        def work() -> None:
            try:
                response = OpenResponse(transfer.send(request), transfer, max_bytes).read()
            except Exception as error:
                transfer.close()
                outcome.set_exception(error)
            else:
                transfer.close()
                outcome.set_result(response)

        threading.Thread(target=work, daemon=True).start()
        try:
            while not wait([outcome], _CHECK_INTERVAL).done:
                if check:
                    check()
                if deadline is not None and time.monotonic() > deadline:
                    if transfer.connected:
                        raise TimedOut("timed out")
                    raise ConnectTimedOut("timed out")
        except BaseException:
            transfer.abort()
            raise
        return outcome.result()
