"""Finds the tool events in an answer.

Protocols differ in their names far more than in their shapes, and servers wrap them in envelopes of their own. So there
is no parser for each: the whole answer is walked, and each mapping is tried as a piece of a call, a result and a call.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.worker import replies

from .reported_calls import CallCollector, ReportedCall, ending_of

# The keys under which the protocols give each thing.
_IDS = ("tool_call_id", "toolCallId", "call_id", "tool_use_id", "toolUseId")
_TOOLS = ("tool", "tool_name", "toolName", "toolCallName")
_ARGS = ("args", "arguments", "input", "tool_input", "tool_args")
_RESULTS = ("result", "output", "tool_output", "observation", "response")
_LISTS = ("tool_calls", "toolCalls", "tool_events", "toolEvents", "toolInvocations", "tools_called", "calls")
_NOT_EVENTS = ("tool_choice", "toolChoice", "invalid_tool_calls", "usage", "rawEvent", "__interrupt__")

# A copy of another event, a request for leave to call, and arguments that the finished item has whole.
_IGNORED_KINDS = re.compile(r"raw|mcp_approval_request|response\.function_call_arguments.*")
_CALL_KINDS = ("tool_use", "tool_call", "function_call", "mcp_call", "tool_call_invocation", "tool_start")
_RESULT_KINDS = ("tool_result", "call_output", "call_result", "tool_end", "output_available", "_error", "_denied")
_PIECE_KINDS = ("tool_call_start", "tool_call_args", "tool_call_chunk", "tool_input_start", "tool_input_delta")
_DEEPEST = 20

_Item = Mapping[str, Any]


def _first(item: _Item, keys: Sequence[str]) -> Any:
    """Return the value of the first of these keys that has one."""
    for key in keys:
        if item.get(key) is not None:
            return item[key]
    return None


def _text(item: _Item, *keys: str) -> str:
    """Return the first name or id under these keys, or an empty string."""
    for key in keys:
        value = item.get(key)
        if value and isinstance(value, str | int):
            return str(value)
    return ""


def _kind(item: _Item) -> str:
    """Return the item's type, or the role of a tool's message, in one spelling."""
    kind = _text(item, "role")
    if not kind.startswith(("tool", "function")):
        kind = _text(item, "type", "event")
    return kind.lower().replace("-", "_")


def _with_function(item: _Item) -> _Item:
    """Return the item with the keys that OpenAI nests under `function` beside its own."""
    function = item.get("function")
    if isinstance(function, Mapping):
        return {**item, **function}
    return item


def _failed(item: _Item) -> bool:
    if _first(item, ("errorText", "error")) or item.get("is_error") or item.get("isError"):
        return True
    if any(item.get(key) is False for key in ("successful", "success", "ok")):
        return True
    if str(item.get("status")).lower() in ("error", "failed"):
        return True
    return item.get("state") in ("output-error", "output-denied")


def _is_result_message(item: _Item) -> bool:
    """Return whether this is a tool's message with a result. One with no id or name may only hold results."""
    if _kind(item) not in ("tool", "function") or "content" not in item:
        return False
    return _is_named(item) or not _has_parts(item)


def _is_result_event(item: _Item) -> bool:
    kind = _kind(item)
    if not kind.endswith(_RESULT_KINDS) or not ("tool" in kind or "call" in kind):
        return False
    return _is_named(item) or ("id" in item and not _has_parts(item))


def _is_named(item: _Item) -> bool:
    return bool(_text(item, *_IDS, *_TOOLS, "name"))


def _has_parts(item: _Item) -> bool:
    return isinstance(item.get("content"), list | Mapping)


def _tool_of_call(item: _Item, is_declared: bool) -> str:
    """Return the name of the tool. Anything may have a `name`, so that counts only if the item looks like a call."""
    tool = _text(item, *_TOOLS)
    if not tool and "state" in item and _text(item, "type").startswith("tool-"):  # a part of a Vercel message
        tool = item["type"].removeprefix("tool-")
    if not tool and (is_declared or "args" in item or "arguments" in item):
        tool = _text(item, "name")
    return tool


def is_user_message(item: Any) -> bool:
    """Return whether the user said this. Anthropic gives tool results the user's role, but they have no words."""
    if not isinstance(item, Mapping):
        return False
    message = item.get("kwargs", item)
    if not isinstance(message, Mapping):
        return False
    return _text(message, "role", "type") in ("user", "human") and bool(words_of_message(message))


def words_of_message(item: Any) -> str:
    """Return a message's words, also as LangChain serializes it and in Vercel's `parts`."""
    message = replies.field(item, "kwargs") or item
    text = replies.words(message) or replies.words(replies.field(item, "parts")) or ""
    return text.strip()


