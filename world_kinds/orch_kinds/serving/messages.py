"""HTTP messages as plain values."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import responses
from typing import Any

import h11

Headers = Sequence[tuple[str, str]]
CHUNK = 1 << 16
LONGEST_HEAD = 1 << 20


class _Message:
    headers: Headers

    def header(self, name: str) -> str:
        """Empty if there is none."""
        return next((value for key, value in self.headers if key.lower() == name.lower()), "")

    @property
    def media_type(self) -> str:
        return self.header("content-type").partition(";")[0].strip().lower()


@dataclass(frozen=True)
class Request(_Message):
    method: str
    target: str
    """The path and query, still percent-encoded."""
    headers: Headers = ()
    body: bytes = b""
    whole: bool = True
    """False if `body` is only the start of a long or slow one."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


@dataclass(frozen=True)
class Response(_Message):
    status: int
    headers: Headers = ()
    body: bytes = b""

    @property
    def reason(self) -> str:
        return responses.get(self.status, "")


def decoded(headers: Any) -> Headers:
    """From h11's, in their own order and letter case."""
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw_items()]


def encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [
        (name.encode(), value.encode("latin-1" if max(value, default="") <= "ÿ" else "utf-8"))
        for name, value in headers
    ]


def next_event(parser: h11.Connection, source: socket.socket) -> Any:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(source.recv(CHUNK))
    return event
