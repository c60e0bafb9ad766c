"""The frames on a sandbox's one stream, and the encoding of values in them.

Values are JSON, never pickle: whatever comes out of a sandbox was within reach of the agent. Each starts
with its length and checksum, as the agent's code shares a process with the worker and may write to its descriptors.
"""

from __future__ import annotations

import base64
import json
import re
import struct
import zlib
from typing import Any

HEADER = struct.Struct("!BII")  # kind, request or channel number, payload length
REQUEST, REPLY, EVENT, DATA, END, CLOSE, ACK = range(7)

AT_START = "ORCH_AT_START"
"""The variable that names the file with the kinds' modules which a process runs as it starts."""

SERVICE_OF = "ORCH_SERVICE_OF"
"""The variable that gives a service the name of its world."""

MAX_FRAME = 16 << 20
CHUNK = 1 << 16
# A sender stops when this much is unread at the other end, so one slow channel neither stalls the stream nor fills
# the memory. The reader acknowledges in large steps, so short exchanges never pay for it.
WINDOW = 1 << 20
ACK_STEP = WINDOW // 4

MAX_MESSAGE = 1 << 30
_SEAL = re.compile(rb"[0-9a-f]{16} ")
_BLANK_SEAL = b"0" * 16 + b" "
_BYTES = "\0bytes"


def _encode_bytes(value: object) -> dict[str, str]:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {_BYTES: base64.b64encode(value).decode()}
    raise TypeError(f"a {type(value).__name__} cannot be sent to or from a sandbox")


def _decode_bytes(mapping: dict[str, Any]) -> Any:
    if list(mapping) == [_BYTES]:
        return base64.b64decode(mapping[_BYTES])
    return mapping


def _seal(body: bytes) -> bytes:
    """Return the length and the checksum, in eight hex digits each, and a space."""
    return b"%08x%08x " % (len(body), zlib.crc32(body))


def encode(value: object) -> bytes:
    """Return one line, with its line end: the seal, then JSON."""
    body = json.dumps(value, default=_encode_bytes, separators=(",", ":")).encode()
    return _seal(body) + body + b"\n"


def message_size(data: bytes | bytearray) -> int:
    """Return the size of the message that `data` starts with, or 0 until all of it is there.

    Raise ValueError as soon as it cannot be a message.
    """
    seal = bytes(data[: len(_BLANK_SEAL)])
    completed_seal = seal + _BLANK_SEAL[len(seal) :]
    if not _SEAL.match(completed_seal) or int(seal[:8] or b"0", 16) > MAX_MESSAGE:
        raise _not_a_message(data)
    if len(seal) < len(_BLANK_SEAL):
        return 0
    end = len(seal) + int(seal[:8], 16)
    if len(data) <= end:
        return 0
    if data[end : end + 1] != b"\n" or seal != _seal(bytes(data[len(seal) : end])):
        raise _not_a_message(data)
    return end + 1


def _not_a_message(data: bytes | bytearray) -> ValueError:
    return ValueError(f"not a message: {bytes(data[:80])!r}")


def decode(line: bytes) -> Any:
    if not message_size(line):
        raise ValueError(f"not a whole message: {line[:80]!r}")
    body = line[len(_BLANK_SEAL) :]
    if b"\\u0000bytes" in body:  # the hook is slow, so only a message that holds bytes pays for it
        return json.loads(body, object_hook=_decode_bytes)
    return json.loads(body)


def split(payload: bytes) -> tuple[Any, bytes]:
    """Return the value at the head of a request or reply, and the raw bytes that follow it."""
    end = payload.find(b"\n") + 1
    return decode(payload[:end]), payload[end:]


def frame(kind: int, number: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, number, len(payload)) + payload


class Frames:
    """Cuts a byte stream into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """Take more bytes, and return the kind, number and payload of each frame that is now whole."""
        buffer = self._buffer
        buffer += data
        start = 0
        frames = []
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
