"""One turn of the drafting model: the saved history goes in, and the model's next message comes out."""

import json
import re
from collections.abc import Sequence
from typing import Any

from orchestrator.contract.models import Role
from orchestrator.plugin.models import ModelAnswer, ModelMessage, ModelPrompt, ModelToolCall

from .actions import Action, readable
from .endpoint import Endpoint, ProviderFailed
from .saved import ActionRequest, Message

_USUAL_ROOM = 400_000  # characters of history, until the provider says that it takes fewer
# Servers of one protocol share no code for this error, so only their words can tell it.
_TOO_LONG = re.compile(r"(?i)context|too (long|large|many tokens)|maximum.{0,40}(length|tokens)")


class Model:
    def __init__(self, endpoint: Endpoint, role: Role) -> None:
        self.endpoint = endpoint
        self.role = role
        self.turns = 0
        self.input_tokens = 0
        self.output_tokens = 0
        self._room = _USUAL_ROOM

    def turn(self, system: str, history: Sequence[Message], actions: Sequence[Action[Any]]) -> Message:
        """Return the model's next message. The history is halved for as long as the provider finds it too long."""
        while True:
            messages = _fit_history(history, self._room)
            try:
                answer = self.endpoint.complete(self.role, _prompt(system, messages, actions))
                break
            except ProviderFailed as failure:
                self._room = _size(messages) // 2
                can_shorten = len(_fit_history(history, self._room)) < len(messages)
                if not (_is_too_long(failure) and can_shorten):
                    self._room = _USUAL_ROOM
                    raise
        self.turns += 1
        self.input_tokens += answer.input_tokens
        self.output_tokens += answer.output_tokens
        return _to_saved_message(answer, history)


def _is_too_long(failure: ProviderFailed) -> bool:
    return failure.status == 413 or (failure.status == 400 and bool(_TOO_LONG.search(failure.body)))


def _size(messages: Sequence[Message]) -> int:
    size = 0
    for message in messages:
        size += len(message.text) + sum(len(request.arguments) for request in message.requests)
    return size


def _fit_history(history: Sequence[Message], room: int) -> list[Message]:
    """Leave out the oldest turns, each with its results, until the history fits.

    The task, the user's words and the last turn always stay.
    """
    kept = list(history)
    turn_starts = [index for index, message in enumerate(history) if message.role == "model"]
    for start in turn_starts:
        if _size(kept) <= room:
            break
        users_words = [message for message in history[1:start] if message.role == "user"]
        kept = [history[0], *users_words, *history[start:]]
    return kept


def _prompt(system: str, messages: Sequence[Message], actions: Sequence[Action[Any]]) -> ModelPrompt:
    schemas = {}
    descriptions = {}
    for action in actions:
        descriptions[action.name], schemas[action.name] = action.described
    history = [_to_model_message(message) for message in messages]
    return ModelPrompt([ModelMessage("system", system), *history], schemas, descriptions)


def _to_model_message(message: Message) -> ModelMessage:
    if message.role == "result":
        return ModelMessage("tool", message.text, call_id=message.answers)
    if message.role != "model":
        return ModelMessage("user", message.text)
    calls = [
        ModelToolCall(request.id, request.name, json.dumps(readable(request.arguments)), request.extra)
        for request in message.requests
    ]
    text = message.text
    if not text and not calls:
        text = "…"  # providers refuse a history with an empty message
    return ModelMessage("assistant", text, calls, extra=message.extra)


def _to_saved_message(answer: ModelAnswer, history: Sequence[Message]) -> Message:
    """Return the answer as a message whose calls have ids and names that a provider will accept back."""
    taken_ids = {"None"}  # what a missing id reads as
    for message in history:
        taken_ids.update(request.id for request in message.requests)

    requests = []
    for call in answer.calls:
        call_id = call.id
        if call_id in taken_ids or not re.fullmatch(r"[\w.:-]+", call_id):
            call_id = f"call{len(taken_ids):05}"
        taken_ids.add(call_id)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
        requests.append(ActionRequest(id=call_id, name=name, arguments=call.arguments, extra=dict(call.extra)))
    return Message(role="model", text=answer.text, requests=requests, extra=dict(answer.extra))
