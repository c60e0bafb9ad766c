"""Models that work for orch: one plays the user, and one judges. Their requests pass the gateway as the agent's do."""

import re
import time
from collections.abc import Sequence
from typing import Literal

from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import NotItsFault

from .exchange import Ask
from .gateway import Gateway
from .protocols import ChatCompletions, Json, Messages

_END = "[END]"
_USER = f"""You play a person who is talking to an assistant. This is who you are and what you want:

{{brief}}

Write only your next message, briefly and in the first person. Give details when you are asked for them, and invent \
none. Never play the assistant. When you have what you came for, or clearly will not get it, write {_END}."""
_PAUSES = (0.5, 2.0, 0.0)


class NoAnswer(Exception):
    pass


def ask_role(
    gateway: Gateway, lease: Lease, by: Literal["user", "judge"], system: str, messages: Sequence[Json]
) -> str:
    role, last = getattr(lease.contract.file.model, by), gateway.last
    if not (role or last):
        raise NoAnswer(f"no model is named for it. Add to orch.yaml:  model: {{{by}: MODEL}}")
    provider, name = (role.provider, role.name) if role or not last else (last.provider, last.body.get("model"))
    if gateway.upstreams[provider].api == "anthropic":
        body = {"model": name, "max_tokens": 2000, "system": system, "messages": messages}
        ask = Ask(by, provider, f"/v1{Messages.path}", body, headers={"anthropic-version": "2023-06-01"})
    else:
        body = {"model": name, "messages": [{"role": "system", "content": system}, *messages]}
        ask = Ask(by, provider, f"/v1{ChatCompletions.path}", body)
    ask.body.update({key: value for key, value in (role.options if role else {}).items() if key != "stream"})
    for pause in _PAUSES:
        reply = gateway.handle(ask)
        if gateway.problem:
            raise NoAnswer(gateway.problem)
        if reply.status == 200 and ask.dialect:
            return re.sub(r"(?s)<think>.*?</think>", "", ask.dialect.answer(reply.body).text).strip()
        if reply.status < 500 and reply.status != 429:
            break
        with gateway.meter.waiting():  # or it would be the agent's time
            time.sleep(pause)
    raise NoAnswer(f"its provider answered {reply.complaint}")


class User:
    """Says the scenario's own messages first, and then whatever the brief calls for."""

    def __init__(self, gateway: Gateway, lease: Lease, opening: Sequence[str], brief: str) -> None:
        self._gateway, self._lease, self._opening, self._brief = gateway, lease, opening, brief
        self._leaving = False

    def __call__(self, said: Sequence[str], replies: Sequence[str]) -> str | None:
        if len(said) < len(self._opening):
            return self._opening[len(said)]
        if self._leaving or len(said) >= self._lease.limits.turns:
            return None
        # To this model, the agent is the user.
        messages = [{"role": "user", "content": "Hello. How can I help?"}]
        for own, reply in zip(said, replies, strict=True):
            messages += [{"role": "assistant", "content": own}, {"role": "user", "content": reply or "(no answer)"}]
        try:
            text = ask_role(self._gateway, self._lease, "user", _USER.format(brief=self._brief), messages)
        except NoAnswer as problem:
            raise NotItsFault(f"the simulated user could not speak: {problem}") from None
        # "Yes, go ahead [END]" still needs an answer.
        self._leaving, words = _END in text, text.replace(_END, "").strip()
        if not words and not (self._leaving and said):
            raise NotItsFault("the simulated user said nothing" + " before it left" * self._leaving)
        return words or None
