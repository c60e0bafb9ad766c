"""Server-sent events."""

import json
from contextlib import suppress

from .protocols import Event


def encode_event(event: Event) -> bytes:
    name, data = event
    return (
        f"event: {name}\n" * bool(name) + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
    ).encode()


def decode_event(block: bytes) -> Event:
    fields = [line.decode(errors="replace").partition(":") for line in block.splitlines()]
    name, data = ("\n".join(one[2].removeprefix(" ") for one in fields if one[0] == key) for key in ("event", "data"))
    with suppress(ValueError, RecursionError):
        return name, json.loads(data)
    return name, data
