"""An answer that carries tool events beside its reply, which must not be taken for a part of that."""

import json
import re
from collections.abc import Mapping
from typing import Any

from orchestrator.agents.answers import Answer, Part
from orchestrator.lease.processes import Failed, NotItsFault
from orchestrator.net.messages import Response
from orchestrator.wording import show
from orchestrator.worker.replies import field, words

from .events import is_user_message, words_of_message

_DATA_STREAM_LINE = re.compile(r'([0-9a-k]):(["{\[].*)')
_DATA_STREAM_TYPES = {"0": "text-delta", "3": "error", "9": "tool-call", "a": "tool-result"}
_TEXT_TYPES = ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK", "response.output_text.delta", "text-delta")
_ERROR_TYPES = ("RUN_ERROR", "response.failed", "error")
_PROVIDER_IS_BUSY = re.compile(r"(?i)overloaded|rate.?limit|insufficient_quota")


def read_answer(response: Response) -> Answer:
    """Decode a response, which may also be in the plain-text stream of version 4 of Vercel's AI SDK."""
    if response.media_type in ("text/plain", ""):
        lines = [line for line in response.text.split("\n") if line.strip()]
        if lines and all(_DATA_STREAM_LINE.fullmatch(line) for line in lines):
            return Answer(_data_stream_parts(lines), streamed=True)
    return Answer.of(response)


def _data_stream_parts(lines: list[str]) -> list[Part]:
    """Each line starts with a code for its type. Give the parts the types that later versions of the SDK spell out."""
    parts = []
    for line in lines:
        code, _, text = line.partition(":")
        if code not in _DATA_STREAM_TYPES:
            continue
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            continue
        if not isinstance(value, dict):
            value = {"delta": value}
        parts.append(Part({**value, "type": _DATA_STREAM_TYPES[code]}))
    return parts


def reply_beside_events(answer: Answer, path: str | None, has_calls: bool) -> Any:
    """Return what `Answer.reply` does, but with the tool events and the user's own words left out."""
    if answer.streamed:
        _require_no_error(answer)
        answer = Answer(_parts_with_reply(answer, path), streamed=True)
    elif not path:
        answer = Answer([Part(_only_reply(answer.parts[0].value, has_calls))])
    return answer.reply(path)


def _require_no_error(stream: Answer) -> None:
    for part in stream.parts:
        if field(part.value, "type") not in _ERROR_TYPES:
            continue
        complaint = f"its stream reported an error: {show(part.value, 300)}"
        if _PROVIDER_IS_BUSY.search(show(part.value, 1000)):
            raise NotItsFault(complaint)
        raise Failed(complaint)


def _parts_with_reply(stream: Answer, path: str | None) -> list[Part]:
    # Protocols that have a type for text also send snapshots and closing events, which say it all again.
    text_parts = [part for part in stream.parts if field(part.value, "type") in _TEXT_TYPES]
    if text_parts and not path:
        return text_parts
    # A tool's `error` is not the stream's.
    return [part for part in stream.parts if not _is_about_tool(part)]


def _is_about_tool(part: Part) -> bool:
    if "tool" in part.event or "tool" in str(field(part.value, "type")):
        return True
    return bool(field(part.value, "tool") or field(part.value, "tool_name"))


def _only_reply(whole: Any, has_calls: bool) -> Any:
    """Strip an answer of events and history.

    An answer in which no words are found is taken whole as the reply, and a check could then find a tool's words or
    the user's in it.
    """
    if isinstance(whole, list):
        return _only_reply_of_list(whole, has_calls)
    if isinstance(whole, Mapping):
        return _only_reply_of_mapping(whole, has_calls)
    return whole


def _only_reply_of_list(items: list[Any], has_calls: bool) -> Any:
    new_items = _after_last_user_message(items)
    is_history = has_calls or len(new_items) < len(items)
    if is_history and words(new_items) is None:
        return "".join(words_of_message(item) for item in new_items)
    return new_items


def _only_reply_of_mapping(whole: Mapping[str, Any], has_calls: bool) -> Any:
    has_history = isinstance(whole.get("messages"), list)
    if has_history:
        texts = [words_of_message(message) for message in _after_last_user_message(whole["messages"])]
        whole = {**whole, "messages": [text for text in texts if text]}
    if words(whole) is not None or whole.get("error") or not (has_calls or has_history):
        return whole
    scalars = {key: value for key, value in whole.items() if not isinstance(value, list | Mapping)}
    text = words_of_message(whole)
    if text or not scalars:
        return {**scalars, "reply": text}
    return scalars


def _after_last_user_message(messages: list[Any]) -> list[Any]:
    start = 0
    for index, message in enumerate(messages):
        if is_user_message(message):
            start = index + 1
    return messages[start:]
