"""Carries HTTP/1.1 from the sandbox to a service, and lets an observer watch each exchange.

The observer sees a request with its body before the service does, so the relay answers `Expect: 100-continue` itself.
A body that is long, or that pauses, is shown as far as it has come and is streamed from there on.

The client's connection is kept alive, but each request gets a new one to the service. An idle one could be closed just
as it was used, which would look like a crash, and would hold up a service that has a single thread.
"""

import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import h11

from orchestrator.plugin import Peer, WorldUnavailable

from .messages import CHUNK, LONGEST_HEAD, Request, Response, decoded, encoded, next_event
from .service import Service

_HELD_BYTES = 8 << 20
_HELD_PAUSE = 0.5
_LAST_WORDS = 0.1
_LINGER = 0.5  # how long a stream may go on once its client has gone


class Watch:
    """One exchange, as its observer follows it. Each method is called before the client gets what it is shown."""

    answer: Response | None = None
    """If set, the service is not asked. This is sent in its place, and passes the methods below like any other."""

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
        self._exchanges: set[_Exchange] = set()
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
            if self._changed.wait_for(lambda: not self._exchanges, max(left, min(seconds, 2 * _LINGER))):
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
                    self._carry(_Exchange(client, parser, head))
                    if parser.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        return
                    parser.start_next_cycle()
            except h11.RemoteProtocolError as error:
                refusal = h11.Response(status_code=error.error_status_hint, headers=[("Content-Length", "0")])
                client.sendall(parser.send(refusal) or b"")

    def _carry(self, exchange: "_Exchange") -> None:
        with self._changed:
            self._exchanges.add(exchange)
        try:
            watch = self._observer(exchange.read())
            if watch and watch.answer:
                exchange.answer(watch, watch.answer)
            elif watch and self._service:
                exchange.forward(watch, self._service)
        finally:
            with self._changed:
                self._exchanges.remove(exchange)
                self._changed.notify_all()
        exchange.tunnel()


def _shut(connection: socket.socket | None, how: int = socket.SHUT_RDWR) -> None:
    if connection:
        with suppress(OSError):
            connection.shutdown(how)


def _pump(source: socket.socket, target: socket.socket, first: bytes) -> None:
    with suppress(OSError):
        target.sendall(first)
        while data := source.recv(CHUNK):
            target.sendall(data)
    _shut(target, socket.SHUT_WR)


