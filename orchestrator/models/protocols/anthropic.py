"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from orchestrator.plugin import ModelAnswer, ModelEvent, ModelMessage, ModelPrompt, ModelRequest, ModelToolCall

from .common import CommonProtocol, Json, as_count, as_object, objects_in, split_text, text_of, tool_result

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class AnthropicMessages(CommonProtocol):
    id = "anthropic"
    url_variables = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
    default_url = "https://api.anthropic.com"
    key_variable = "ANTHROPIC_API_KEY"
    model_prefixes = ("claude",)
    key_headers = {"x-api-key": "", "authorization": "Bearer ", "api-key": ""}
    completion_endpoint = "/messages"
    token_count_endpoint = "/count_tokens"

    def read_prompt(self, request: ModelRequest) -> ModelPrompt:
        body = request.body
        messages = []
        if body.get("system"):
            messages.append(ModelMessage("system", text_of(body["system"])))
        for message in objects_in(body.get("messages")):
            messages.extend(_read_message(message))
        output_format = body.get("output_format") or as_object(body.get("output_config")).get("format")
        # A request that continues a thread has only the new messages, and neither `system` nor `tools`.
        previous_message = str(as_object(body.get("thread")).get("previous_message_id") or "")
        tools = [*objects_in(body.get("tools")), *_added_tools(body)]
        return ModelPrompt(
            messages,
            {str(tool.get("name")): as_object(tool.get("input_schema")) for tool in tools},
            must_call=as_object(body.get("tool_choice")).get("type") in ("any", "tool"),
            wants_json=bool(output_format),
            continues=bool(previous_message),
            tools_from=previous_message,
        )

    def is_answer(self, body: Json) -> bool:
        return isinstance(body.get("content"), list)

    def read_answer(self, body: Json) -> ModelAnswer:
        blocks = objects_in(body.get("content"))
        usage = as_object(body.get("usage"))
        thinking = [block for block in blocks if "thinking" in str(block.get("type"))]
        return ModelAnswer(
            id=str(body.get("id")),
            text=text_of(blocks),
            calls=_read_calls(blocks),
            input_tokens=sum(as_count(usage.get(name)) for name in _INPUT_COUNTS),
            output_tokens=as_count(usage.get("output_tokens")),
            extra={"thinking": thinking} if thinking else {},
        )

    def write_answer(self, answer: ModelAnswer, request: ModelRequest) -> Json:
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": self.model_name(request),
            "content": _write_blocks(answer.text, answer.calls),
            "stop_reason": "tool_use" if answer.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }

    def replace_arguments(self, body: Json, arguments: str, request: ModelRequest) -> Json:
        changed = deepcopy(body)
        calls = [block for block in objects_in(changed["content"]) if block.get("type") == "tool_use"]
        calls[0]["input"] = _tool_input(arguments)
        return changed

    def split_answer(self, body: Json, request: ModelRequest) -> Iterator[ModelEvent]:
        usage = as_object(body.get("usage"))
        empty: Json = {"stop_reason": None, "stop_sequence": None, "content": []}
        yield _event("message_start", message={**body, **empty, "usage": {**usage, "output_tokens": 0}})
        for index, block in enumerate(objects_in(body.get("content"))):
            yield from _split_block(index, block)
        yield _event(
            "message_delta",
            delta={"stop_reason": body.get("stop_reason"), "stop_sequence": body.get("stop_sequence")},
            usage={"output_tokens": usage.get("output_tokens") or 0},
        )
        yield _event("message_stop")

    def join_events(self, events: Sequence[ModelEvent]) -> Json:
        body: Json = {}
        blocks: dict[Any, Json] = {}
        for event in events:
            data = as_object(event.data)
            match data.get("type"):
                case "message_start":
                    body = dict(as_object(data.get("message")))
                case "content_block_start":
                    blocks[data.get("index")] = dict(as_object(data.get("content_block")))
                case "content_block_delta":
                    _add_delta(blocks.setdefault(data.get("index"), {}), as_object(data.get("delta")))
                case "message_delta":
                    counts = {name: count for name, count in as_object(data.get("usage")).items() if count is not None}
                    body.update(as_object(data.get("delta")))
                    body["usage"] = {**as_object(body.get("usage")), **counts}
        for block in blocks.values():
            arguments = block.pop("partial_json", None)
            if arguments:
                block["input"] = _tool_input(arguments)
        return {**body, "content": list(blocks.values())}

    def ends_answer(self, event: ModelEvent) -> bool:
        return as_object(event.data).get("type") in ("message_delta", "message_stop")

    def is_complete(self, events: Sequence[ModelEvent]) -> bool:
        return bool(self.join_events(events).get("stop_reason"))

    def write_request(self, model: str, prompt: ModelPrompt, max_tokens: int) -> ModelRequest:
        system, *messages = prompt.messages
        body: Json = {
            "model": model,
            "max_tokens": max_tokens,
            "system": system.text,
            "messages": [_write_message(message) for message in messages],
        }
        if prompt.tools:
            body["tools"] = [
                {"name": name, "description": prompt.tool_descriptions[name], "input_schema": schema}
                for name, schema in prompt.tools.items()
            ]
        if prompt.answer_schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": prompt.answer_schema}}
        return self._own_request(self.completion_endpoint, body)

    def _own_request(self, endpoint: str, body: Json, method: str = "POST") -> ModelRequest:
        return replace(super()._own_request(endpoint, body, method), headers={"anthropic-version": "2023-06-01"})


