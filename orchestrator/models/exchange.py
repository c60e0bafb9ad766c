"""A request for a model and the reply to it, whether that comes from a script, a recording or the provider."""

import json
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

from orchestrator.formats.shortening import start_of
from orchestrator.plugin.models import ModelEvent, ModelPrompt, ModelProtocol, ModelRequest, ModelToolCall
from orchestrator.records.results import Speaker

Json = dict[str, Any]

_BAD_REQUEST_STATUSES = (400, 413, 422)
_LONGEST_ERROR = 500


class Unanswerable(Exception):
    """A request cannot be answered, through no fault of the agent's. The message gives the way out."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: Json = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Generator[bytes, None, None] | None = None
    """The blocks of server-sent events as they come, in place of a body."""
    failure: Literal["unreachable", "malformed"] | None = None
    """Set on an error that orch made because the provider gave no answer, or one that cannot be used."""
    events: Sequence[ModelEvent] = ()
    """The events in which the provider streamed the body, if it did so to the end."""

    @classmethod
    def unrouted(cls, status: int, message: str) -> "Reply":
        """Return an error for a request that no protocol can be found for."""
        return cls(status, {"error": {"message": message}})


@dataclass(frozen=True, kw_only=True)
class RoutedRequest(ModelRequest):
    """A request, together with the provider that it is for and the protocol that reads it."""

    provider: str
    protocol: ModelProtocol
    by: Speaker = "agent"
    """Who asks, in a trial."""
    held_tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The tools that the provider still holds from an earlier request, and that this one does not repeat."""

    @cached_property
    def is_completion(self) -> bool:
        return self.protocol.is_completion(self)

    @cached_property
    def prompt(self) -> ModelPrompt:
        if not self.is_completion:
            return ModelPrompt()
        prompt = self.protocol.read_prompt(self)
        return replace(prompt, tools={**self.held_tools, **prompt.tools})

    def without_stream(self) -> "RoutedRequest":
        whole = self.protocol.without_stream(self)
        return replace(self, path=whole.path, body=whole.body, headers=whole.headers)

    def is_answered_by(self, body: Json) -> bool:
        """Return True if a body has the protocol's form. SDKs do not check, so the agent's own code would crash."""
        return not self.is_completion or self.protocol.is_answer(body)

    def error(self, status: int, message: str) -> Reply:
        """Return an error of orch's own, in the form that the request's sender expects."""
        return Reply(status, self.protocol.write_error(status, message))

    def error_message(self, reply: Reply) -> str:
        """Return the message of an error. Some servers put it at the top of the body, outside the protocol's form."""
        return self.protocol.read_error(reply.body) or str(reply.body.get("message") or reply.body)

    def describe_error(self, reply: Reply) -> str:
        return f"{reply.status} {start_of(self.error_message(reply), _LONGEST_ERROR)}"

    def is_provider_failure(self, reply: Reply) -> bool:
        """Return True for an error that is the provider's fault, and False for one that is about the request."""
        if reply.status in _BAD_REQUEST_STATUSES:
            return self.protocol.is_account_error(self.error_message(reply))
        return reply.status >= 300


class ReplySource(Protocol):
    """Where a trial's replies come from: `Script`, `Replay` or `Live`."""

    def reply(self, request: RoutedRequest) -> Reply: ...


def estimate_tokens(value: Any) -> int:
    """Estimate the tokens in a JSON value, at four characters each."""
    return len(json.dumps(value)) // 4 + 1


def estimate_answer_tokens(text: str, calls: Sequence[ModelToolCall]) -> int:
    return estimate_tokens([text, [call.arguments for call in calls]])