class _Exchange:
    """One request and its response."""

    def __init__(self, client: socket.socket, parser: h11.Connection, head: h11.Request) -> None:
        self._client, self._near, self._head = client, parser, head
        self._far = h11.Connection(h11.CLIENT, LONGEST_HEAD)
        self._service: socket.socket | None = None
        self._held: list[Any] = []
        self._unsent = bytearray()
        self.started = time.monotonic()
        self._whole = self._continued = self._deaf = self._is_cut = False
        self._left_at: float | None = None

    def cut(self) -> None:
        self._is_cut = True
        _shut(self._service)
        _shut(self._client)

    def read(self) -> Request:
        if self._near.they_are_waiting_for_100_continue:
            self._continued = True
            self._queue(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
            self._flush()
        body = bytearray()
        # Only a body of unknown length can be one side of a conversation, and be waiting for the other.
        self._client.settimeout(_HELD_PAUSE if b"transfer-encoding" in dict(self._head.headers) else None)
        with suppress(TimeoutError):
            while not self._whole and len(body) < _HELD_BYTES:
                self._held.append(event := next_event(self._near, self._client))
                self._whole = isinstance(event, h11.EndOfMessage)
                body += b"" if self._whole else event.data
        self._client.settimeout(None)
        head = self._head
        return Request(
            head.method.decode(), head.target.decode("latin-1"), decoded(head.headers), bytes(body), self._whole
        )

    def answer(self, watch: Watch, response: Response) -> None:
        with suppress(OSError, h11.RemoteProtocolError):
            while self._near.their_state is h11.SEND_BODY:
                next_event(self._near, self._client)
        body = b"" if response.status in (204, 304) else response.body
        headers = [one for one in response.headers if one[0].lower() not in ("content-length", "transfer-encoding")]
        headers += [] if response.status in (204, 304) else [("Content-Length", str(len(body)))]
        watch.head(Response(response.status, headers))
        self._queue(h11.Response(status_code=response.status, headers=encoded(headers), reason=response.reason))
        if body and self._head.method != b"HEAD":
            watch.chunk(body)
            self._queue(h11.Data(body))
        watch.end()
        self._queue(h11.EndOfMessage())
        self._flush()

    def forward(self, watch: Watch, service: Service) -> None:
        sender = None
        try:
            self._service = service.connect()
            sender = threading.Thread(target=self._send_request, args=(self._service, self._held_bytes()), daemon=True)
            sender.start()
            self._carry_response(watch, self._service)
        except (OSError, h11.ProtocolError, WorldUnavailable):
            _shut(self._service)
            if not self._is_cut:
                watch.broken("the service dropped the connection" if sender else "the service took no connection")
            self._unsent.clear()
            _shut(self._client)
        else:
            if self._far.their_state is not h11.SWITCHED_PROTOCOL:
                _shut(self._service)  # first, as the observer may have a request of its own for the service
            watch.end()
            self._flush()
        finally:
            if self._near.their_state is h11.SEND_BODY:  # it was answered early
                _shut(self._client, socket.SHUT_RD)
            if sender:
                sender.join()
            if self._service and self._far.their_state is not h11.SWITCHED_PROTOCOL:
                self._service.close()

    def _held_bytes(self) -> bytes:
        headers = self._head.headers.raw_items()
        if b"host" not in dict(self._head.headers):  # HTTP/1.0 needs none
            headers.append((b"Host", b"localhost"))
        head = h11.Request(method=self._head.method, target=self._head.target, headers=headers)
        return b"".join(self._far.send(event) or b"" for event in (head, *self._held))

    def _send_request(self, service: socket.socket, held: bytes) -> None:
        """On a thread of its own, as the service may answer before it has read everything."""
        with suppress(OSError):
            service.sendall(held)
            try:
                while self._near.their_state is h11.SEND_BODY:
                    service.sendall(self._far.send(next_event(self._near, self._client)) or b"")
            except h11.ProtocolError:
                service.shutdown(socket.SHUT_WR)

    def _carry_response(self, watch: Watch, service: socket.socket) -> None:
        """Bytes go out only when more must be waited for, so the last of them are still held when this returns."""
        while True:
            event = self._far.next_event()
            if event is h11.NEED_DATA:
                self._flush()
                if (data := self._receive(service)) is None:
                    return
                self._far.receive_data(data)
            elif isinstance(event, h11.InformationalResponse | h11.Response):
                if event.status_code == 101 or event.status_code >= 200:
                    watch.head(Response(event.status_code, decoded(event.headers)))
                if not (event.status_code == 100 and self._continued):
                    self._queue(type(event)(status_code=event.status_code, headers=event.headers, reason=event.reason))
            elif isinstance(event, h11.Data):
                watch.chunk(bytes(event.data))
                self._queue(event)
            elif isinstance(event, h11.EndOfMessage):
                self._queue(event)
                return
            elif event is h11.PAUSED:
                return
            else:
                raise ConnectionError

    def _receive(self, service: socket.socket) -> bytes | None:
        """None once a stream has lost its client. Anything else is awaited, as the service is still at work on it."""
        while True:
            if self._far.their_state is h11.SEND_BODY and self._left_at and time.monotonic() > self._left_at + _LINGER:
                return None
            if _readable(service, 0.1):
                data = service.recv(CHUNK)
                # A client that has only closed its own half is still reading.
                self._left_at = self._left_at if self._deaf else None
                return data
            if self._left_at is None and self._near.their_state is not h11.SEND_BODY and self._client_has_ended():
                self._left_at = time.monotonic()

    def _client_has_ended(self) -> bool:
        try:
            return _readable(self._client, 0) and not self._client.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def _queue(self, event: Any) -> None:
        self._unsent += self._near.send(event) or b""

    def _flush(self) -> None:
        try:
            if self._unsent:
                self._client.sendall(self._unsent)
        except OSError:
            self._deaf, self._left_at = True, self._left_at or time.monotonic()
        self._unsent.clear()

    def tunnel(self) -> None:
        """If the protocol has been switched, carry whatever follows."""
        if self._service and self._far.their_state is h11.SWITCHED_PROTOCOL:
            with self._service:
                onward = (self._client, self._service, self._near.trailing_data[0])
                pump = threading.Thread(target=_pump, args=onward, daemon=True)
                pump.start()
                _pump(self._service, self._client, self._far.trailing_data[0])
                pump.join()


def _readable(connection: socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
