"""What the protocols have in common. A stream is only another form of a whole answer, and each converts both ways."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

Json = dict[str, Any]
Event = tuple[str, Any]
"""A server-sent event's name, and its data: JSON, or else text."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""


@dataclass(frozen=True)
class Answer:
    id: str = ""
    text: str = ""
    calls: Sequence[ToolCall] = ()
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class Prompt:
    tools: dict[str, Json] = field(default_factory=dict)
    """The JSON Schema of each that is offered."""
    said: list[tuple[str, str]] = field(default_factory=list)
    """Each message's role and text."""
    asked: list[str] = field(default_factory=list)
    """The ids of the tool calls in its history."""
    results: dict[str, str] = field(default_factory=dict)
    must_call: bool = False
    wants_json: bool = False
    continues: bool = False
    """Whether the provider keeps the earlier part of the history."""

    def add_result(self, call: Any, content: Any) -> None:
        self.results |= {} if call is None else {str(call): text_of(content)}
        self.said.append(("tool", text_of(content)))


def mappings(value: Any) -> list[Json]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text") or part.get("refusal") or "") for part in mappings(content))
    return content if isinstance(content, str) else "" if content is None else json.dumps(content)


def pieces(text: str) -> list[str]:
    """Several, so that a client which keeps only one piece is found out."""
    size = max(8, len(text) // 8)
    return [text[start : start + size] for start in range(0, len(text), size)]


class Dialect(ABC):
    path: ClassVar[str]
    """How the path of its requests ends."""

    @abstractmethod
    def prompt(self, request: Json) -> Prompt: ...

    @abstractmethod
    def answer(self, body: Json) -> Answer: ...

    @abstractmethod
    def body(self, answer: Answer, request: Json) -> Json: ...

    @abstractmethod
    def events(self, body: Json, request: Json) -> Iterator[Event]: ...

    @abstractmethod
    def is_last(self, event: Event) -> bool:
        """Whether a client may act on the answer once it has this event."""

    @abstractmethod
    def so_far(self, events: Sequence[Event]) -> Json:
        """The answer as far as these events go."""

    @abstractmethod
    def assemble(self, events: Sequence[Event]) -> Json | None:
        """None if the stream broke off, or reported an error."""
