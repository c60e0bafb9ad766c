"""The client for orch's own requests to a model: the simulated user's, the judge's and those of `orch draft`.

The provider's protocol writes each request and reads each answer, so the client works with any that is installed. It is
given the function that sends a request. In a trial that is the gateway, which meters, records and replays the request
as it does the agent's. For a draft it is the live provider.
"""

import re
import time
from collections.abc import Callable
from dataclasses import replace

from orchestrator.contract.models import Role
from orchestrator.plugin.models import ModelAnswer, ModelPrompt, ModelRequest
from orchestrator.values import jsonable

from .exchange import Json, Reply, RoutedRequest, estimate_tokens
from .providers import Upstream

_RETRY_PAUSES = (0.5, 2.0)  # in seconds, before the second and the third try
_LONGEST_PAUSE = 60.0
_PASSING_STATUSES = (408, 409, 429)  # besides every one from 500 up
_THINKING = re.compile(r"<think>.*?</think>", re.DOTALL)


class RequestFailed(Exception):
    """A request got an error, and either trying again did not help or it cannot."""

    def __init__(self, request: RoutedRequest, reply: Reply) -> None:
        super().__init__(request.describe_error(reply))
        self.reply = reply
        self.message = request.error_message(reply)
        self.is_about_request = not request.is_provider_failure(reply)


class ModelClient:
    def __init__(
        self, upstream: Upstream, send: Callable[[RoutedRequest], Reply], pause: Callable[[float], None] = time.sleep
    ) -> None:
        """`pause` waits for that many seconds between two tries."""
        self._upstream = upstream
        self._send = send
        self._pause = pause

    def complete(
        self, role: Role, prompt: ModelPrompt, max_tokens: int, agents_request: ModelRequest | None = None
    ) -> ModelAnswer:
        """Return the answer of the role's model, or raise `RequestFailed`.

        The text has none of the reasoning that some models put in it. Tokens are estimated if the server gives no
        count, so that no budget is escaped. `agents_request` is the agent's latest to this provider, if it made one.
        """
        protocol = self._upstream.protocol
        request = protocol.write_request(role.name, prompt, max_tokens)
        if agents_request:
            request = protocol.address_like(request, agents_request)
        request = protocol.without_stream(replace(request, body={**request.body, **jsonable(role.options)}))
        try:
            body = self._fetch(request)
        except RequestFailed as failure:
            if not (prompt.answer_schema and failure.is_about_request):
                raise
            # Many models have no structured output, and only their refusal says so.
            return self.complete(role, replace(prompt, answer_schema=None), max_tokens, agents_request)
        answer = protocol.read_answer(body)
        return replace(
            answer,
            text=_THINKING.sub("", answer.text).strip(),
            input_tokens=answer.input_tokens or estimate_tokens(request.body),
            output_tokens=answer.output_tokens or estimate_tokens(body),
        )

    def list_models(self) -> list[str]:
        """Return the names of the server's models, or raise `RequestFailed`."""
        return self._upstream.protocol.list_models(self._fetch)

    def _fetch(self, unrouted: ModelRequest) -> Json:
        request = self._upstream.route(unrouted)
        reply = self._try(request)
        for usual_pause in _RETRY_PAUSES:
            if reply.status < 500 and reply.status not in _PASSING_STATUSES:
                break
            self._pause(_requested_pause(reply) or usual_pause)
            reply = self._try(request)
        if reply.status != 200:
            raise RequestFailed(request, reply)
        body: Json = jsonable(reply.body)  # half of a surrogate pair could not be written to a file
        return body

    def _try(self, request: RoutedRequest) -> Reply:
        reply = self._send(request)
        if reply.stream:
            reply.stream.close()
            return replace(request.error(502, "the answer is a stream, which was not asked for"), failure="malformed")
        return reply


def _requested_pause(reply: Reply) -> float | None:
    """Return the seconds that the provider asks to be left alone for, if it names a reasonable number."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(reply.headers[header]) * unit
        except (KeyError, ValueError):
            continue
        if 0 < seconds <= _LONGEST_PAUSE:
            return seconds
    return None
