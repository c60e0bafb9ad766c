"""One request and its response, between the relay's client and the service."""

import select
import socket
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import h11

from orchestrator.plugin import WorldUnavailable

from .messages import CHUNK, LONGEST_HEAD, Request, Response, decoded, encoded, next_event
from .service import Service

if TYPE_CHECKING:
    from .relay import Watch

_HELD_BYTES = 8 << 20
_HELD_PAUSE = 0.5
LINGER = 0.5  # how long a stream may go on once its client has gone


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


class Exchange:
    def __init__(self, client: socket.socket, parser: h11.Connection, head: h11.Request) -> None:
        self._client, self._near, self._head = client, parser, head
        self._far = h11.Connection(h11.CLIENT, LONGEST_HEAD)
        self._service: socket.socket | None = None
        self._held: list[Any] = []
        self._unsent = bytearray()
        self.started = time.monotonic()
        self._whole = self._continued = self._deaf = self._is_cut = self._muted = False
        self._left_at: float | None = None

    def cut(self) -> None:
        self._is_cut = True
        _shut(self._service)
        _shut(self._client)

    def wait(self, watch: "Watch") -> None:
        """A delay that orch adds does not make the exchange older."""
        self.started += watch.delay
        time.sleep(watch.delay)
        if self._client_has_ended():
            watch.left()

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

    def answer(self, watch: "Watch", response: Response) -> None:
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

    def forward(self, watch: "Watch", service: Service) -> None:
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

    def forward_unheard(self, watch: "Watch", service: Service) -> None:
        self._muted = True
        self.forward(watch, service)
        self._muted = False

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

    def _carry_response(self, watch: "Watch", service: socket.socket) -> None:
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
            if self._far.their_state is h11.SEND_BODY and self._left_at and time.monotonic() > self._left_at + LINGER:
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
        if not self._muted:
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
