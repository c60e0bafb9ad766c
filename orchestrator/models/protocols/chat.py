"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Sequence
from typing import Any

from .base import Answer, Dialect, Event, Json, Prompt, ToolCall, mapping, mappings, pieces, text_of

_NAMES = ("role", "id", "type", "name", "format")
"""Some servers repeat these in every chunk, where other text is a piece to add."""


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            whole[key] = mapping(whole.get(key))
            _merge(whole[key], value)
        elif isinstance(value, list) and value and all("index" in mapping(one) for one in value):
            items = whole[key] = whole.get(key) or []
            for item in value:
                same = next((one for one in items if one.get("index") == item["index"]), None)
                if same is None:
                    items.append(same := {})
                _merge(same, item)
        elif isinstance(value, str | list) and key not in _NAMES and type(whole.get(key)) is type(value):
            whole[key] = whole[key] + value
        elif value or key not in whole or whole[key] is None:
            whole[key] = value


class ChatCompletions(Dialect):
    path = "/chat/completions"

    def prompt(self, request: Json) -> Prompt:
        functions = [mapping(tool.get("function")) for tool in mappings(request.get("tools"))]
        functions += mappings(request.get("functions"))
        choice = request.get("tool_choice")
        prompt = Prompt(
            {str(one["name"]): mapping(one.get("parameters")) for one in functions if "name" in one},
            must_call=choice == "required" or "function" in mapping(choice),
            wants_json="json" in str(mapping(request.get("response_format")).get("type")),
        )
        for message in mappings(request.get("messages")):
            prompt.asked += [str(call.get("id")) for call in mappings(message.get("tool_calls"))]
            if message.get("role") in ("tool", "function"):
                prompt.add_result(message.get("tool_call_id"), message.get("content"))
            else:
                prompt.said.append((str(message.get("role")), text_of(message.get("content"))))
        return prompt

    def answer(self, body: Json) -> Answer:
        message, usage = (
            mapping(next(iter(mappings(body.get("choices"))), {}).get("message")),
            mapping(body.get("usage")),
        )
        made = [(call.get("id"), mapping(call.get("function"))) for call in mappings(message.get("tool_calls"))]
        made += [("", message["function_call"])] if mapping(message.get("function_call")) else []
        return Answer(
            str(body.get("id")),
            text_of(message.get("content") or message.get("refusal")),
            [ToolCall(str(key), str(one.get("name")), text_of(one.get("arguments"))) for key, one in made],
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
        )

    def body(self, answer: Answer, request: Json) -> Json:
        message: Json = {"role": "assistant", "content": answer.text or (None if answer.calls else "")}
        functions = [{"name": call.name, "arguments": call.arguments} for call in answer.calls]
        finish = "stop"
        if functions and request.get("functions"):
            message[finish := "function_call"] = functions[0]
        elif functions:
            made = zip(answer.calls, functions, strict=True)
            message[finish := "tool_calls"] = [{"id": c.id, "type": "function", "function": f} for c, f in made]
        return {
            "id": f"chatcmpl-{answer.id}",
            "object": "chat.completion",
            "created": 1,
            "model": request.get("model") or "",
            "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
            "usage": {
                "prompt_tokens": answer.input_tokens,
                "completion_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    def events(self, body: Json, request: Json) -> Iterator[Event]:
        head = {key: value for key, value in body.items() if key not in ("choices", "usage")}
        head["object"] = "chat.completion.chunk"
        for index, choice in enumerate(mappings(body.get("choices"))):
            deltas = [(delta, None) for delta in self._deltas(mapping(choice.get("message")))]
            for delta, finish in (*deltas, ({}, choice.get("finish_reason") or "stop")):
                yield "", {**head, "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}
        if mapping(request.get("stream_options")).get("include_usage"):
            yield "", {**head, "choices": [], "usage": body.get("usage")}
        yield "", "[DONE]"

    @staticmethod
    def _deltas(message: Json) -> Iterator[Json]:
        rest = {key: value for key, value in message.items() if key not in ("content", "tool_calls")}
        yield {"role": "assistant", **rest, "content": None if message.get("content") is None else ""}
        yield from ({"content": piece} for piece in pieces(text_of(message.get("content"))))
        for index, call in enumerate(mappings(message.get("tool_calls"))):
            function = mapping(call.get("function"))
            yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
            for piece in pieces(text_of(function.get("arguments"))):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def is_last(self, event: Event) -> bool:
        return event[1] == "[DONE]" or any(
            one.get("finish_reason") for one in mappings(mapping(event[1]).get("choices"))
        )

    def assemble(self, events: Sequence[Event]) -> Json | None:
        body = self.so_far(events)
        return body if body["choices"] and any(map(self.is_last, events)) and not body.get("error") else None

    def so_far(self, events: Sequence[Event]) -> Json:
        body: Json = {}
        choices: dict[Any, Json] = {}
        for chunk in (mapping(data) for _, data in events):
            body |= {key: value for key, value in chunk.items() if value is not None and key != "obfuscation"}
            for choice in mappings(chunk.get("choices")):
                whole = choices.setdefault(choice.get("index"), {"index": choice.get("index"), "message": {}})
                _merge(whole["message"], mapping(choice.get("delta")))
                whole["finish_reason"] = choice.get("finish_reason") or whole.get("finish_reason")
        for call in (call for one in choices.values() for call in mappings(one["message"].get("tool_calls"))):
            call.pop("index", None)
        return {**body, "object": "chat.completion", "choices": list(choices.values())}
