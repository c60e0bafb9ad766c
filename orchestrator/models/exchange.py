"""A request for a model and its reply, whichever source gives it."""

import json
import re
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from orchestrator.records.results import Speaker

from .protocols import Dialect, Json, Prompt, dialect_of

_KINDS = {401: "authentication_error", 429: "rate_limit_error"}
# Some providers answer 400 where the trouble is with the account.
_OF_THE_ACCOUNT = re.compile(r"credit balance|usage limits?\b|billing|API key (not valid|expired)|Incorrect API key")
_ANSWER_IN = {"/chat/completions": "choices", "/responses": "output", "/messages": "content"}


class Unanswerable(Exception):
    """The source has no answer, through no fault of the agent's. The message gives the way out."""


@dataclass(frozen=True)
class Ask:
    by: Speaker
    provider: str
    path: str
    """What follows the provider's base URL."""
    body: Json
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    """With their names in lower case."""

    @cached_property
    def dialect(self) -> Dialect | None:
        return dialect_of(self.path) if self.method == "POST" else None

    @cached_property
    def prompt(self) -> Prompt:
        return self.dialect.prompt(self.body) if self.dialect else Prompt()

    def is_answered_by(self, body: Any) -> bool:
        """Whether it has the protocol's form. An SDK checks none, so the agent would crash in its own code."""
        if not (self.dialect and isinstance(body, dict)):
            return isinstance(body, dict)
        items = body.get(key := _ANSWER_IN[self.dialect.path])
        return isinstance(items, list) and bool(items or key != "choices")


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Generator[bytes, None, None] | None = None
    """In place of a body: whole server-sent events, as they come."""

    @classmethod
    def error(cls, status: int, message: str) -> "Reply":
        """In a form that both providers' SDKs read."""
        kind = _KINDS.get(status, "invalid_request_error" if status < 500 else "api_error")
        return cls(status, {"type": "error", "error": {"type": kind, "message": message, "code": None, "param": None}})

    @property
    def is_providers_failure(self) -> bool:
        """The rest of the errors are about the request, which is the agent's."""
        if self.status in (400, 413, 422):
            return bool(_OF_THE_ACCOUNT.search(self.complaint))
        return self.status >= 300

    @property
    def complaint(self) -> str:
        error = self.body.get("error", self.body) if isinstance(self.body, dict) else self.body
        return f"{self.status} {str(error.get('message', error) if isinstance(error, dict) else error or '')[:500]}"


class Source(Protocol):
    def reply(self, ask: Ask) -> Reply: ...


def estimated_tokens(value: Any) -> int:
    return len(json.dumps(value)) // 4 + 1
