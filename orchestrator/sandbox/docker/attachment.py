"""The standard streams of a process in a container, which the engine carries over one connection."""

import socket
import struct
from contextlib import suppress
from typing import Any

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_TAIL = 16_000


class Attachment:
    """A connection to a process's streams. One thread may read while another writes."""

    def __init__(self, attached: Any) -> None:
        """`attached` is what the client's `attach_socket` or `exec_start` returned."""
        self._response = attached._response
        # Not the bare socket: the first output may have been buffered along with the HTTP headers.
        self._reader = self._response.raw._fp.fp
        self._socket: socket.socket = self._reader.raw._sock
        self._socket.settimeout(None)
        self._errors = b""

    @property
    def errors(self) -> str:
        """Return the end of what has come on standard error."""
        return self._errors.decode(errors="replace").strip()

    def read(self) -> bytes:
        """Return the next piece of standard output, or no bytes at its end."""
        with suppress(OSError, ValueError):
            while header := self._reader.read(_HEADER.size):
                if len(header) < _HEADER.size:
                    break
                stream, size = _HEADER.unpack(header)
                data: bytes = self._reader.read(size)
                if stream != _STDOUT:
                    self._errors = (self._errors + data)[-_TAIL:]
                elif data:
                    return data
        return b""

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def end_input(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Shut the connection down, which wakes whoever is reading or writing."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        """Shut the connection down and free its socket."""
        self.close()
        self._response.close()
