"""Converts between the blocks of a stream and the events that protocols work with, whose data is parsed JSON."""

import json

from orchestrator.net import sse
from orchestrator.plugin.models import ModelEvent


def encode_event(event: ModelEvent) -> bytes:
    if isinstance(event.data, str):
        return sse.encode(sse.Event(event.name, event.data))
    return sse.encode(sse.Event(event.name, json.dumps(event.data)))


def decode_event(block: bytes) -> ModelEvent | None:
    """Return the event in a block, or None if it has none, as with a comment that keeps a stream alive."""
    event = sse.decode(block)
    if event is None:
        return None
    try:
        return ModelEvent(json.loads(event.data), event.name)
    except (ValueError, RecursionError):
        return ModelEvent(event.data, event.name)
