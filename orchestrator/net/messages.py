"""HTTP requests and responses as plain values, for the client and the server alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus

Headers = Sequence[tuple[str, str]]
"""Names and values, in their own order and letter case. A name may repeat."""


class _Message:
    headers: Headers
    body: bytes

    def header(self, name: str) -> str:
        """Return the first value of a header, or an empty string if there is none."""
        for key, value in self.headers:
            if key.lower() == name.lower():
                return value
        return ""

    @property
    def media_type(self) -> str:
        """The content type in lower case, without its parameters."""
        return self.header("content-type").partition(";")[0].strip().lower()

    @property
    def text(self) -> str:
        """The body in the charset that the content type names. If that is missing or unknown, it is read as UTF-8."""
        from email.message import Message  # slow to import, and few runs read a body as text

        parsed = Message()
        parsed["content-type"] = self.header("content-type")
        try:
            return self.body.decode(parsed.get_content_charset("utf-8"), "replace")
        except (LookupError, ValueError):
            return self.body.decode("utf-8", "replace")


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
        """The usual phrase for the status, or an empty string if it has none."""
        try:
            return HTTPStatus(self.status).phrase
        except ValueError:
            return ""


def without_headers(headers: Headers, *names: str) -> list[tuple[str, str]]:
    """Return the headers that have none of these names, which are given in lower case."""
    return [(name, value) for name, value in headers if name.lower() not in names]


def decode_headers(raw: Sequence[tuple[bytes, bytes]]) -> Headers:
    """Read headers as Latin-1, which keeps every byte, so that they can be passed on unchanged."""
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]


def encode_headers(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Write each value as Latin-1, or as UTF-8 if it has characters that Latin-1 lacks."""
    return [(name.encode(), _encode_value(value)) for name, value in headers]


def _encode_value(value: str) -> bytes:
    try:
        return value.encode("latin-1")
    except UnicodeEncodeError:
        return value.encode("utf-8")
