"""One turn of a model, in either protocol."""

import json
import re
from collections.abc import Sequence
from typing import Any

from orchestrator.contract.models import Role
from orchestrator.models.protocols import ChatCompletions, Json, Messages
from orchestrator.models.protocols.base import mapping, mappings
from orchestrator.values import jsonable

from .actions import Action, readable
from .endpoint import Endpoint, ProviderFailed
from .saved import Message, Request

_ROOM = 400_000  # characters of history, until the provider says that it takes fewer
_TOO_LONG = re.compile(r"(?i)context|too (long|large|many tokens)|maximum.{0,40}(length|tokens)")


def _size(messages: Sequence[Message]) -> int:
    return sum(len(one.text) + sum(len(request.arguments) for request in one.requests) for one in messages)


def _fitted(messages: Sequence[Message], room: int) -> list[Message]:
    """The oldest turns go first, each with its results. The task, the user's words and the last turn always stay."""
    starts = [index for index, one in enumerate(messages) if one.role == "model"]

    def since(start: int) -> list[Message]:
        return [one for index, one in enumerate(messages) if index >= start or index == 0 or one.role == "user"]

    for start in (0, *starts):
        if _size(kept := since(start)) <= room:
            break
    return kept


def _for_openai(message: Message) -> Json:
    if message.role == "result":
        return {"role": "tool", "tool_call_id": message.answers, "content": message.text}
    if message.role != "model":
        return {"role": "user", "content": message.text}
    calls = [
        {
            **one.extra,
            "id": one.id,
            "type": "function",
            "function": {"name": one.name, "arguments": json.dumps(readable(one.arguments))},
        }
        for one in message.requests
    ]
    own = {key: value for key, value in message.extra.items() if key != "thinking"}
    return {
        **own,
        "role": "assistant",
        "content": message.text or (None if calls else "…"),
        **({"tool_calls": calls} if calls else {}),
    }


def _for_anthropic(message: Message) -> Json:
    if message.role == "result":
        return {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": message.answers, "content": message.text}],
        }
    if message.role != "model":
        return {"role": "user", "content": [{"type": "text", "text": message.text}]}
    uses = [
        {"type": "tool_use", "id": one.id, "name": one.name, "input": readable(one.arguments)}
        for one in message.requests
    ]
    words = [{"type": "text", "text": message.text or "…"}] if message.text or not uses else []
    return {"role": "assistant", "content": [*message.extra.get("thinking", ()), *words, *uses]}


class Model:
    def __init__(self, endpoint: Endpoint, role: Role) -> None:
        self.endpoint, self.role = endpoint, role
        self.turns = self.input_tokens = self.output_tokens = 0
        self._is_openai = endpoint.upstream.api == "openai"
        self._dialect = ChatCompletions() if self._is_openai else Messages()
        self._room = _ROOM

    def _body(self, system: str, messages: Sequence[Message], actions: Sequence[Action[Any]]) -> Json:
        tools = [(action.name, *action.described) for action in actions]
        if self._is_openai:
            return {
                "messages": [{"role": "system", "content": system}, *map(_for_openai, messages)],
                "tools": [
                    {"type": "function", "function": {"name": n, "description": d, "parameters": s}}
                    for n, d, s in tools
                ],
            }
        return {
            "max_tokens": 8192,
            "system": system,
            "messages": list(map(_for_anthropic, messages)),
            "tools": [{"name": n, "description": d, "input_schema": s} for n, d, s in tools],
        }

    def turn(self, system: str, history: Sequence[Message], actions: Sequence[Action[Any]]) -> Message:
        while True:
            messages = _fitted(history, self._room)
            body = {**self._body(system, messages, actions), **jsonable(self.role.options), "model": self.role.name}
            body.pop("stream", None)
            try:
                return self._read(self.endpoint.request(self._dialect.path, body), body, history)
            except ProviderFailed as failure:
                self._room = _size(messages) // 2
                too_long = failure.status == 413 or (failure.status == 400 and _TOO_LONG.search(str(failure)))
                if not too_long or len(_fitted(history, self._room)) == len(messages):
                    self._room = _ROOM
                    raise

    def _read(self, body: Json, asked: Json, history: Sequence[Message]) -> Message:
        body = jsonable(body)
        if not (body.get("choices") if self._is_openai else "content" in body):
            raise ProviderFailed(f"{self.endpoint.host} did not answer as a model's API does. Check its base URL.")
        answer = self._dialect.answer(body)
        self.turns += 1
        # A server that reports no usage must not escape the cap.
        counted = [(answer.input_tokens, asked), (answer.output_tokens, body)]
        read, wrote = (
            told if isinstance(told, int) and told > 0 else len(json.dumps(part)) // 4 for told, part in counted
        )
        self.input_tokens, self.output_tokens = self.input_tokens + read, self.output_tokens + wrote

        raw = mapping(next(iter(mappings(body.get("choices"))), {}).get("message"))
        thinking = [one for one in mappings(body.get("content")) if "thinking" in str(one.get("type"))]
        extra = {key: raw[key] for key in ("reasoning_content", "reasoning_details") if raw.get(key)}
        message = Message(role="model", text=re.sub(r"(?s)^\s*<think>.*?</think>", "", answer.text).strip())
        message.extra = {"thinking": thinking} if thinking else extra
        taken = {"None", *(request.id for one in history for request in one.requests)}
        signed = {str(one.get("id")): one.get("extra_content") for one in mappings(raw.get("tool_calls"))}
        for call in answer.calls:
            fits = call.id not in taken and re.fullmatch(r"[\w.:-]+", call.id)
            taken.add(key := call.id if fits else f"call{len(taken):05}")
            name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
            signature = {"extra_content": signed[call.id]} if signed.get(call.id) else {}
            message.requests.append(Request(id=key, name=name, arguments=call.arguments, extra=signature))
        return message
