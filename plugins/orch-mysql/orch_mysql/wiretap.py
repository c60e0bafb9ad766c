"""Reads from a connection's packets how each statement ended."""

import re
from collections.abc import Iterator

from orchestrator.plugin import Listener

_HEADER = 4
_QUERY, _EXECUTE = b"\x03", b"\x17"
_HOUSEKEEPING = re.compile(rb"(?i)\W*(BEGIN|START|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|SET|USE|UNLOCK|SHOW WARNINGS)\b")
_ERROR = re.compile(rb"\xff..#\w{5}(.*)", re.DOTALL)


class _Packets:
    """One direction of a connection."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def completed_by(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the number and the body of each packet that is now whole."""
        self._unread += data
        while len(self._unread) >= _HEADER:
            end = _HEADER + int.from_bytes(self._unread[:3], "little")
            if len(self._unread) < end:
                return
            yield self._unread[3], bytes(self._unread[_HEADER:end])
            del self._unread[:end]


class MySQLWiretap:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._commands = _Packets()
        self._answers = _Packets()
        self._awaits_answer_to_work = False

    def sent(self, data: bytes) -> None:
        for number, body in self._commands.completed_by(data):
            if number == 0:  # a command begins
                is_query = body.startswith(_QUERY) and not _HOUSEKEEPING.match(body, 1)
                self._awaits_answer_to_work = is_query or body.startswith(_EXECUTE)

    def received(self, data: bytes) -> None:
        for _, body in self._answers.completed_by(data):
            error = _ERROR.match(body)
            if error:
                self._listener.failed(error[1].decode(errors="replace"))
            elif self._awaits_answer_to_work:
                self._listener.succeeded()
            self._awaits_answer_to_work = False
