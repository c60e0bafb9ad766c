"""Anthropic's Messages."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.values import parsed

from .base import Answer, Dialect, Event, Json, Prompt, ToolCall, mapping, mappings, pieces, text_of


def _input(arguments: str) -> Json:
    """Here arguments are always an object, so ones that are no JSON come as an object that fits no tool."""
    value = parsed(arguments or "{}")
    return value if isinstance(value, dict) else {"unparsed": arguments}


class Messages(Dialect):
    path = "/messages"

    def prompt(self, request: Json) -> Prompt:
        prompt = Prompt(
            {str(one.get("name")): mapping(one.get("input_schema")) for one in mappings(request.get("tools"))},
            [("system", text_of(request["system"]))] if request.get("system") else [],
            must_call=mapping(request.get("tool_choice")).get("type") in ("any", "tool"),
            wants_json=bool(request.get("output_format") or mapping(request.get("output_config")).get("format")),
        )
        for message in mappings(request.get("messages")):
            blocks, text = mappings(message.get("content")), text_of(message.get("content"))
            prompt.asked += [str(block.get("id")) for block in blocks if block.get("type") == "tool_use"]
            results = [block for block in blocks if block.get("type") == "tool_result"]
            for block in results:
                prompt.add_result(block.get("tool_use_id"), block.get("content"))
            prompt.said += [(str(message.get("role")), text)] if text or not results else []
        return prompt

    def answer(self, body: Json) -> Answer:
        blocks, usage = mappings(body.get("content")), mapping(body.get("usage"))
        return Answer(
            str(body.get("id")),
            text_of(blocks),
            [
                ToolCall(
                    str(block.get("id")), str(block.get("name")), json.dumps(block.get("input"), ensure_ascii=False)
                )
                for block in blocks
                if block.get("type") == "tool_use"
            ],
            sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_")),
            usage.get("output_tokens") or 0,
        )

    def body(self, answer: Answer, request: Json) -> Json:
        blocks: list[Json] = [{"type": "text", "text": answer.text}] if answer.text or not answer.calls else []
        blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": _input(c.arguments)} for c in answer.calls]
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model") or "",
            "content": blocks,
            "stop_reason": "tool_use" if answer.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }

    def events(self, body: Json, request: Json) -> Iterator[Event]:
        return ((name, {"type": name, **data}) for name, data in self._steps(body))

    def _steps(self, body: Json) -> Iterator[tuple[str, Json]]:
        usage, ending = mapping(body.get("usage")), {key: body.get(key) for key in ("stop_reason", "stop_sequence")}
        begun = {**body, **dict.fromkeys(ending), "content": [], "usage": {**usage, "output_tokens": 0}}
        yield "message_start", {"message": begun}
        for index, block in enumerate(mappings(body.get("content"))):
            empty: Json = {}
            deltas: list[Json] = []
            if "input" in block:
                empty["input"] = {}
                deltas = [
                    {"type": "input_json_delta", "partial_json": one} for one in pieces(json.dumps(block["input"]))
                ]
            for key in (key for key in ("text", "thinking", "signature") if key in block):
                empty[key], parts = "", [block[key]] if key == "signature" else pieces(text_of(block[key]))
                deltas += [{"type": f"{key}_delta", key: part} for part in parts]
            yield "content_block_start", {"index": index, "content_block": {**block, **empty}}
            yield from (("content_block_delta", {"index": index, "delta": delta}) for delta in deltas)
            yield "content_block_stop", {"index": index}
        yield "message_delta", {"delta": ending, "usage": {"output_tokens": usage.get("output_tokens") or 0}}
        yield "message_stop", {}

    def is_last(self, event: Event) -> bool:
        return mapping(event[1]).get("type") in ("message_delta", "message_stop")

    def assemble(self, events: Sequence[Event]) -> Json | None:
        return body if (body := self.so_far(events)).get("stop_reason") else None

    def so_far(self, events: Sequence[Event]) -> Json:
        body: Json = {}
        blocks: dict[Any, Json] = {}
        for data in (mapping(data) for _, data in events):
            delta = mapping(data.get("delta"))
            if data.get("type") == "message_start":
                body = dict(mapping(data.get("message")))
            elif data.get("type") == "content_block_start":
                blocks[data.get("index")] = dict(mapping(data.get("content_block")))
            elif data.get("type") == "content_block_delta":
                block = blocks.setdefault(data.get("index"), {})
                block |= {k: (block.get(k) or "") + v for k, v in delta.items() if k != "type" and isinstance(v, str)}
                if "citation" in delta:
                    block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            elif data.get("type") == "message_delta":
                counted = {key: value for key, value in mapping(data.get("usage")).items() if value is not None}
                body |= {**delta, "usage": {**mapping(body.get("usage")), **counted}}
        for block in blocks.values():
            if arguments := block.pop("partial_json", None):
                block["input"] = _input(arguments)
        return {**body, "content": list(blocks.values())}
