"""The models that work for orch in a trial: one plays the user, and one judges.

Their requests pass through the gateway as the agent's do, so they are metered, recorded and replayed in the same way.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from orchestrator.contract.models import Role
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import NotItsFault
from orchestrator.plugin.models import ModelMessage, ModelPrompt

from .client import ModelClient, RequestFailed
from .exchange import Reply, RoutedRequest
from .gateway import Gateway

_END = "[END]"
_USER_PROMPT = f"""You play a person who is talking to an assistant. This is who you are and what you want:

{{brief}}

Write only your next message, briefly and in the first person. Give details when you are asked for them, and invent \
none. Never play the assistant. When you have what you came for, or clearly will not get it, write {_END}."""
_MAX_TOKENS = 2000


class NoAnswer(Exception):
    """The simulated user's or the judge's model gave no answer. The message says why."""


def ask_role(
    gateway: Gateway,
    lease: Lease,
    by: Literal["user", "judge"],
    system: str,
    messages: Sequence[Mapping[str, str]],
    schema: Mapping[str, Any] | None = None,
) -> str:
    """Return the text with which the role's model answers. Each message has a `role` and its `content`."""
    role = getattr(lease.contract.file.model, by) or _agents_model(gateway)
    if role is None:
        raise NoAnswer(f"no model is named for it. Add to orch.yaml:  model: {{{by}: MODEL}}")

    def send(request: RoutedRequest) -> Reply:
        reply = gateway.handle(request.provider, request, by)
        if gateway.problem:
            raise NoAnswer(gateway.problem)
        return reply

    def pause(seconds: float) -> None:
        with gateway.meter.waiting():  # otherwise it would count as the agent's time
            time.sleep(seconds)

    history = [ModelMessage(message["role"], message["content"]) for message in messages]
    prompt = ModelPrompt([ModelMessage("system", system), *history], answer_schema=schema)
    agents_request = gateway.last if gateway.last and gateway.last.provider == role.provider else None
    client = ModelClient(gateway.upstreams[role.provider], send, pause)
    try:
        return client.complete(role, prompt, _MAX_TOKENS, agents_request).text
    except RequestFailed as failure:
        raise NoAnswer(f"its provider answered {failure}") from None


def _agents_model(gateway: Gateway) -> Role | None:
    """Return the model that the agent last asked, if it has asked one."""
    request = gateway.last
    if request is None:
        return None
    return Role(name=request.protocol.model_name(request), provider=request.provider)


class User:
    """The simulated user, who says the scenario's own messages first, and then whatever the brief calls for."""

    def __init__(self, gateway: Gateway, lease: Lease, opening: Sequence[str], brief: str) -> None:
        self._gateway = gateway
        self._lease = lease
        self._opening = opening
        self._brief = brief
        self._leaving = False

    def __call__(self, said: Sequence[str], replies: Sequence[str]) -> str | None:
        """Return the user's next message, or None if the conversation is over."""
        if len(said) < len(self._opening):
            return self._opening[len(said)]
        if self._leaving or len(said) >= self._lease.limits.turns:
            return None

        text = self._ask_model(said, replies)
        self._leaving = _END in text
        words = text.replace(_END, "").strip()
        if words:
            return words  # "Yes, go ahead [END]" still needs an answer
        if not self._leaving:
            raise NotItsFault("the simulated user said nothing")
        if not said:
            raise NotItsFault("the simulated user said nothing before it left")
        return None

    def _ask_model(self, said: Sequence[str], replies: Sequence[str]) -> str:
        # The roles are swapped, because to this model the agent is the user.
        messages = [{"role": "user", "content": "Hello. How can I help?"}]
        for own_message, reply in zip(said, replies, strict=True):
            messages.append({"role": "assistant", "content": own_message})
            messages.append({"role": "user", "content": reply or "(no answer)"})
        try:
            return ask_role(self._gateway, self._lease, "user", _USER_PROMPT.format(brief=self._brief), messages)
        except NoAnswer as problem:
            raise NotItsFault(f"the simulated user could not speak: {problem}") from None