def _added_tools(body: Json) -> Iterator[Json]:
    """Yield the tools that are defined in the course of the messages."""
    for message in objects_in(body.get("messages")):
        for block in objects_in(message.get("content")):
            definition = as_object(as_object(block.get("tool")).get("definition"))
            if block.get("type") == "tool_addition" and "name" in definition:
                yield definition


def _read_calls(blocks: Sequence[Json]) -> list[ModelToolCall]:
    calls = []
    for block in blocks:
        if block.get("type") == "tool_use":
            arguments = json.dumps(block.get("input"), ensure_ascii=False)
            calls.append(ModelToolCall(str(block.get("id")), str(block.get("name")), arguments))
    return calls


def _read_message(message: Json) -> list[ModelMessage]:
    """Return the tool results that a message carries, and then the message itself if it holds anything else."""
    blocks = objects_in(message.get("content"))
    results = [
        tool_result(block.get("tool_use_id"), block.get("content"))
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    text = text_of(message.get("content"))
    calls = _read_calls(blocks)
    if results and not text and not calls:
        return results
    return [*results, ModelMessage(str(message.get("role")), text, calls)]


def _write_message(message: ModelMessage) -> Json:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
        return {"role": "user", "content": [result]}
    thinking = message.extra.get("thinking", [])
    if thinking or message.calls:
        return {"role": message.role, "content": [*thinking, *_write_blocks(message.text, message.calls)]}
    return {"role": message.role, "content": message.text}


def _write_blocks(text: str, calls: Sequence[ModelToolCall]) -> list[Json]:
    blocks: list[Json] = []
    if text or not calls:
        blocks.append({"type": "text", "text": text})
    for call in calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": _tool_input(call.arguments)})
    return blocks


def _tool_input(arguments: str) -> Json:
    """Return a call's arguments as the object that this API demands. Broken ones become an object that fits no tool."""
    try:
        value = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict):
        return value
    return {"unparsed": arguments}


def _event(name: str, **data: Any) -> ModelEvent:
    return ModelEvent({"type": name, **data}, name)


def _split_block(index: int, block: Json) -> Iterator[ModelEvent]:
    start = dict(block)
    deltas: list[Json] = []
    if "input" in block:
        start["input"] = {}
        for piece in split_text(json.dumps(block["input"])):
            deltas.append({"type": "input_json_delta", "partial_json": piece})
    if block.get("type") == "text" and objects_in(block.get("citations")):
        start["citations"] = []
        for citation in block["citations"]:
            deltas.append({"type": "citations_delta", "citation": citation})
    for name in ("text", "thinking"):
        if name in block:
            start[name] = ""
            for piece in split_text(text_of(block[name])):
                deltas.append({"type": f"{name}_delta", name: piece})
    if "signature" in block:
        start["signature"] = ""
        deltas.append({"type": "signature_delta", "signature": block["signature"]})

    yield _event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _add_delta(block: Json, delta: Json) -> None:
    for name, piece in delta.items():
        if name != "type" and isinstance(piece, str):
            block[name] = (block.get(name) or "") + piece
    if "citation" in delta:
        block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
