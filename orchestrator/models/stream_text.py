"""Replaces text in a stream's events, such as a secret or an id, although the stream has cut it into pieces."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

from orchestrator.plugin.models import ModelEvent, ModelProtocol

_Piece = tuple[dict[str, Any], str]
"""An object, and the key under which it has a piece of some text."""


def changed_events(
    events: Sequence[ModelEvent], change: Callable[[Any], Any], protocol: ModelProtocol
) -> list[ModelEvent]:
    """Return the events with `change` applied, or none if they would then not add up to the changed answer.

    `change` maps a JSON value to one with its texts replaced.
    """
    data = deepcopy([event.data for event in events])
    pieces_by_text: dict[str, list[_Piece]] = defaultdict(list)
    for event_data in data:
        for text, piece in _pieces(event_data, "", is_delta=False):
            pieces_by_text[text].append(piece)
    for pieces in pieces_by_text.values():
        _join_if_a_change_spans(pieces, change)

    changed = [ModelEvent(own, event.name) for own, event in zip(change(data), events, strict=True)]
    if events and protocol.join_events(changed) != change(protocol.join_events(events)):
        return []
    return changed


def _pieces(value: Any, place: str, is_delta: bool) -> Iterator[tuple[str, _Piece]]:
    """Yield each string under a `delta`, with a name that all the pieces of the same text share."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces(item, place, is_delta)
    elif isinstance(value, dict):
        place += repr([item for key, item in value.items() if key.endswith("index")])
        if not is_delta:
            place += str(value.get("type"))
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _pieces(item, f"{place}.{key}", is_delta or key == "delta")
            elif is_delta or key == "delta":
                yield f"{place}.{key}", (value, key)


def _join_if_a_change_spans(pieces: Sequence[_Piece], change: Callable[[Any], Any]) -> None:
    """Move the whole text into its first piece, if changing each piece by itself would give another result."""
    texts = [holder[key] for holder, key in pieces]
    whole = "".join(texts)
    if change(whole) == "".join(change(texts)):
        return
    for holder, key in pieces:
        holder[key] = ""
    first_holder, first_key = pieces[0]
    first_holder[first_key] = whole
