"""Finds the tool events in an answer.

Protocols differ in their names far more than in their shapes, and servers wrap them in envelopes of their own. So there
is no parser for each: the whole answer is walked, and each mapping is tried as a piece of a call, a result and a call.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.worker import replies

from .reported_calls import Entry, Ledger, ending_of

_IDS = ("tool_call_id", "toolCallId", "call_id", "tool_use_id", "toolUseId")
_TOOLS = ("tool", "tool_name", "toolName", "toolCallName")
_ARGS = ("args", "arguments", "input", "tool_input", "tool_args")
_RESULTS = ("result", "output", "tool_output", "observation", "response")
_LISTS = ("tool_calls", "toolCalls", "tool_events", "toolEvents", "toolInvocations", "tools_called", "calls")
_NOT_EVENTS = ("tool_choice", "toolChoice", "invalid_tool_calls", "usage", "rawEvent", "__interrupt__")
# A copy of another event, a request for leave to call, and arguments that the finished item has whole.
_IDLE_KINDS = re.compile(r"raw|mcp_approval_request|response\.function_call_arguments.*")
_CALL_KINDS = ("tool_use", "tool_call", "function_call", "mcp_call", "tool_call_invocation", "tool_start")
_RESULT_KINDS = ("tool_result", "call_output", "call_result", "tool_end", "output_available", "_error", "_denied")
_PIECE_KINDS = ("tool_call_start", "tool_call_args", "tool_call_chunk", "tool_input_start", "tool_input_delta")
_DEEPEST = 20

_Item = Mapping[str, Any]


def _first(item: _Item, keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _text(item: _Item, *keys: str) -> str:
    return next((str(item[key]) for key in keys if item.get(key) and isinstance(item[key], str | int)), "")


def _failed(item: _Item) -> bool:
    flagged = _first(item, ("errorText", "error")) or item.get("is_error") or item.get("isError")
    denied = any(item.get(key) is False for key in ("successful", "success", "ok"))
    ended_badly = str(item.get("status")).lower() in ("error", "failed")
    return bool(flagged or denied or ended_badly or item.get("state") in ("output-error", "output-denied"))


def is_users(item: Any) -> bool:
    """Anthropic gives tool results the user's role, but they have no words."""
    item = item.get("kwargs", item) if isinstance(item, Mapping) else None
    return isinstance(item, Mapping) and _text(item, "role", "type") in ("user", "human") and bool(said_in(item))


def said_in(item: Any) -> str:
    """A message's words, also as LangChain serializes it and in Vercel's `parts`."""
    message = replies.field(item, "kwargs") or item
    return (replies.words(message) or replies.words(replies.field(item, "parts")) or "").strip()


