"""One of the byte streams that a link carries: a TCP connection, or the input and output of a process."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.errors import WorldUnavailable
from orchestrator.plugin.runtime import Wiretap
from orchestrator.worker import wire

# Past the window, the relay sends only what a process had written when it ended.
_MOST_UNREAD = 8 * wire.WINDOW


@dataclass(frozen=True)
class Ended:
    """How the process behind a channel ended."""

    code: int
    """The exit status, or minus the signal."""
    log: str


class Channel:
    """A byte stream with flow control: a writer waits while the other end has a whole window of unread data."""

    def __init__(self, number: int, send: Callable[[int, int, bytes], None]) -> None:
        self.number = number
        self.ended: Ended | None = None
        """Set when the process behind it has ended."""
        self.closed = False
        self._send = send
        self._changed = threading.Condition()
        self._buffer = bytearray()
        self._line = bytearray()
        self._at_end = False
        self._joined: socket.socket | None = None
        self._unread_by_peer = 0
        self._unacknowledged = 0

    def deliver(self, kind: int, payload: bytes) -> None:
        """Take in one frame, or raise if it is malformed. The link's reader calls this, so it must never wait."""
        with self._changed:
            if kind == wire.DATA:
                if len(self._buffer) + len(payload) > _MOST_UNREAD:
                    raise ValueError("more data than there is room for")
                self._buffer += payload
            elif kind == wire.ACK:
                self._unread_by_peer -= int(payload)
            elif kind == wire.EVENT:
                event = wire.decode(payload)
                if self.ended is None:
                    self.ended = Ended(int(event["exit"]), str(event["log"]))
            else:
                self._at_end = True
                if kind == wire.CLOSE:
                    self.closed = True
            self._changed.notify_all()

    def write(self, data: bytes) -> bool:
        """Send the data. Return False if the other end has closed."""
        for start in range(0, len(data), wire.CHUNK):
            chunk = data[start : start + wire.CHUNK]
            with self._changed:
                self._changed.wait_for(lambda: self._unread_by_peer < wire.WINDOW or self.closed)
                if self.closed:
                    return False
                self._unread_by_peer += len(chunk)
            self._send(wire.DATA, self.number, chunk)
        return True

    def sendall(self, data: bytes, /) -> None:
        if not self.write(data):
            raise BrokenPipeError

    def recv(self, size: int, /) -> bytes:
        return self.read(most=size)

    def read(self, timeout: float | None = None, most: int | None = None) -> bytes:
        """Return the bytes that have arrived, or none at the end of the stream. Raise `TimeoutError` on a timeout."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._buffer or self._at_end, timeout):
                raise TimeoutError
            data = bytes(self._buffer[:most])
            del self._buffer[:most]
        self._unacknowledged += len(data)
        if self._unacknowledged >= wire.ACK_STEP and not self.closed:
            self._send(wire.ACK, self.number, b"%d" % self._unacknowledged)
            self._unacknowledged = 0
        return data

    def read_line(self, timeout: float | None = None) -> bytes:
        """Return the next whole message, or no bytes at the end of the stream.

        What was read before a `TimeoutError` is kept for the next call. Data that is not a message ends the channel,
        as if its process had failed.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            size = wire.message_size(self._line)
            while not size:
                remaining = None if deadline is None else deadline - time.monotonic()
                data = self.read(remaining)
                if not data:
                    return b""
                self._line += data
                size = wire.message_size(self._line)
        except ValueError as error:
            self.close()
            with self._changed:
                self.ended = Ended(1, f"it wrote to a descriptor that is orch's ({error})")
            self.deliver(wire.CLOSE, b"")
            return b""
        line = bytes(self._line[:size])
        del self._line[:size]
        return line

    def wait_closed(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.closed, timeout)

    def end(self) -> None:
        """Tell the other end that nothing more will be written."""
        self._send(wire.END, self.number, b"")

    def close(self) -> None:
        if not self.closed:
            with suppress(WorldUnavailable):
                self._send(wire.CLOSE, self.number, b"")

    def cut(self) -> None:
        """Break off a `join`, which would otherwise wait for as long as the socket's peer does not read."""
        with self._changed, suppress(OSError):
            if self._joined:
                self._joined.shutdown(socket.SHUT_RDWR)

    def join(self, connection: socket.socket, wiretap: Wiretap | None = None) -> None:
        """Carry bytes both ways between this channel and a socket, until both directions have ended."""

        def copy_into_sandbox() -> None:
            with suppress(OSError, WorldUnavailable):
                while data := connection.recv(wire.CHUNK):
                    if wiretap:
                        wiretap.received(data)
                    if not self.write(data):
                        break
            with suppress(WorldUnavailable):
                self.end()
            finished.set()
            if self._at_end and not self._buffer:
                self.close()

        connection.settimeout(None)  # a timeout that was meant for connecting would end an idle session
        self._joined = connection
        finished = threading.Event()
        pump = threading.Thread(target=copy_into_sandbox, daemon=True)
        pump.start()
        with connection:
            with suppress(OSError, WorldUnavailable):
                while data := self.read():
                    if wiretap:
                        wiretap.sent(data)
                    connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
                if not finished.is_set():
                    self.wait_closed(None)
            self.close()
            self.cut()
            pump.join()
            with self._changed:
                self._joined = None
