"""Reads the reply out of what an agent's server answers: JSON, text, server-sent events or JSON Lines."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from orchestrator.lease.processes import Failed, NotItsFault
from orchestrator.net import sse
from orchestrator.net.messages import Response
from orchestrator.values import parsed
from orchestrator.wording import show
from orchestrator.worker import replies
from orchestrator.worker.entries import Unreachable

_SESSION_FIELD = re.compile(r"(?i)(session|thread|conversation|chat)_?id")
_JSON_LINES = ("ndjson", "jsonl", "jsonlines")


@dataclass(frozen=True)
class Part:
    """One event or line of a stream, or the whole of any other answer."""

    value: Any
    event: str = ""
    """The name of a server-sent event."""


def _json_or_text(text: str) -> Any:
    """Decode a JSON string, object or array. Anything else stays text, as a piece of a reply may look like a number."""
    if not text.lstrip().startswith(('"', "{", "[")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _words_of_piece(part: Part, path: str | None) -> str | None:
    value = part.value
    if part.event == "error" or replies.field(value, "type") == "error" or replies.field(value, "error"):
        raise Failed(f"its stream reported an error: {show(value, 300)}")  # it was too late for a status of 500
    if replies.is_aside(part.event):
        return None
    if part.event in ("done", "end") and isinstance(value, str):
        return None
    if path:
        value = replies.at(value, path)
    return replies.words(value)


@dataclass(frozen=True)
class Answer:
    """The body of a response, decoded. One that is not streamed has exactly one part."""

    parts: Sequence[Part]
    streamed: bool = False

    @classmethod
    def of(cls, response: Response) -> Self:
        media_type = response.media_type
        text = response.text
        if media_type == sse.MEDIA_TYPE:
            events = sse.parse(text.encode(errors="replace"))
            parts = [Part(_json_or_text(event.data), event.name) for event in events if event.data != "[DONE]"]
            return cls(parts, streamed=True)
        if media_type.endswith(_JSON_LINES):
            parts = [Part(_json_or_text(line)) for line in text.split("\n") if line.strip()]
            return cls(parts, streamed=True)
        if "json" in media_type:
            return cls([Part(_json_or_text(text))])
        return cls([Part(parsed(text))])

    def session_fields(self, own_field: str | None) -> dict[str, Any]:
        """Return the fields by which the server names the conversation. `own_field` is the contract's `session`."""
        fields = {}
        for part in self.parts:
            if not isinstance(part.value, Mapping):
                continue
            for name, value in part.value.items():
                if value and (name == own_field or _SESSION_FIELD.fullmatch(name)):
                    fields[name] = value
        return fields

    def reply(self, path: str | None) -> Any:
        """Return a stream's text, or else a mapping with `reply`, `claim` or `error`. The reply is read at `path`."""
        if self.streamed:
            return replies.joined(_words_of_piece(part, path) for part in self.parts)
        whole = self.parts[0].value
        outcome = {}
        if isinstance(whole, Mapping):
            outcome = {"claim": whole.get("claim"), "error": whole.get("error")}
        if outcome.get("error"):
            return outcome
        try:
            return {**outcome, "reply": replies.chosen(whole, path)}
        except Unreachable as error:
            raise NotItsFault(f"the agent's server answered, but {error}") from None
