"""An answer that carries tool events beside its reply, which must not be taken for a part of that."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from orchestrator.agents.answers import Answer
from orchestrator.lease.processes import Failed, NotItsFault
from orchestrator.wording import show
from orchestrator.worker.replies import field, words

from .events import is_users, said_in

_DATA_LINE = re.compile(r'([0-9a-k]):(["{\[].*)')
_DATA_KINDS = {"0": "text-delta", "3": "error", "9": "tool-call", "a": "tool-result"}
_SPOKEN = ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK", "response.output_text.delta", "text-delta")
_BROKEN = ("RUN_ERROR", "response.failed", "error")
_BUSY = re.compile(r"(?i)overloaded|rate.?limit|insufficient_quota")


def _data_stream(lines: list[str]) -> Iterator[str]:
    """Version 4 of Vercel's AI SDK starts each line with a code for its type."""
    for code, _, text in (line.partition(":") for line in lines):
        with suppress(ValueError, RecursionError):
            if code in _DATA_KINDS:
                value = json.loads(text)
                yield json.dumps(
                    {**(value if isinstance(value, dict) else {"delta": value}), "type": _DATA_KINDS[code]}
                )


def _is_a_tools(event: str, part: Any) -> bool:
    return "tool" in f"{event} {field(part, 'type')}" or bool(field(part, "tool") or field(part, "tool_name"))


def _since_the_user(messages: list[Any]) -> list[Any]:
    last = max((index for index, item in enumerate(messages) if is_users(item)), default=-1)
    return messages[last + 1 :]


def _spoken(whole: Any, has_calls: bool) -> Any:
    """An answer without words is taken whole as the reply, where a check could find a tool's or the user's."""
    if isinstance(whole, list):
        new = _since_the_user(whole)
        is_history = has_calls or len(new) < len(whole)
        return "".join(map(said_in, new)) if is_history and words(new) is None else new
    if not isinstance(whole, Mapping):
        return whole
    if is_history := isinstance(whole.get("messages"), list):
        whole = {**whole, "messages": list(filter(None, map(said_in, _since_the_user(whole["messages"]))))}
    if words(whole) is not None or whole.get("error") or not (has_calls or is_history):
        return whole
    plain = {key: value for key, value in whole.items() if not isinstance(value, list | Mapping)}
    return {**plain, "reply": text} if (text := said_in(whole)) or not plain else plain


class EventfulAnswer(Answer):
    def __init__(self, media_type: str, text: str) -> None:
        lines = [line for line in text.split("\n") if line.strip()] if media_type == "text/plain" else []
        if lines and all(map(_DATA_LINE.fullmatch, lines)):
            media_type, text = "application/jsonl", "\n".join(_data_stream(lines))
        super().__init__(media_type, text)

    def reply_beside_events(self, path: str | None, has_calls: bool) -> Any:
        """Read the events first: this drops them."""
        if self.streamed:
            if broken := next((part for _, part in self.parts if field(part, "type") in _BROKEN), None):
                blame = NotItsFault if _BUSY.search(show(broken, 1000)) else Failed
                raise blame(f"its stream reported an error: {show(broken, 300)}")
            # Their snapshots and closing events say it all again, and a tool's `error` is not the stream's.
            spoken = [one for one in self.parts if field(one[1], "type") in _SPOKEN and not path]
            self.parts = spoken or [one for one in self.parts if not _is_a_tools(*one)]
        elif not path:
            self.parts = [("", _spoken(self.parts[0][1], has_calls))]
        return self.reply(path)