class EventReader:
    """Reads the parts of one answer, and collects the calls that they report."""

    def __init__(self, messages: Sequence[str]) -> None:
        """`messages` are the user's, and end with this turn's."""
        self.calls = CallCollector()
        self.has_call_list = False
        """Whether the answer has a place for its calls, though that may be empty."""
        self._message = messages[-1].strip()
        self._times_said = [message.strip() for message in messages].count(self._message)
        self._is_after_message = False
        """Whether the walk is in a history, past this turn's message."""
        self._streamed_id = ""

    def read(self, event: str, value: Any, path: str | None) -> None:
        """Read one part. `event` is the name of a server-sent event, and `path` is the contract's `tool_events`."""
        if path:
            found = replies.at(value, path)
            if isinstance(found, list):
                self.has_call_list = True
            self._walk(found, 0, in_call_list=True)
            return
        if isinstance(value, Mapping):
            # A model's last message has an empty list too, however many calls came before it.
            is_message = "role" in value or value.get("type") in ("ai", "AIMessageChunk")
            if not is_message and any(isinstance(value.get(key), list) for key in _LISTS):
                self.has_call_list = True
            if event:
                value = {"type": event, **value}
        self._walk(value, 0, in_call_list=False)

    def _walk(self, value: Any, depth: int, in_call_list: bool) -> None:
        if depth > _DEEPEST:
            return
        if isinstance(value, list):
            self._walk_list(value, depth, in_call_list)
        elif isinstance(value, Mapping):
            if not self._take_event(value, in_call_list):
                self._walk_within(value, depth)
        elif isinstance(value, str) and value and in_call_list:  # there, a name alone is a call
            self.calls.add_call(ReportedCall(tool=value, is_new=self._is_after_message))

    def _walk_within(self, item: _Item, depth: int) -> None:
        for key, inner in item.items():
            if key == "functionResponse" and isinstance(inner, Mapping):
                self._take_result({**inner, "type": "tool_result"})
            elif key not in _NOT_EVENTS and not isinstance(inner, str):
                self._walk(inner, depth + 1, in_call_list=key in _LISTS)

    def _walk_list(self, items: list[Any], depth: int, in_call_list: bool) -> None:
        """Of a history that has this turn's message, only what follows the message is walked."""
        positions = [index for index, item in enumerate(items) if self._is_this_turns_message(item)]
        was_after_message = self._is_after_message
        if len(positions) >= self._times_said:
            items = items[positions[-1] + 1 :]
            self._is_after_message = True
        for item in items:
            self._walk(item, depth + 1, in_call_list)
        self._is_after_message = was_after_message

    def _is_this_turns_message(self, item: Any) -> bool:
        return is_user_message(item) and words_of_message(item) == self._message

    def _take_event(self, item: _Item, in_call_list: bool) -> bool:
        """Take the item if it is an event, and return whether it was. Nothing within an event is another one."""
        kind = _kind(item)
        call_id = _text(item, *_IDS)
        if kind == "tool_approval_request" and call_id:
            self.calls.await_approval(call_id)
            return True
        if _IGNORED_KINDS.fullmatch(kind):
            return True
        if kind == "tool_output_available" and item.get("preliminary"):
            return True
        return self._take_piece(item) or self._take_result(item) or self._take_call(item, in_call_list)

    def _take_piece(self, item: _Item) -> bool:
        return self._take_typed_piece(item) or self._take_anthropic_piece(item) or self._take_chunks(item)

    def _take_typed_piece(self, item: _Item) -> bool:
        """Take a piece in the form of AG-UI or Vercel."""
        kind = _kind(item)
        call_id = _text(item, *_IDS)
        if not call_id and kind == "tool_call_chunk":  # of AG-UI's chunks, only a call's first need have its id
            call_id = self._streamed_id
        if kind not in _PIECE_KINDS or not call_id:
            return False
        self._streamed_id = call_id
        self.calls.add_piece(call_id, call_id, _text(item, *_TOOLS), _first(item, ("delta", "inputTextDelta")))
        return True

    def _take_anthropic_piece(self, item: _Item) -> bool:
        block = item.get("content_block")
        if isinstance(block, Mapping) and _kind(block).endswith("tool_use"):
            self.calls.add_piece(item.get("index"), _text(block, "id"), _text(block, "name"), block.get("input"))
            return True
        delta = item.get("delta")
        if isinstance(delta, Mapping) and "partial_json" in delta:
            self.calls.add_piece(item.get("index"), "", "", delta["partial_json"])
            return True
        return False

    def _take_chunks(self, item: _Item) -> bool:
        """Take a list of pieces in the form of LangChain or OpenAI."""
        chunks = item.get("tool_call_chunks") or replies.field(item.get("delta"), "tool_calls")
        if not isinstance(chunks, list):
            return False
        for chunk in chunks:
            if isinstance(chunk, Mapping):
                piece = _with_function(chunk)
                self.calls.add_piece(piece.get("index"), _text(piece, "id"), _text(piece, "name"), _first(piece, _ARGS))
        return True

    def _take_result(self, item: _Item) -> bool:
        is_event = _is_result_event(item)
        if not is_event and not _is_result_message(item):
            return False
        call_id = _text(item, *_IDS)
        tool = _text(item, *_TOOLS, "name")
        if tool and _first(item, _ARGS) is not None:
            self._add_call(item, call_id, tool)
        if not call_id and is_event:  # a message's own id is not its call's
            call_id = _text(item, "id")
        kind = _kind(item)
        value = _first(item, (*_RESULTS, "content", "errorText", "error"))
        failed = _failed(item) or "error" in kind or "denied" in kind
        self.calls.add_result(call_id, tool, value, failed)
        return True

    def _take_call(self, item: _Item, in_call_list: bool) -> bool:
        is_declared = in_call_list or _kind(item).endswith(_CALL_KINDS)
        item = _with_function(item)
        tool = _tool_of_call(item, is_declared)
        has_keys_of_call = bool(_text(item, *_IDS)) or any(key in item for key in (*_ARGS, *_RESULTS))
        if not tool or not (is_declared or has_keys_of_call):
            return False
        call = self._add_call(item, _text(item, *_IDS, "id"), tool)
        if _text(item, "state").startswith("approval-"):
            call.needs_approval = True
        failed = _failed(item)
        if failed or "result" in item or _first(item, _RESULTS) is not None:
            call.ending = ending_of(_first(item, (*_RESULTS, "errorText", "error")), failed)
        return True

    def _add_call(self, item: _Item, call_id: str, tool: str) -> ReportedCall:
        raw_args = _first(item, (*_ARGS, "parameters", "params"))
        return self.calls.add_call(ReportedCall(call_id, tool, raw_args, is_new=self._is_after_message))
