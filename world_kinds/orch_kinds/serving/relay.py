"""Carries HTTP/1.1 from the sandbox to a service, and lets an observer watch each exchange.

The observer sees a request with its body before the service does, so the relay answers `Expect: 100-continue` itself.
A body that is long, or that pauses, is shown as far as it has come and is streamed from there on.

The client's connection is kept alive, but each request gets a new one to the service. An idle one could be closed just
as it was used, which would look like a crash, and would hold up a service that has a single thread.
"""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import h11

from orchestrator.plugin import Peer, WorldUnavailable

from .exchange import LINGER, Exchange
from .messages import LONGEST_HEAD, Request, Response, next_event
from .service import Service

_LAST_WORDS = 0.1


class Watch:
    """One exchange, as its observer follows it. Each method is called before the client gets what it is shown."""

    answer: Response | None = None
    """If set, the service is not asked. This is sent in its place, and passes the methods below like any other."""

    instead: Response | None = None
    """If set, the service is asked and its response passes the methods below, but the client gets this."""

    delay: float = 0.0
    """Seconds to wait first."""

    def left(self) -> None:
        """The client gave up during the `delay`. The request goes on all the same, as it would to a slow service."""

    def head(self, response: Response) -> None:
        """The status and headers."""

    def chunk(self, data: bytes) -> None:
        """The next part of the body."""

    def end(self) -> None:
        """The response is whole, or the protocol has been switched, or the client has left a stream."""

    def broken(self, why: str) -> None:
        """In place of `end`: the service gave no whole response. The client's connection is dropped too."""


Observer = Callable[[Request], Watch | None]
"""Called on the connection's thread. With None, the connection is dropped and the service is not asked."""


class Relay:
    def __init__(self, service: Service | None, observer: Observer) -> None:
        """Without a service, the observer must answer every request."""
        self._service, self._observer = service, observer
        self._exchanges: set[Exchange] = set()
        self._connections = 0
        self._changed = threading.Condition()

    def serve(self, peer: Peer) -> socket.socket:
        """For `Runtime.route`."""
        ours, theirs = socket.socketpair()
        with self._changed:
            self._connections += 1
        threading.Thread(target=self._attend, args=(ours,), daemon=True).start()
        return theirs

    def drain(self, seconds: float) -> bool:
        """Let each exchange run until it is this old. With False, some were cut off, unknown to their watches."""
        with self._changed:
            # What a client sent just before it died may not have been read yet.
            self._changed.wait_for(lambda: not self._connections, min(seconds, _LAST_WORDS))
            left = max((one.started + seconds - time.monotonic() for one in self._exchanges), default=0)
            if self._changed.wait_for(lambda: not self._exchanges, max(left, min(seconds, 2 * LINGER))):
                return True
            for exchange in self._exchanges:
                exchange.cut()
            self._changed.wait_for(lambda: not self._exchanges, 5)
            return False

    def _attend(self, client: socket.socket) -> None:
        try:
            self._converse(client)
        finally:
            with self._changed:
                self._connections -= 1
                self._changed.notify_all()

    def _converse(self, client: socket.socket) -> None:
        parser = h11.Connection(h11.SERVER, LONGEST_HEAD)
        with client, suppress(OSError, WorldUnavailable, h11.LocalProtocolError):
            try:
                while isinstance(head := next_event(parser, client), h11.Request):
                    self._carry(Exchange(client, parser, head))
                    if parser.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        return
                    parser.start_next_cycle()
            except h11.RemoteProtocolError as error:
                refusal = h11.Response(status_code=error.error_status_hint, headers=[("Content-Length", "0")])
                client.sendall(parser.send(refusal) or b"")

    def _carry(self, exchange: Exchange) -> None:
        with self._changed:
            self._exchanges.add(exchange)
        try:
            watch = self._observer(exchange.read())
            if watch and watch.delay:
                exchange.wait(watch)
            if watch and watch.answer:
                exchange.answer(watch, watch.answer)
            elif watch and self._service and watch.instead:
                exchange.forward_unheard(watch, self._service)
                exchange.answer(Watch(), watch.instead)
            elif watch and self._service:
                exchange.forward(watch, self._service)
        finally:
            with self._changed:
                self._exchanges.remove(exchange)
                self._changed.notify_all()
        exchange.tunnel()
