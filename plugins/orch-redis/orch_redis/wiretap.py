"""Reads from a server's replies, in RESP2 or RESP3, how each command ended."""

import re

from orchestrator.plugin import Listener

_SIZED = (b"$", b"=", b"!")
_ERRORS = (b"-", b"!")
_VALUES_PER_ENTRY = {b"*": 1, b"~": 1, b">": 1, b"%": 2}
_ACKNOWLEDGEMENTS = (b"+OK", b"+QUEUED", b"+PONG", b"+RESET")
"""They also answer MULTI, DISCARD, UNWATCH and QUIT. A write that is answered so shows as a change."""
_SAYS_NOTHING_NEW = re.compile(r"EXECABORT|.*(CLIENT HELP|'client\|)")
"""The first follows the real error. The others answer what a client tries as it connects."""


class RedisWiretap:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._unread = bytearray()
        self._values_to_come = 0
        """Of the reply that is being read."""
        self._error = ""
        """The first in that reply. The reply to EXEC has one value for each command."""

    def sent(self, data: bytes) -> None:
        """The replies say all that is needed."""

    def received(self, data: bytes) -> None:
        self._unread += data
        while b"\r\n" in self._unread:
            line = bytes(self._unread[: self._unread.index(b"\r\n")])
            text = line[1:]
            end = len(line) + 2
            if line.startswith(_SIZED) and text.isdigit():
                size = int(text)
                if len(self._unread) < end + size + 2:
                    return
                text = bytes(self._unread[end : end + size])
                end += size + 2
            del self._unread[:end]
            self._take(line, text)

    def _take(self, line: bytes, text: bytes) -> None:
        is_within_a_reply = self._values_to_come > 0
        if is_within_a_reply:
            self._values_to_come -= 1
        if line[:1] in _VALUES_PER_ENTRY and text.isdigit():
            self._values_to_come += int(text) * _VALUES_PER_ENTRY[line[:1]]
        if line.startswith(_ERRORS) and not self._error:
            self._error = text.decode(errors="replace")
        if self._values_to_come:
            return

        if self._error:
            if not _SAYS_NOTHING_NEW.match(self._error):
                self._listener.failed(self._error)
        elif is_within_a_reply or line not in _ACKNOWLEDGEMENTS:
            self._listener.succeeded()
        self._error = ""
