"""Reads and writes server-sent events.

A stream is read in two steps: it is cut into blocks at its blank lines, and each block is decoded. The steps are apart
because the gateway passes blocks on byte for byte, comments included. httpx2's parser gives only decoded events, and
only from a response of its own, so it can neither do that nor be fed by a relay.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

MEDIA_TYPE = "text/event-stream"

# The group is atomic, so that one CR LF is never taken for two line endings.
_BLANK_LINE = re.compile(rb"(?>\r\n|\r|\n){2}")
_LONGEST_BLANK_LINE = len(b"\r\n\r\n")


@dataclass(frozen=True)
class Event:
    name: str
    """Empty if the event has none."""
    data: str


def encode(event: Event) -> bytes:
    """Return the block for an event, with the blank line that ends it."""
    lines = []
    if event.name:
        lines.append(f"event: {event.name}\n")
    for line in re.split(r"\r\n|\r|\n", event.data):
        lines.append(f"data: {line}\n")
    return "".join(lines).encode() + b"\n"


def decode(block: bytes) -> Event | None:
    """Return the event in a block, or None if the block has no data, as with a comment that keeps a stream alive."""
    name = ""
    data = []
    for line in block.splitlines():
        field, _, value = line.decode("utf-8-sig", "replace").partition(":")
        if field == "event":
            name = value.removeprefix(" ")
        elif field == "data":
            data.append(value.removeprefix(" "))
    if not data:
        return None
    return Event(name, "\n".join(data))


def id_of(block: bytes) -> str:
    """Return the id after which a client could resume the stream, or an empty string. It needs no data beside it."""
    event_id = ""
    for line in block.splitlines():
        field, _, value = line.decode("utf-8-sig", "replace").partition(":")
        if field == "id":
            event_id = value.removeprefix(" ")
    return event_id


class Splitter:
    """Cuts a stream into blocks as its bytes arrive."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the blocks that this chunk completes, each with its blank line."""
        search_from = max(len(self._pending) - _LONGEST_BLANK_LINE, 0)
        self._pending += chunk
        blocks = []
        start = 0
        for blank_line in _BLANK_LINE.finditer(self._pending, search_from):
            blocks.append(bytes(self._pending[start : blank_line.end()]))
            start = blank_line.end()
        del self._pending[:start]
        return blocks

    def finish(self) -> list[bytes]:
        """Return what is left as a last block. Many servers end their stream without the final blank line."""
        rest = bytes(self._pending)
        self._pending.clear()
        if not rest:
            return []
        return [rest + b"\n\n"]


def split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each block of a stream as soon as it is whole."""
    splitter = Splitter()
    for chunk in chunks:
        yield from splitter.feed(chunk)
    yield from splitter.finish()


def parse(stream: bytes) -> list[Event]:
    """Return the events of a whole stream."""
    events = [decode(block) for block in split([stream])]
    return [event for event in events if event is not None]
