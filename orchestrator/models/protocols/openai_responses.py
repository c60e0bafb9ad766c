"""OpenAI's Responses API. It has no provider of its own, because agents reach it through the provider `openai`."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from orchestrator.plugin import ModelAnswer, ModelEvent, ModelMessage, ModelPrompt, ModelRequest, ModelToolCall

from . import conversations
from .common import Json, OpenAIProtocol, as_count, as_object, objects_in, split_text, text_of, tool_result


class OpenAIResponses(OpenAIProtocol):
    id = "openai_responses"
    completion_endpoint = "/responses"

    def is_auxiliary(self, request: ModelRequest) -> bool:
        return conversations.is_about_one(request) or super().is_auxiliary(request)

    def held_id(self, request: ModelRequest) -> str:
        return conversations.id_in_path(request)

    def write_held(self, request: ModelRequest, earlier: Sequence[tuple[ModelRequest, Json]]) -> Json | None:
        return conversations.write_answer(request, earlier)

    def read_prompt(self, request: ModelRequest) -> ModelPrompt:
        body = request.body
        messages = []
        if body.get("instructions"):
            messages.append(ModelMessage("system", text_of(body["instructions"])))
        if isinstance(body.get("input"), str):
            messages.append(ModelMessage("user", body["input"]))
        continues = bool(body.get("previous_response_id") or body.get("conversation"))
        for item in objects_in(body.get("input")):
            if item.get("type") == "function_call_output":
                messages.append(tool_result(item.get("call_id"), item.get("output")))
            elif item.get("type") == "function_call":
                messages.append(ModelMessage("assistant", calls=[_read_call(item)]))
            elif item.get("type") == "item_reference":
                continues = True
            elif "role" in item:
                messages.append(ModelMessage(str(item["role"]), text_of(item.get("content"))))

        tool_choice = body.get("tool_choice")
        text_format = as_object(as_object(body.get("text")).get("format"))
        return ModelPrompt(
            messages,
            {_full_name(function): as_object(function.get("parameters")) for function in _functions(body)},
            must_call=tool_choice == "required" or "name" in as_object(tool_choice),
            wants_json="json" in str(text_format.get("type")),
            continues=continues,
        )

    def is_answer(self, body: Json) -> bool:
        return isinstance(body.get("output"), list)

    def read_answer(self, body: Json) -> ModelAnswer:
        items = objects_in(body.get("output"))
        usage = as_object(body.get("usage"))
        return ModelAnswer(
            id=str(body.get("id")),
            text="".join(text_of(item.get("content")) for item in items if item.get("type") == "message"),
            calls=[_read_call(item) for item in items if item.get("type") == "function_call"],
            input_tokens=as_count(usage.get("input_tokens")),
            output_tokens=as_count(usage.get("output_tokens")),
        )

    def write_answer(self, answer: ModelAnswer, request: ModelRequest) -> Json:
        output: list[Json] = []
        if answer.text or not answer.calls:
            content = [_text_part(answer.text)]
            output.append({"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": content})
        functions = {_full_name(function): function for function in _functions(request.body)}
        for call in answer.calls:
            function = functions.get(call.name, {})
            names: Json = {field: function[field] for field in ("namespace", "name") if field in function}
            output.append({"id": f"fc_{call.id}", **_write_call(call), **names})
        return {
            "id": f"resp_{answer.id}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": self.model_name(request),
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

    def replace_arguments(self, body: Json, arguments: str, request: ModelRequest) -> Json:
        changed = deepcopy(body)
        calls = [item for item in objects_in(changed["output"]) if item.get("type") == "function_call"]
        calls[0]["arguments"] = arguments
        return changed

    def split_answer(self, body: Json, request: ModelRequest) -> Iterator[ModelEvent]:
        for number, (step, data) in enumerate(_split_response(body)):
            name = f"response.{step}"
            yield ModelEvent({"type": name, "sequence_number": number, **data}, name)

    def join_events(self, events: Sequence[ModelEvent]) -> Json:
        body: Json = {}
        items: dict[Any, Json] = {}
        for event in events:
            data = as_object(event.data)
            if self.ends_answer(event):
                return as_object(data.get("response"))  # the last event repeats the whole answer
            body = as_object(data.get("response")) or body
            index = data.get("output_index")
            if "item" in data:
                items[index] = dict(as_object(data["item"]))
            elif items.get(index):
                _add_delta(items[index], data)
        return {**body, "output": list(items.values())}

    def ends_answer(self, event: ModelEvent) -> bool:
        return as_object(event.data).get("type") in ("response.completed", "response.incomplete")

    def write_request(self, model: str, prompt: ModelPrompt, max_tokens: int) -> ModelRequest:
        items: list[Json] = []
        for message in prompt.messages:
            if message.role == "tool":
                items.append({"type": "function_call_output", "call_id": message.call_id, "output": message.text})
            elif message.text or not message.calls:
                items.append({"role": message.role, "content": message.text})
            items.extend(_write_call(call) for call in message.calls)
        body: Json = {"model": model, "input": items}
        for name, schema in prompt.tools.items():
            # Tools are strict by default here, which would make every optional argument a required one.
            tool = {"name": name, "description": prompt.tool_descriptions[name], "parameters": schema, "strict": False}
            body.setdefault("tools", []).append({"type": "function", **tool})
        if prompt.answer_schema:
            schema = {"name": "answer", "strict": True, "schema": prompt.answer_schema}
            body["text"] = {"format": {"type": "json_schema", **schema}}
        return self._own_request(self.completion_endpoint, body)


def _functions(body: Json) -> Iterator[Json]:
    """Yield the tools that a request offers. One that is in a namespace gets its name under `namespace`."""
    for tool in objects_in(body.get("tools")):
        if tool.get("type") == "namespace":
            for member in objects_in(tool.get("tools")):
                yield {**member, "namespace": tool.get("name")}
        elif "name" in tool:
            yield tool


def _full_name(tool_or_call: Json) -> str:
    if tool_or_call.get("namespace"):
        return f"{tool_or_call['namespace']}.{tool_or_call.get('name')}"
    return str(tool_or_call.get("name"))


def _read_call(item: Json) -> ModelToolCall:
    return ModelToolCall(str(item.get("call_id")), _full_name(item), text_of(item.get("arguments")))


def _write_call(call: ModelToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _add_delta(item: Json, data: Json) -> None:
    piece = text_of(data.get("delta"))
    if data.get("type") == "response.output_text.delta":
        item["content"] = [_text_part(text_of(item.get("content")) + piece)]
    elif data.get("type") == "response.function_call_arguments.delta":
        item["arguments"] = text_of(item.get("arguments")) + piece


def _split_response(body: Json) -> Iterator[tuple[str, Json]]:
    """Yield the name and the data of each event that streams a response."""
    started: Json = {**body, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(objects_in(body.get("output"))):
        yield from _split_item(index, item)
    if body.get("status") == "incomplete":
        yield "incomplete", {"response": body}
    else:
        yield "completed", {"response": body}


def _split_item(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    position = {"output_index": index, "item_id": item.get("id")}
    if item.get("type") == "function_call":
        arguments = text_of(item.get("arguments"))
        yield "output_item.added", {"output_index": index, "item": {**item, "arguments": "", "status": "in_progress"}}
        for piece in split_text(arguments):
            yield "function_call_arguments.delta", {**position, "delta": piece}
        yield "function_call_arguments.done", {**position, "name": item.get("name"), "arguments": arguments}
    elif item.get("type") == "message":
        yield "output_item.added", {"output_index": index, "item": {**item, "content": [], "status": "in_progress"}}
        for number, part in enumerate(objects_in(item.get("content"))):
            yield from _split_part(part, {**position, "content_index": number})
    elif item.get("type") == "reasoning":
        yield "output_item.added", {"output_index": index, "item": {**item, "summary": []}}
        for number, part in enumerate(objects_in(item.get("summary"))):
            yield from _split_summary(part, {**position, "summary_index": number})
    else:
        yield "output_item.added", {"output_index": index, "item": item}
    yield "output_item.done", {"output_index": index, "item": item}


def _split_summary(part: Json, position: Json) -> Iterator[tuple[str, Json]]:
    yield "reasoning_summary_part.added", {**position, "part": {**part, "text": ""}}
    for piece in split_text(text_of(part.get("text"))):
        yield "reasoning_summary_text.delta", {**position, "delta": piece}
    yield "reasoning_summary_text.done", {**position, "text": part.get("text")}
    yield "reasoning_summary_part.done", {**position, "part": part}


def _split_part(part: Json, position: Json) -> Iterator[tuple[str, Json]]:
    step = "output_text"
    field = "text"
    if part.get("type") == "refusal":
        step = field = "refusal"
    empty = {**part, field: ""}
    if part.get("annotations"):
        empty["annotations"] = []
    yield "content_part.added", {**position, "part": empty}
    for piece in split_text(text_of(part.get(field))):
        yield f"{step}.delta", {**position, "delta": piece, "logprobs": []}
    for number, annotation in enumerate(objects_in(part.get("annotations"))):
        yield "output_text.annotation.added", {**position, "annotation_index": number, "annotation": annotation}
    yield f"{step}.done", {**position, field: part.get(field), "logprobs": []}
    yield "content_part.done", {**position, "part": part}
