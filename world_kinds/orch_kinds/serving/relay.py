"""Carries HTTP/1.1 from the sandbox to a service, and lets an observer watch each exchange.

The observer sees a request with its body before the service does, so the relay answers `Expect: 100-continue` itself.
A body that is long, or that pauses, is shown as far as it has come and is streamed from there on.

The client's connection is kept alive, but each request gets a new one to the service. An idle one could be closed just
as it was used, which would look like a crash, and would hold up a service that has a single thread.
"""

import socket
import threading
import time

from orchestrator.net.server import ServerConnection
from orchestrator.plugin import Peer

from .exchange import LINGER, Exchange
from .service import Service
from .watch import Observer, Watch

_TIME_FOR_UNREAD_REQUESTS = 0.1
_TIME_TO_END_AFTER_CUT = 5


class Relay:
    def __init__(self, service: Service | None, observer: Observer) -> None:
        """Without a service, the observer must answer every request."""
        self._service = service
        self._observer = observer
        self._exchanges: set[Exchange] = set()
        self._connections = 0
        self._changed = threading.Condition()

    def serve(self, peer: Peer) -> socket.socket:
        """Take a connection from `Runtime.route`, and return the socket that the runtime joins it to."""
        ours, theirs = socket.socketpair()
        with self._changed:
            self._connections += 1
        threading.Thread(target=self._serve_connection, args=(ours,), daemon=True).start()
        return theirs

    def drain(self, seconds: float) -> bool:
        """Let each exchange run until it is `seconds` old, and return whether all of them ended.

        Those that did not are cut off, and their watches are not told.
        """
        with self._changed:
            # What a client sent just before it died may not have been read yet.
            self._changed.wait_for(lambda: not self._connections, min(seconds, _TIME_FOR_UNREAD_REQUESTS))

            patience = min(seconds, 2 * LINGER)
            for exchange in self._exchanges:
                patience = max(patience, exchange.started + seconds - time.monotonic())
            if self._changed.wait_for(lambda: not self._exchanges, patience):
                return True

            for exchange in self._exchanges:
                exchange.cut()
            self._changed.wait_for(lambda: not self._exchanges, _TIME_TO_END_AFTER_CUT)
            return False

    def _serve_connection(self, client_socket: socket.socket) -> None:
        client = ServerConnection(client_socket)
        try:
            with client_socket:
                client.serve_requests(lambda head: self._run(Exchange(client_socket, client, head)))
        finally:
            with self._changed:
                self._connections -= 1
                self._changed.notify_all()

    def _run(self, exchange: Exchange) -> None:
        with self._changed:
            self._exchanges.add(exchange)
        try:
            watch = self._observer(exchange.read_request(may_converse=self._service is not None))
            if watch:
                self._respond(exchange, watch)
        finally:
            with self._changed:
                self._exchanges.remove(exchange)
                self._changed.notify_all()
        exchange.tunnel()  # `drain` does not wait for this, as a WebSocket may stay open for ever

    def _respond(self, exchange: Exchange, watch: Watch) -> None:
        if watch.delay:
            exchange.delay(watch)
        if watch.answer:
            exchange.answer(watch, watch.answer)
        elif self._service and watch.instead:
            exchange.forward_and_withhold(watch, self._service)
            exchange.answer(Watch(), watch.instead)
        elif self._service:
            exchange.forward(watch, self._service)
