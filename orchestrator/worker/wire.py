"""The frames on a sandbox's one stream, and the encoding of values in them.

Values are JSON, never pickle: whatever comes out of a sandbox was within reach of the agent.
"""

from __future__ import annotations

import base64
import json
import struct
from typing import Any

HEADER = struct.Struct("!BII")  # kind, request or channel number, payload length
REQUEST, REPLY, EVENT, DATA, END, CLOSE, ACK = range(7)

MAX_FRAME = 16 << 20
CHUNK = 1 << 16
# A sender stops when this much is unread at the other end, so one slow channel neither stalls the stream nor fills
# the memory. The reader acknowledges in large steps, so short exchanges never pay for it.
WINDOW = 1 << 20
ACK_STEP = WINDOW // 4

_BYTES = "\0bytes"


def _encode_bytes(value: object) -> dict[str, str]:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {_BYTES: base64.b64encode(value).decode()}
    raise TypeError(f"a {type(value).__name__} cannot be sent to or from a sandbox")


def _decode_bytes(mapping: dict[str, Any]) -> Any:
    return base64.b64decode(mapping[_BYTES]) if _BYTES in mapping else mapping


def encode(value: object) -> bytes:
    """One line of JSON, with its line end."""
    return json.dumps(value, default=_encode_bytes, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Any:
    return json.loads(line, object_hook=_decode_bytes if b"\\u0000bytes" in line else None)


def split(payload: bytes) -> tuple[Any, bytes]:
    """The value at the head of a request or reply, and the raw bytes that follow it."""
    line, _, blob = payload.partition(b"\n")
    return decode(line), blob


def frame(kind: int, number: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, number, len(payload)) + payload


class Frames:
    """Cuts a byte stream into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        buffer, start, frames = self._buffer, 0, []
        buffer += data
        while len(buffer) - start >= HEADER.size:
            kind, number, length = HEADER.unpack_from(buffer, start)
            if kind > ACK or length > MAX_FRAME:
                raise ValueError(f"not a frame: {bytes(buffer[start : start + 80])!r}")
            end = start + HEADER.size + length
            if end > len(buffer):
                break
            frames.append((kind, number, bytes(buffer[start + HEADER.size : end])))
            start = end
        del buffer[:start]
        return frames
