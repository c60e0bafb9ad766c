"""Reads from a server's answers how each statement ended. Every driver gets the same messages."""

from orchestrator.plugin import Listener

_HEADER = 5
_ERROR, _COLUMNS, _COMPLETE, _MORE_ROWS, _READY = b"E", b"T", b"C", b"s", b"Z"
_TAGS_OF_WORK = (b"SELECT", b"INSERT", b"UPDATE", b"DELETE", b"MERGE", b"FETCH", b"COPY", b"CALL", b"DO", b"EXPLAIN")
_TRANSACTION_IS_ABORTED = b"25P02"


class PostgresWiretap:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._unread = bytearray()
        self._is_unlocking = False
        """asyncpg's pool cleans a connection with a SELECT, which is no work of the tool's."""

    def sent(self, data: bytes) -> None:
        """The answers say all that is needed."""

    def received(self, data: bytes) -> None:
        self._unread += data
        while len(self._unread) >= _HEADER:
            end = 1 + int.from_bytes(self._unread[1:_HEADER])
            if len(self._unread) < end:
                return
            self._take(bytes(self._unread[:1]), bytes(self._unread[_HEADER:end]))
            del self._unread[:end]

    def _take(self, kind: bytes, body: bytes) -> None:
        if kind == _ERROR:
            fields = {field[:1]: field[1:] for field in body.split(b"\0")}
            if fields.get(b"C") != _TRANSACTION_IS_ABORTED:  # the error that aborted it says more
                self._listener.failed(fields.get(b"M", b"").decode(errors="replace"))
        elif kind == _COLUMNS:
            self._is_unlocking = body[2:].startswith(b"pg_advisory_unlock")
        elif kind == _READY:
            self._is_unlocking = False
        elif kind == _MORE_ROWS or (kind == _COMPLETE and body.startswith(_TAGS_OF_WORK) and not self._is_unlocking):
            self._listener.succeeded()
