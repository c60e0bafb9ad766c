"""OpenAI's Responses."""

from collections.abc import Iterator, Sequence
from typing import Any

from .base import Answer, Dialect, Event, Json, Prompt, ToolCall, mapping, mappings, pieces, text_of

_ENDS = ("response.completed", "response.incomplete")
_EMPTY: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


class Responses(Dialect):
    path = "/responses"

    def prompt(self, request: Json) -> Prompt:
        choice, given = request.get("tool_choice"), request.get("input")
        prompt = Prompt(
            {
                str(one["name"]): mapping(one.get("parameters"))
                for one in mappings(request.get("tools"))
                if "name" in one
            },
            [("system", text_of(request["instructions"]))] if request.get("instructions") else [],
            must_call=choice == "required" or "name" in mapping(choice),
            wants_json="json" in str(mapping(mapping(request.get("text")).get("format")).get("type")),
            continues=bool(request.get("previous_response_id") or request.get("conversation")),
        )
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else mappings(given):
            if item.get("type") == "function_call_output":
                prompt.add_result(item.get("call_id"), item.get("output"))
            elif item.get("type") == "function_call":
                prompt.asked.append(str(item.get("call_id")))
                prompt.said.append(("assistant", ""))
            elif item.get("type") == "item_reference":
                prompt.continues = True
            elif "role" in item:
                prompt.said.append((str(item["role"]), text_of(item.get("content"))))
        return prompt

    def answer(self, body: Json) -> Answer:
        items, usage = mappings(body.get("output")), mapping(body.get("usage"))
        return Answer(
            str(body.get("id")),
            "".join(text_of(item.get("content")) for item in items if item.get("type") == "message"),
            [
                ToolCall(str(item.get("call_id")), str(item.get("name")), text_of(item.get("arguments")))
                for item in items
                if item.get("type") == "function_call"
            ],
            usage.get("input_tokens") or 0,
            usage.get("output_tokens") or 0,
        )

    def body(self, answer: Answer, request: Json) -> Json:
        words = [{"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}]
        output: list[Json] = [{"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": words}]
        output = output if answer.text or not answer.calls else []
        output += [
            {
                "type": "function_call",
                "id": f"fc_{one.id}",
                "call_id": one.id,
                "name": one.name,
                "arguments": one.arguments,
            }
            for one in answer.calls
        ]
        return {
            "id": f"resp_{answer.id}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": request.get("model") or "",
            "output": [{**item, "status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "error": None,
            "incomplete_details": None,
            "usage": {
                "input_tokens": answer.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    def events(self, body: Json, request: Json) -> Iterator[Event]:
        for number, (name, data) in enumerate(self._steps(body)):
            yield f"response.{name}", {"type": f"response.{name}", "sequence_number": number, **data}

    def _steps(self, body: Json) -> Iterator[tuple[str, Json]]:
        begun: Json = {"response": {**body, "status": "in_progress", "output": [], "usage": None}}
        yield from (("created", begun), ("in_progress", begun))
        for index, item in enumerate(mappings(body.get("output"))):
            at = {"output_index": index, "item_id": item.get("id")}
            empty = _EMPTY.get(str(item.get("type")))
            added = {**item, **empty, "status": "in_progress"} if empty else item
            yield "output_item.added", {"output_index": index, "item": added}
            if item.get("type") == "function_call":
                arguments = text_of(item.get("arguments"))
                yield from (("function_call_arguments.delta", {**at, "delta": one}) for one in pieces(arguments))
                yield "function_call_arguments.done", {**at, "name": item.get("name"), "arguments": arguments}
            for number, part in enumerate(mappings(item.get("content")) if item.get("type") == "message" else ()):
                yield from self._part(part, {**at, "content_index": number})
            yield "output_item.done", {"output_index": index, "item": item}
        yield "incomplete" if body.get("status") == "incomplete" else "completed", {"response": body}

    @staticmethod
    def _part(part: Json, at: Json) -> Iterator[tuple[str, Json]]:
        name, key = ("refusal", "refusal") if part.get("type") == "refusal" else ("output_text", "text")
        yield "content_part.added", {**at, "part": {**part, key: ""}}
        yield from ((f"{name}.delta", {**at, "delta": one, "logprobs": []}) for one in pieces(text_of(part.get(key))))
        yield f"{name}.done", {**at, key: part.get(key), "logprobs": []}
        yield "content_part.done", {**at, "part": part}

    def is_last(self, event: Event) -> bool:
        return mapping(event[1]).get("type") in _ENDS

    def assemble(self, events: Sequence[Event]) -> Json | None:
        return next((mapping(event[1].get("response")) for event in events if self.is_last(event)), None)

    def so_far(self, events: Sequence[Event]) -> Json:
        body: Json = {}
        items: dict[Any, Json] = {}
        for data in (mapping(data) for _, data in events):
            body, index = mapping(data.get("response")) or body, data.get("output_index")
            if "item" in data:
                items[index] = dict(mapping(data["item"]))
            elif (item := items.get(index)) and data.get("type") == "response.output_text.delta":
                text = text_of(item.get("content")) + text_of(data.get("delta"))
                item["content"] = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
            elif item and data.get("type") == "response.function_call_arguments.delta":
                item["arguments"] = text_of(item.get("arguments")) + text_of(data.get("delta"))
        return {**body, "output": list(items.values())}
