"""OpenAI's Chat Completions API, which most other providers and local servers also speak."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import quote, unquote

from orchestrator.plugin import ModelAnswer, ModelEvent, ModelMessage, ModelPrompt, ModelRequest, ModelToolCall

from .common import Json, OpenAIProtocol, as_count, as_object, objects_in, split_text, text_of, tool_result

_DONE = "[DONE]"
# Some servers repeat these fields in every chunk of a stream. Any other text in a chunk is a piece to append.
_REPEATED_FIELDS = ("role", "id", "type", "name", "format")
# Some compatible servers refuse a history that lacks these parts of their earlier answers.
_MESSAGE_EXTRAS = ("reasoning_content", "reasoning_details")
_CALL_EXTRAS = ("extra_content",)
# The SDKs of Azure and Groq take a bare host, and add a path that starts with /openai.
_OWN_PREFIX = re.compile(r"(?P<root>.*?/openai)(?P<version>/v\d+)?(?:/deployments/(?P<deployment>[^/]+))?/")
_AZURE_VERSION = "api-version=2024-10-21"  # the first stable one with structured output


class OpenAIChat(OpenAIProtocol):
    id = "openai"
    url_variables: ClassVar[Sequence[str]] = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
    default_url: ClassVar[str | None] = "https://api.openai.com/v1"
    key_variable: ClassVar[str | None] = "OPENAI_API_KEY"
    completion_endpoint = "/chat/completions"

    def model_name(self, request: ModelRequest) -> str:
        prefix = _OWN_PREFIX.match(request.endpoint)
        if prefix and prefix["deployment"]:  # Azure then ignores the body's `model`
            return unquote(prefix["deployment"])
        return super().model_name(request)

    def read_prompt(self, request: ModelRequest) -> ModelPrompt:
        body = request.body
        functions = [as_object(tool.get("function")) for tool in objects_in(body.get("tools"))]
        functions += objects_in(body.get("functions"))
        tools = {}
        for function in functions:
            if "name" in function:
                tools[str(function["name"])] = as_object(function.get("parameters"))
        tool_choice = body.get("tool_choice")
        return ModelPrompt(
            [_read_message(message) for message in objects_in(body.get("messages"))],
            tools,
            must_call=tool_choice == "required" or "function" in as_object(tool_choice),
            wants_json="json" in str(as_object(body.get("response_format")).get("type")),
        )

    def is_answer(self, body: Json) -> bool:
        return isinstance(body.get("choices"), list) and bool(body["choices"])

    def read_answer(self, body: Json) -> ModelAnswer:
        choices = objects_in(body.get("choices"))
        message = as_object(choices[0].get("message")) if choices else {}
        calls = _read_calls(message)
        function_call = as_object(message.get("function_call"))  # the older form, which has no id
        if function_call:
            calls.append(ModelToolCall("", str(function_call.get("name")), text_of(function_call.get("arguments"))))
        usage = as_object(body.get("usage"))
        return ModelAnswer(
            id=str(body.get("id")),
            text=text_of(message.get("content") or message.get("refusal")),
            calls=calls,
            input_tokens=as_count(usage.get("prompt_tokens")),
            output_tokens=as_count(usage.get("completion_tokens")),
            extra=_pick(message, _MESSAGE_EXTRAS),
        )

    def write_answer(self, answer: ModelAnswer, request: ModelRequest) -> Json:
        message = _write_message(ModelMessage("assistant", answer.text, answer.calls))
        if not answer.calls:
            finish_reason = "stop"
        elif request.body.get("functions"):
            finish_reason = "function_call"
            message["function_call"] = message.pop("tool_calls")[0]["function"]
        else:
            finish_reason = "tool_calls"
        return {
            "id": f"chatcmpl-{answer.id}",
            "object": "chat.completion",
            "created": 1,
            "model": self.model_name(request),
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}],
            "usage": {
                "prompt_tokens": answer.input_tokens,
                "completion_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    def replace_arguments(self, body: Json, arguments: str, request: ModelRequest) -> Json:
        changed = deepcopy(body)
        message = objects_in(changed["choices"])[0]["message"]
        calls = objects_in(message.get("tool_calls"))
        if calls:
            calls[0]["function"] = {**as_object(calls[0].get("function")), "arguments": arguments}
        else:
            message["function_call"]["arguments"] = arguments
        return changed

    def split_answer(self, body: Json, request: ModelRequest) -> Iterator[ModelEvent]:
        head = {name: value for name, value in body.items() if name not in ("choices", "usage")}
        head["object"] = "chat.completion.chunk"
        for index, choice in enumerate(objects_in(body.get("choices"))):
            for delta in _split_message(as_object(choice.get("message"))):
                yield ModelEvent({**head, "choices": [{"index": index, "delta": delta, "finish_reason": None}]})
            finish_reason = choice.get("finish_reason") or "stop"
            yield ModelEvent({**head, "choices": [{"index": index, "delta": {}, "finish_reason": finish_reason}]})
        if as_object(request.body.get("stream_options")).get("include_usage"):
            yield ModelEvent({**head, "choices": [], "usage": body.get("usage")})
        yield ModelEvent(_DONE)

    def join_events(self, events: Sequence[ModelEvent]) -> Json:
        body: Json = {}
        choices: dict[Any, Json] = {}
        for event in events:
            chunk = as_object(event.data)
            body.update({name: value for name, value in chunk.items() if value is not None and name != "obfuscation"})
            for piece in objects_in(chunk.get("choices")):
                index = piece.get("index")
                choice = choices.setdefault(index, {"index": index, "message": {}})
                _add_delta(choice["message"], as_object(piece.get("delta")))
                choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")
        for choice in choices.values():
            for call in objects_in(choice["message"].get("tool_calls")):
                call.pop("index", None)
        return {**body, "object": "chat.completion", "choices": list(choices.values())}

    def ends_answer(self, event: ModelEvent) -> bool:
        choices = objects_in(as_object(event.data).get("choices"))
        return event.data == _DONE or any(choice.get("finish_reason") for choice in choices)

    def is_complete(self, events: Sequence[ModelEvent]) -> bool:
        body = self.join_events(events)
        return super().is_complete(events) and self.is_answer(body) and not body.get("error")

    def write_request(self, model: str, prompt: ModelPrompt, max_tokens: int) -> ModelRequest:
        body: Json = {"model": model, "messages": [_write_message(message) for message in prompt.messages]}
        for name, schema in prompt.tools.items():
            function = {"name": name, "description": prompt.tool_descriptions[name], "parameters": schema}
            body.setdefault("tools", []).append({"type": "function", "function": function})
        if prompt.answer_schema:
            schema = {"name": "answer", "strict": True, "schema": prompt.answer_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return self._own_request(self.completion_endpoint, body)

    def address_like(self, request: ModelRequest, agents_request: ModelRequest) -> ModelRequest:
        prefix = _OWN_PREFIX.match(agents_request.endpoint)
        if not prefix:
            return request
        query = agents_request.path.partition("?")[2]
        if prefix["version"]:
            path = prefix["root"] + prefix["version"] + self.completion_endpoint
        elif "api-version=" in query:
            path = prefix["root"] + _deployment(request.body) + self.completion_endpoint
        else:
            return request
        if query:
            path += f"?{query}"
        keys = {name: value for name, value in agents_request.headers.items() if name in self.key_headers}
        return replace(request, path=path, headers={**request.headers, **keys})


class AzureOpenAI(OpenAIChat):
    """Chat Completions at Azure, where a model is a deployment that the path names.

    It brings no provider of its own, because agents choose Azure when they find its variables set.
    """

    id = "azure_openai"
    url_variables = ()
    default_url = None
    key_variable = None
    base_path = ""
    key_headers = {"api-key": "", "authorization": "Bearer "}

    def _own_request(self, endpoint: str, body: Json, method: str = "POST") -> ModelRequest:
        return ModelRequest(f"/openai{_deployment(body)}{endpoint}?{_AZURE_VERSION}", body, method)


def _deployment(body: Json) -> str:
    if "model" not in body:
        return ""
    return f"/deployments/{quote(body['model'], safe='')}"


def _pick(fields: Mapping[str, Any], names: Sequence[str]) -> Json:
    return {name: fields[name] for name in names if fields.get(name)}


def _read_calls(message: Json) -> list[ModelToolCall]:
    calls = []
    for call in objects_in(message.get("tool_calls")):
        function = as_object(call.get("function"))
        arguments = text_of(function.get("arguments"))
        calls.append(
            ModelToolCall(str(call.get("id")), str(function.get("name")), arguments, _pick(call, _CALL_EXTRAS))
        )
    return calls


def _read_message(message: Json) -> ModelMessage:
    if message.get("role") in ("tool", "function"):
        return tool_result(message.get("tool_call_id"), message.get("content"))
    return ModelMessage(str(message.get("role")), text_of(message.get("content")), _read_calls(message))


def _write_message(message: ModelMessage) -> Json:
    written: Json = {"role": message.role, "content": message.text, **_pick(message.extra, _MESSAGE_EXTRAS)}
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
    if message.calls:
        written["content"] = message.text or None
        written["tool_calls"] = [_write_call(call) for call in message.calls]
    return written


def _write_call(call: ModelToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **_pick(call.extra, _CALL_EXTRAS)}


def _split_message(message: Json) -> Iterator[Json]:
    """Yield the deltas that add up to a message."""
    first = {name: value for name, value in message.items() if name not in ("content", "tool_calls")}
    first["content"] = None if message.get("content") is None else ""
    yield {"role": "assistant", **first}
    for piece in split_text(text_of(message.get("content"))):
        yield {"content": piece}
    for index, call in enumerate(objects_in(message.get("tool_calls"))):
        function = as_object(call.get("function"))
        yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
        for piece in split_text(text_of(function.get("arguments"))):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _add_delta(whole: Json, delta: Json) -> None:
    """Add one chunk's delta to the message, or to the part of it, that has been joined so far."""
    for name, value in delta.items():
        so_far = whole.get(name)
        if isinstance(value, dict):
            whole[name] = as_object(so_far)
            _add_delta(whole[name], value)
        elif _is_indexed_list(value):
            whole[name] = objects_in(so_far)
            for item in value:
                _add_delta(_item_with_index(whole[name], item["index"]), item)
        elif isinstance(value, str | list) and type(so_far) is type(value) and name not in _REPEATED_FIELDS:
            whole[name] = whole[name] + value
        elif value or so_far is None:
            whole[name] = value


def _is_indexed_list(value: Any) -> bool:
    """Return True for a list such as `tool_calls`, whose items say by their `index` which item they continue."""
    return isinstance(value, list) and bool(value) and all("index" in as_object(item) for item in value)


def _item_with_index(items: list[Json], index: Any) -> Json:
    """Return the item that has this index. A new one is appended if there is none."""
    for item in items:
        if item.get("index") == index:
            return item
    items.append({})
    return items[-1]
