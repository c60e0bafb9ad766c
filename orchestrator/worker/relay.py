"""Carries many byte channels over the supervisor's one stream, without threads, so that it can fork safely."""

from __future__ import annotations

import contextlib
import os
import select
import socket
from typing import Callable

from . import wire


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


class _Channel:
    def __init__(self, source: int, sink: int) -> None:
        self.source: int | None = source
        self.sink: int | None = sink
        self.pending = bytearray()
        """What the core has sent, and the sink has not yet taken."""
        self.ending = False
        """Whether the core will send no more."""
        self.closing = False
        """Whether the core will read no more either."""
        self.unread = 0
        """How many bytes were sent to the core and not yet acknowledged."""
        self.unacknowledged = 0
        """How many bytes the sink has taken since the core was last told."""


class Relay:
    """An event loop over file descriptors. A channel is a pair of them: one to read from and one to write to."""

    def __init__(self, outgoing: int) -> None:
        self._outgoing = outgoing
        self._channels: dict[int, _Channel] = {}
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._dropped: set[int] = set()
        self._last_number = 0

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        write_all(self._outgoing, wire.frame(kind, number, payload))

    def watch(self, fd: int, handler: Callable[[], None], event: int = select.POLLIN) -> None:
        self._handlers[fd] = handler
        self._poll.register(fd, event)

    def unwatch(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._poll.unregister(fd)
            self._dropped.add(fd)

    def step(self) -> None:
        """Wait until a descriptor is ready, and run the handler of each that is."""
        self._dropped.clear()
        for fd, _ in self._poll.poll():
            if fd not in self._dropped:  # its number may already belong to something else
                self._handlers[fd]()

    def new_number(self) -> int:
        """Channels opened from inside are even; the core's are odd."""
        self._last_number += 2
        return self._last_number

    def open(self, number: int, source: int, sink: int) -> None:
        os.set_blocking(source, False)
        os.set_blocking(sink, False)
        self._channels[number] = _Channel(source, sink)
        self._resume(number)

    def open_socket(self, number: int, connection: socket.socket) -> None:
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fd = connection.detach()
        self.open(number, fd, os.dup(fd))

    def receive(self, kind: int, number: int, payload: bytes) -> None:
        channel = self._channels.get(number)
        if channel is None:
            return
        if kind == wire.ACK:
            channel.unread -= int(payload)
            self._resume(number)
            return
        channel.pending += payload
        if kind != wire.DATA:
            channel.ending = True
        if kind == wire.CLOSE:
            channel.closing = True
        self._flush(number)

    def drain(self, number: int) -> None:
        """Send on what a process wrote before it ended. Its children may write for ever, hence the bound."""
        for _ in range(64):
            if not self._read(number):
                return

    def close(self, number: int) -> None:
        channel = self._channels.pop(number, None)
        if channel:
            self._release(channel.source)
            self._release(channel.sink)
            self.send(wire.CLOSE, number)

    def close_all(self, keep: set[int]) -> None:
        for number in set(self._channels) - keep:
            self.close(number)

    def _resume(self, number: int) -> None:
        """Read from the channel's source again, unless the core is too far behind."""
        channel = self._channels[number]

        def readable() -> None:
            self._read(number)

        if channel.source is not None and channel.unread < wire.WINDOW:
            self.watch(channel.source, readable)

    def _read(self, number: int) -> bool:
        """Send the core a chunk from the channel's source. Return whether there was one."""
        channel = self._channels.get(number)
        if channel is None or channel.source is None:
            return False
        try:
            data = os.read(channel.source, wire.CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._release(channel.source)
            channel.source = None
            self.send(wire.END, number)
            return False
        self.send(wire.DATA, number, data)
        channel.unread += len(data)
        if channel.unread >= wire.WINDOW:
            self.unwatch(channel.source)
        return True

    def _flush(self, number: int) -> None:
        """Give the sink as much as it takes now. Once it has everything, end or close it if the core has."""
        channel = self._channels[number]
        written = len(channel.pending)
        if channel.pending and channel.sink is not None:
            try:
                written = os.write(channel.sink, channel.pending)
            except BlockingIOError:
                written = 0
            except OSError:
                pass  # nobody reads any more, so the bytes are dropped
        del channel.pending[:written]
        channel.unacknowledged += written
        if channel.unacknowledged >= wire.ACK_STEP:
            self.send(wire.ACK, number, b"%d" % channel.unacknowledged)
            channel.unacknowledged = 0
        if channel.sink is not None:
            if channel.pending:
                self.watch(channel.sink, lambda: self._flush(number), select.POLLOUT)
                return
            self.unwatch(channel.sink)
            if channel.ending:
                _half_close(channel.sink)
                channel.sink = None
        if channel.closing:
            self.close(number)

    def _release(self, fd: int | None) -> None:
        if fd is not None:
            self.unwatch(fd)
            os.close(fd)


def _half_close(fd: int) -> None:
    """Close a sink. A socket stays open through the channel's source, so it must be shut down as well."""
    try:
        connection = socket.socket(fileno=fd)
    except OSError:
        os.close(fd)
        return
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