class Events:
    """Those of one answer, to the user's `said`, which ends with this turn's message."""

    def __init__(self, said: Sequence[str]) -> None:
        self.ledger = Ledger()
        self.has_list = False
        """Whether the answer has a place for its calls, though that may be empty."""
        self._message = said[-1].strip()
        self._times = [one.strip() for one in said].count(self._message)
        self._is_new = False
        self._streamed_id = ""

    def read(self, event: str, part: Any, path: str | None) -> None:
        """`event` is the name of a server-sent event."""
        if path:
            found = replies.at(part, path)
            self.has_list |= isinstance(found, list)
            self._walk(found, 0, listed=True)
            return
        if isinstance(part, Mapping):
            # A model's last message has an empty list too, however many calls came before it.
            is_message = "role" in part or part.get("type") in ("ai", "AIMessageChunk")
            self.has_list |= not is_message and any(isinstance(part.get(key), list) for key in _LISTS)
            part = {"type": event, **part} if event else part
        self._walk(part, 0, listed=False)

    def _walk(self, value: Any, depth: int, listed: bool) -> None:
        """In a list of calls, which is `listed`, a name alone is a call."""
        if depth > _DEEPEST:
            return
        if isinstance(value, list):
            self._list(value, depth, listed)
        elif isinstance(value, str) and listed and value:
            self.ledger.whole(Entry(tool=value, is_new=self._is_new))
        elif isinstance(value, Mapping) and not self._event(value, listed):
            for key, inner in value.items():
                if key == "functionResponse" and isinstance(inner, Mapping):
                    self._result({**inner, "type": "tool_result"})
                elif key not in _NOT_EVENTS and not isinstance(inner, str):
                    self._walk(inner, depth + 1, key in _LISTS)

    def _event(self, item: _Item, listed: bool) -> bool:
        """Whether it is one, so that nothing within it is."""
        kind = _kind(item)
        if kind == "tool_approval_request" and _text(item, *_IDS):
            self.ledger.await_approval(_text(item, *_IDS))
            return True
        if _IDLE_KINDS.fullmatch(kind) or (kind == "tool_output_available" and item.get("preliminary")):
            return True
        return self._piece(item) or self._result(item) or self._call(item, listed)

    def _list(self, items: list[Any], depth: int, listed: bool) -> None:
        own = [index for index, item in enumerate(items) if is_users(item) and said_in(item) == self._message]
        was_new, is_history = self._is_new, len(own) >= self._times
        self._is_new |= is_history
        for item in items[own[-1] + 1 :] if is_history else items:
            self._walk(item, depth + 1, listed)
        self._is_new = was_new

    def _piece(self, item: _Item) -> bool:
        kind, delta, block = _kind(item), item.get("delta"), item.get("content_block")
        # AG-UI and Vercel. Of AG-UI's chunks, only a call's first need have its id.
        call_id = _text(item, *_IDS) or (self._streamed_id if kind == "tool_call_chunk" else "")
        if kind in _PIECE_KINDS and call_id:
            self._streamed_id = call_id
            self.ledger.piece(call_id, call_id, _text(item, *_TOOLS), _first(item, ("delta", "inputTextDelta")))
        elif isinstance(block, Mapping) and _kind(block).endswith("tool_use"):  # Anthropic
            self.ledger.piece(item.get("index"), _text(block, "id"), _text(block, "name"), block.get("input"))
        elif isinstance(delta, Mapping) and "partial_json" in delta:
            self.ledger.piece(item.get("index"), "", "", delta["partial_json"])
        elif isinstance(chunks := item.get("tool_call_chunks") or replies.field(delta, "tool_calls"), list):
            for chunk in (one for one in chunks if isinstance(one, Mapping)):  # OpenAI and LangChain
                flat = _flat(chunk)
                self.ledger.piece(flat.get("index"), _text(flat, "id"), _text(flat, "name"), _first(flat, _ARGS))
        else:
            return False
        return True

    def _result(self, item: _Item) -> bool:
        kind, call_id, tool = _kind(item), _text(item, *_IDS), _text(item, *_TOOLS, "name")
        is_message = kind in ("tool", "function") and "content" in item
        is_event = kind.endswith(_RESULT_KINDS) and ("tool" in kind or "call" in kind)
        has_parts = not (call_id or tool) and isinstance(item.get("content"), list | Mapping)
        if not (is_message or is_event) or has_parts or (is_event and not (call_id or tool or "id" in item)):
            return False
        if tool and _first(item, _ARGS) is not None:
            self._note(item, call_id, tool)
        value = _first(item, (*_RESULTS, "content", "errorText", "error"))
        call_id = call_id or (_text(item, "id") if is_event else "")  # a message's own id is not its call's
        self.ledger.result(call_id, tool, value, _failed(item) or "error" in kind or "denied" in kind)
        return True

    def _call(self, item: _Item, listed: bool) -> bool:
        flat, kind = _flat(item), _kind(item)
        call_id, tool = _text(flat, *_IDS, "id"), _text(flat, *_TOOLS)
        if not tool and "state" in flat and _text(flat, "type").startswith("tool-"):  # a part of a Vercel message
            tool = flat["type"].removeprefix("tool-")
        declared = listed or kind.endswith(_CALL_KINDS)
        if declared or "args" in flat or "arguments" in flat:
            tool = tool or _text(flat, "name")
        if not tool or not (declared or _text(flat, *_IDS) or flat.keys() & {*_ARGS, *_RESULTS}):
            return False
        entry = self._note(flat, call_id, tool)
        entry.needs_approval |= _text(flat, "state").startswith("approval-")
        if _failed(flat) or _first(flat, _RESULTS) is not None or "result" in flat:
            entry.ending = ending_of(_first(flat, (*_RESULTS, "errorText", "error")), _failed(flat))
        return True

    def _note(self, item: _Item, call_id: str, tool: str) -> Entry:
        given = _first(item, (*_ARGS, "parameters", "params"))
        return self.ledger.whole(Entry(call_id, tool, given, is_new=self._is_new))


def _kind(item: _Item) -> str:
    role = _text(item, "role")
    kind = role if role.startswith(("tool", "function")) else _text(item, "type", "event")
    return kind.lower().replace("-", "_")


def _flat(item: _Item) -> _Item:
    function = item.get("function")
    return {**item, **function} if isinstance(function, Mapping) else item
