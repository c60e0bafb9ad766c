"""One request and its response, between the relay's client and the service.

The end of a response is held back until the watch has been told of it. So a call is always recorded before the agent
can act on its result, and the calls keep their order.
"""

import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace

import h11

from orchestrator.net.messages import Request, Response, decode_headers, encode_headers
from orchestrator.net.server import CHUNK_SIZE, LONGEST_HEAD, ServerConnection, with_length
from orchestrator.plugin import WorldUnavailable

from .service import Service
from .watch import Watch

LINGER = 0.5
"""The seconds that a stream may go on once its client has gone."""

_MOST_HELD_BYTES = 8 << 20
_LONGEST_HELD_PAUSE = 0.5
_POLL_INTERVAL = 0.1


def _shut_down(connection: socket.socket | None, how: int = socket.SHUT_RDWR) -> None:
    if connection:
        with suppress(OSError):
            connection.shutdown(how)


def _pump(source: socket.socket, target: socket.socket, already_read: bytes) -> None:
    with suppress(OSError):
        target.sendall(already_read)
        while data := source.recv(CHUNK_SIZE):
            target.sendall(data)
    _shut_down(target, socket.SHUT_WR)


def _is_readable(connection: socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


class Exchange:
    """Call `read_request` first, then `answer` or one of the ways to forward, and `tunnel` last."""

    def __init__(self, client_socket: socket.socket, client: ServerConnection, head: Request) -> None:
        self.started = time.monotonic()
        self._head = head
        self._client_socket = client_socket
        self._client = client
        self._service_socket: socket.socket | None = None
        self._service_parser = h11.Connection(h11.CLIENT, LONGEST_HEAD)
        self._held_body: list[h11.Event] = []
        """The part of the request's body that was read for the observer."""
        self._has_sent_continue = False
        self._is_withholding = False
        self._is_cut = False
        self._client_stopped_reading = False
        self._client_left_at: float | None = None

    def cut(self) -> None:
        """Break off both connections. This is called from another thread."""
        self._is_cut = True
        _shut_down(self._service_socket)
        _shut_down(self._client_socket)

    def read_request(self, may_converse: bool) -> Request:
        """Return the request with its body, or with the start of one that is long or, if it `may_converse`, pauses."""
        with suppress(OSError):
            self._has_sent_continue = self._client.invite_body()
        # Only a body of unknown length can be one side of a conversation, and be waiting for the other.
        if may_converse and self._head.header("transfer-encoding"):
            self._client_socket.settimeout(_LONGEST_HELD_PAUSE)
        body = bytearray()
        with suppress(TimeoutError):
            while self._client.has_unread_body and len(body) < _MOST_HELD_BYTES:
                event = self._client.next_event()
                self._held_body.append(event)
                if isinstance(event, h11.Data):
                    body += event.data
        self._client_socket.settimeout(None)
        return replace(self._head, body=bytes(body), whole=not self._client.has_unread_body)

    def delay(self, watch: Watch) -> None:
        """Wait for the watch's delay. As orch adds that itself, it does not make the exchange older."""
        self.started += watch.delay
        time.sleep(watch.delay)
        if self._client_has_ended():
            watch.left()

    def answer(self, watch: Watch, response: Response) -> None:
        """Send a response in the service's place."""
        with suppress(OSError, h11.RemoteProtocolError):
            while self._client.has_unread_body:
                self._client.next_event()
        response = with_length(response)
        watch.head(Response(response.status, response.headers))
        if response.body and self._head.method != "HEAD":
            watch.chunk(response.body)
        watch.end()
        with suppress(OSError):
            self._client.respond(response)

    def forward(self, watch: Watch, service: Service) -> None:
        """Send the request to the service, and its response to the client."""
        try:
            connection = service.connect()
        except (OSError, WorldUnavailable):
            self._break_off(watch, "the service took no connection")
            return
        self._service_socket = connection
        sender = threading.Thread(target=self._send_request, args=(connection, self._encode_held()), daemon=True)
        sender.start()
        try:
            self._carry_response(watch, connection)
        except (OSError, h11.ProtocolError, WorldUnavailable):
            self._break_off(watch, "the service dropped the connection")
        else:
            if not self._has_switched_protocol:
                _shut_down(connection)  # first, as the observer may have a request of its own for the service
            watch.end()
            self._flush()
        finally:
            if self._client.has_unread_body:  # it was answered early, and the sender still waits for the rest
                _shut_down(self._client_socket, socket.SHUT_RD)
            sender.join()
            if not self._has_switched_protocol:
                connection.close()

    def forward_and_withhold(self, watch: Watch, service: Service) -> None:
        """Send the request to the service, and show its response only to the watch."""
        self._is_withholding = True
        self.forward(watch, service)

    def tunnel(self) -> None:
        """If the protocol has been switched, carry whatever follows until both sides have ended."""
        if not (self._service_socket and self._has_switched_protocol):
            return
        from_client, _ = self._client.parser.trailing_data
        from_service, _ = self._service_parser.trailing_data
        with self._service_socket as service_socket:
            onward = threading.Thread(
                target=_pump, args=(self._client_socket, service_socket, from_client), daemon=True
            )
            onward.start()
            _pump(service_socket, self._client_socket, from_service)
            onward.join()

    @property
    def _has_switched_protocol(self) -> bool:
        return self._service_parser.their_state is h11.SWITCHED_PROTOCOL

    def _break_off(self, watch: Watch, why: str) -> None:
        _shut_down(self._service_socket)
        if not self._is_cut:
            watch.broken(why)
        _shut_down(self._client_socket)

    def _encode_held(self) -> bytes:
        """Return the bytes of as much of the request as has been read."""
        headers = list(self._head.headers)
        if not any(name.lower() == "host" for name, _ in headers):  # HTTP/1.0 needs none
            headers.append(("Host", "localhost"))
        head = h11.Request(method=self._head.method, target=self._head.target, headers=encode_headers(headers))
        return b"".join(self._service_parser.send(event) or b"" for event in [head, *self._held_body])

    def _send_request(self, connection: socket.socket, held: bytes) -> None:
        """Run on a thread of its own, as the service may answer before it has read everything."""
        with suppress(OSError):
            connection.sendall(held)
            try:
                while self._client.has_unread_body:
                    event = self._client.next_event()
                    connection.sendall(self._service_parser.send(event) or b"")
            except h11.ProtocolError:
                connection.shutdown(socket.SHUT_WR)

    def _carry_response(self, watch: Watch, connection: socket.socket) -> None:
        """Pass the response on, except for its last bytes: they go out only when more must be waited for."""
        while True:
            event = self._service_parser.next_event()
            if event is h11.NEED_DATA:
                self._flush()
                data = self._receive(connection)
                if data is None:
                    return
                self._service_parser.receive_data(data)
            elif isinstance(event, h11.InformationalResponse | h11.Response):
                self._carry_head(watch, event)
            elif isinstance(event, h11.Data):
                watch.chunk(bytes(event.data))
                self._queue(event)
            elif isinstance(event, h11.EndOfMessage):
                self._queue(event)
                return
            elif event is h11.PAUSED:  # the protocol has been switched
                return
            else:
                raise ConnectionError

    def _carry_head(self, watch: Watch, head: h11.InformationalResponse | h11.Response) -> None:
        status = head.status_code
        if status == 100 and self._has_sent_continue:
            return
        if status == 101 or status >= 200:
            watch.head(Response(status, decode_headers(head.headers.raw_items())))
        # The head is made again, as the service's may be of HTTP/1.0, which h11 does not write.
        self._queue(type(head)(status_code=status, headers=head.headers, reason=head.reason))

    def _receive(self, connection: socket.socket) -> bytes | None:
        """Return the service's next bytes, or None once a stream has lost its client.

        A response that has not begun is awaited even without a client, as the service is still at work on it.
        """
        while not self._is_abandoned_stream():
            if _is_readable(connection, _POLL_INTERVAL):
                if not self._client_stopped_reading:  # a client that has only closed its own half is still there
                    self._client_left_at = None
                return connection.recv(CHUNK_SIZE)
            if not self._client.has_unread_body and self._client_has_ended():
                self._note_that_client_left()
        return None

    def _is_abandoned_stream(self) -> bool:
        if self._client_left_at is None or self._service_parser.their_state is not h11.SEND_BODY:
            return False
        return time.monotonic() > self._client_left_at + LINGER

    def _note_that_client_left(self) -> None:
        if self._client_left_at is None:
            self._client_left_at = time.monotonic()

    def _client_has_ended(self) -> bool:
        try:
            return _is_readable(self._client_socket, 0) and not self._client_socket.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def _queue(self, event: h11.Event) -> None:
        if not self._is_withholding:
            self._client.queue(event)

    def _flush(self) -> None:
        try:
            self._client.flush()
        except OSError:
            self._client_stopped_reading = True
            self._note_that_client_left()
