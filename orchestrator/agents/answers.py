"""Reads the reply out of what an agent's server answers: JSON, text, server-sent events or JSON Lines."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.lease.processes import Failed, NotItsFault
from orchestrator.values import parsed
from orchestrator.wording import show
from orchestrator.worker import replies
from orchestrator.worker.entries import Unreachable

_SESSION = re.compile(r"(?i)(session|thread|conversation|chat)_?id")


def _structured(text: str) -> Any:
    value = parsed(text)
    return value if isinstance(value, dict | list) else text


def _events(text: str) -> Iterator[tuple[str, Any]]:
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        lines = [(name, rest.removeprefix(" ")) for name, _, rest in (one.partition(":") for one in block.split("\n"))]
        data = "\n".join(value for name, value in lines if name == "data")
        if data != "[DONE]" and any(name == "data" for name, _ in lines):
            yield dict(lines).get("event", ""), data


def _unquoted(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip()[:1] in ('"', "{", "[") else text
    except (ValueError, RecursionError):
        return text


class Answer:
    def __init__(self, media_type: str, text: str) -> None:
        self.streamed = media_type == "text/event-stream" or media_type.endswith(("ndjson", "jsonl", "jsonlines"))
        if media_type == "text/event-stream":
            self.parts = [(kind, _unquoted(data)) for kind, data in _events(text)]
        elif self.streamed:
            self.parts = [("", _unquoted(line)) for line in text.split("\n") if line.strip()]
        else:
            self.parts = [("", _unquoted(text) if "json" in media_type else _structured(text))]

    def session(self, field: str | None) -> dict[str, Any]:
        """The fields by which the server names the conversation."""
        pairs = (pair for _, part in self.parts if isinstance(part, Mapping) for pair in part.items())
        return {name: value for name, value in pairs if value and (name == field or _SESSION.fullmatch(name))}

    def reply(self, path: str | None) -> Any:
        if self.streamed:
            return replies.joined(self._piece(kind, part, path) for kind, part in self.parts)
        ((_, whole),) = self.parts
        keys = {key: whole.get(key) for key in ("claim", "error")} if isinstance(whole, Mapping) else {}
        try:
            return keys if keys.get("error") else {**keys, "reply": replies.chosen(whole, path)}
        except Unreachable as error:
            raise NotItsFault(f"the agent's server answered, but {error}") from None

    @staticmethod
    def _piece(kind: str, part: Any, path: str | None) -> str | None:
        if "error" in (kind, replies.field(part, "type")) or replies.field(part, "error"):
            raise Failed(f"its stream reported an error: {show(part, 300)}")  # too late for a status of 500
        if replies.is_aside(kind) or (kind in ("done", "end") and isinstance(part, str)):
            return None
        return replies.words(replies.at(part, path) if path else part)
