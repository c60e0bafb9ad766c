"""The keys of an `http_tool` world."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orch_kinds.compose import ComposeRef
from orchestrator.plugin import Address, Duration, Options, as_shell

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\n-\x1f]")


def _route(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z]+)\s+(/\S*)", text.strip())
    if not match:
        raise ValueError(f"{text} is not a method and a path, such as GET /rates/{{currency}}")
    return f"{match[1].upper()} {match[2]}"


def _path(text: str) -> str:
    if not re.fullmatch(r"/\S*", text):
        raise ValueError(f"{text} is not a path on the service, such as /health")
    return text


def _listing_path(text: str) -> str:
    route = f"GET {text}" if text.startswith("/") else text
    method, path = _route(route).split()
    takes_arguments = re.search(r"(?<!\$)\{", path)  # `${…}` is a placeholder, not an argument
    if method != "GET" or takes_arguments:
        raise ValueError(f"{text} should be a GET that takes no arguments and lists the rows, such as GET /orders")
    return path


def _document(text: str) -> str:
    if "://" in text:
        raise ValueError(f"{text} is never fetched. Give a path on the service, such as /openapi.json, or a repo file")
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or _CONTROL_CHARACTER.search(value.strip()):
            raise ValueError(f"{name!r} cannot be sent as a header: it needs a one-word name and a one-line value")
    return {name: value.strip() for name, value in headers.items()}


def _number_as_text(value: object) -> object:
    if type(value) in (int, float):
        return str(value)
    return value


def _as_list(value: object) -> object:
    if isinstance(value, list):
        return value
    return [value]


Text = Annotated[str, BeforeValidator(_number_as_text)]
HeaderValues = Annotated[dict[str, Text], AfterValidator(_headers)]


class Answer(Options):
    status: int = Field(200, ge=200, le=599)
    """The HTTP status."""
    body: Any = Field(None, alias="json")
    """The body, sent as JSON."""
    text: Text | None = None
    """The body, sent as it is."""
    headers: HeaderValues = {}
    """The response's headers."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.body is not None and self.text is not None:
            raise ValueError("an answer has json or text, not both")
        return self


Answers = Annotated[
    list[Answer],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=Answer | list[Answer]),
]


Envelope = Literal["vapi", "retell"]


class HttpOptions(Options):
    quoting = {"run": as_shell}

    run: str | None = None
    """The command that starts the service and stays in the foreground. `${port}` and $PORT are its own port."""
    compose: ComposeRef | None = None
    """The service in the repo's Compose file."""
    responses: dict[Annotated[str, AfterValidator(_route)], Answers] | None = None
    """Canned answers by route, in place of a third party's API. Those of a list come in turn, and the last repeats."""
    port: int | None = Field(None, gt=0, lt=65536)
    """The port on which the service listens, if it cannot be told."""
    health: Annotated[str, AfterValidator(_path)] | None = None
    """A path that answers with a status under 400 once the service is ready."""
    start_time: Duration = 60
    """The seconds that it may take to get ready."""
    uses: list[str] = []
    """The worlds behind it."""
    state: dict[str, Annotated[str, AfterValidator(_listing_path)]] = {}
    """For a service that keeps its data to itself: each table's name, and the GET that lists its rows."""
    openapi: Annotated[str, AfterValidator(_document)] | None = None
    """Its OpenAPI document: a path on the service if it starts with /, or else a file of the repo."""
    headers: HeaderValues = {}
    """Sent with the requests that orch makes itself."""
    envelope: Envelope | dict[str, Envelope] | None = None
    """The platform whose message wraps each call of a tool with an `http` route: for all of them, or by tool."""
    listen: Address | None = None
    """A hard-coded `host:port` at which the proxy answers too."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        modes = [key for key in ("run", "compose", "responses") if getattr(self, key) is not None]
        if len(modes) != 1:
            complaint = "an http_tool world needs exactly one of run, compose and responses"
            if modes:
                complaint += f", not {' and '.join(modes)}"
            raise ValueError(complaint)
        if self.responses is not None:
            for key in ("port", "health", "state"):
                if getattr(self, key):
                    raise ValueError(f"{key} goes with run or compose: with responses there is no service. Remove it")
            if (self.openapi or "").startswith("/"):
                raise ValueError("with responses there is no service to ask for openapi. Give a file of the repo")
        if self.run and self.listen and self.listen.endswith(f":{self.port}"):
            raise ValueError(
                f"the service and its proxy cannot both have the port {self.port}. "
                "Keep listen, remove port, and start the service on ${port}"
            )
        return self
