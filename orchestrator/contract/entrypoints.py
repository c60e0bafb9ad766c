"""The contract's `tools` and `agents`."""

import re
from copy import copy
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    model_validator,
)

from orchestrator.formats.quoting import as_shell
from orchestrator.plugin.checks import Text
from orchestrator.values import jsonable
from orchestrator.wording import show

from .claims import Claims
from .document import Fields, Place, place_of
from .fields import Args, Entry, Env, Inject, Names, Pattern, Section, Variables, check_entry, exactly_one
from .reading import Reading, Written, expanded, located, read_by, written
from .scope import Scope
from .steps import WrittenStep

_TEXTS = ("format", "pattern", "description")


def _route(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z]+)\s+(/\S*)", text.strip())
    if not match:
        raise ValueError(f"{text} is not a method and a path, such as POST /orders/{{order_id}}/refunds")
    return f"{match[1].upper()} {match[2]}"


class _InWorker(Section):
    """What tools and agents share, where they are Python."""

    entry: Entry | None = None
    """`module:attr.path` of a function, or of a framework's object."""
    from_: Entry | None = Field(default=None, alias="from")
    """`module:factory`, which makes it; for a tool, the object, list or dict in which it is found by name."""
    inject: Annotated[Written[dict[str, Any]], written(expanded(Inject), Inject)] | None = None
    """Parameters that the caller supplies, and their factories': `module:factory`, `world:NAME` or `{value}`."""

    def spec(self, scope: Scope) -> dict[str, Any]:
        """What the worker is told."""
        keys = self.model_dump(by_alias=True, include={"entry", "from_", "dispatch", "schema_", "message", "reply"})
        return {**keys, "inject": jsonable(self.inject.resolve(scope)) if self.inject else {}}

    def inject_place(self, key: str) -> Place:
        assert self.inject
        return place_of(self.inject.raw, (key,), self.inject.place)


def _schema(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("should be a JSON Schema, or the module:attr of the repo's own")
    return check_entry(value) if isinstance(value, str) else jsonable(value)


def _facts(facts: dict[str, Any]) -> Any:
    kinds: dict[str, Any] = {"enum": list, "items": dict, "minimum": int | float, "maximum": int | float}
    for key, value in facts.items():
        if not isinstance(value, kinds.get(key, str | list if key == "type" else str if key in _TEXTS else object)):
            raise ValueError(f"{key} cannot be {show(value, 60)} in a JSON Schema")
    return jsonable(facts)


class ToolKeys(_InWorker):
    dispatch: Entry | None = None
    """`module:function`, which takes a tool's name and its arguments."""
    world: str | None = None
    """The world that serves it."""
    http: Annotated[str, AfterValidator(_route)] | None = None
    """Its route in that world, such as POST /orders/{order_id}/refunds."""
    schema_: Annotated[Any, BeforeValidator(_schema, json_schema_input_type=str | dict[str, Any])] = Field(
        default=None, alias="schema"
    )
    """The JSON Schema of its arguments, or the `module:attr` of the repo's own."""
    arguments: dict[str, Annotated[dict[str, Any], AfterValidator(_facts)]] = {}
    """What its own schema does not say of an argument, such as `enum`. The probes and the mutants draw from it."""
    requires: list[WrittenStep] = []
    """Steps that come first in a probe, such as identifying the customer."""
    example: Args | None = None
    """Arguments with which it succeeds on the baseline."""
    writes: bool | None = None
    """Whether it changes a world. The probes hold it to this."""
    refusals: list[Pattern] = []
    """Regular expressions. A result that matches one is a refusal."""
    refusal_may_change: Names = []
    """Tables that a refused call may write to, such as an audit log."""


class ToolEntry(ToolKeys):
    @property
    def only_declared(self) -> bool:
        """It has a schema and no way in, so orch knows its name and cannot call it."""
        return self.schema_ is not None and not (self.entry or self.from_ or self.dispatch or self.world)

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.http and not self.world:
            raise ValueError("http needs the world that serves the route. Add:  world: NAME")
        if self.only_declared:
            return self
        if exactly_one(self, "a tool", ("entry", "from_", "dispatch", "world")) == "world" and self.inject:
            raise ValueError("inject goes with a Python tool, not with one that a world serves")
        return self


def _command(raw: Any, reading: Reading) -> str:
    return reading.validate(str, reading.scope.expand(raw, reading.place, quote=as_shell))


def _server(raw: Any, info: ValidationInfo) -> Written[str]:
    reading = located(info, raw)
    return Written.of(raw, replace(reading, scope=reading.scope.expecting({"port": None})), _command)


_FROM_ENVIRONMENT = re.compile(r"(?<!\$)\$\{\s*env\.(\w+)\s*\}")
_SAY_EXTERNAL = (
    "Add `external: true` if it is already deployed there. Its trials then act on the real deployment, no world is "
    "built, and only its replies and the tool events that it reports are graded: state is not verified"
)


def _agents_route(text: str) -> str:
    match = re.fullmatch(r"(?:([A-Za-z]+)\s+)?((?:https?://|\$\{)\S+)", text.strip(), re.IGNORECASE)
    if not match and "://" in text:  # it is not repeated, as it may hold a secret
        raise ValueError("this is not a method and a URL, such as POST https://example.com/chat")
    return f"{(match[1] or 'POST').upper()} {match[2]}" if match else _route(text)


def _sent(model: Any) -> Any:
    """Marks what goes into an agent's requests, where an external one may use `${env.NAME}`."""

    def validate(raw: Any, info: ValidationInfo) -> Written[Any]:
        reading, names = located(info, raw), _FROM_ENVIRONMENT.findall(str(raw))
        scope = reading.scope.plus({f"env.{name}": f"${{env.{name}}}" for name in names})
        return Written.of(raw, replace(reading, scope=scope), expanded(model))

    return read_by(validate, model)


_AGENT_KEYS = {
    "inject": ("entry", "from_"),
    **dict.fromkeys(("args", "message", "reply"), ("entry", "from_", "http")),
    **dict.fromkeys(("world", "run", "session", "headers", "external"), ("http",)),
}


class AgentEntry(_InWorker):
    command: Annotated[Written[str], written(_command, str)] | None = None
    """A shell command, which reads the message from standard input and prints the reply."""
    http: Annotated[str, AfterValidator(_agents_route)] | None = None
    """The route that takes the message, such as POST /chat. An external agent's may be a whole URL."""
    external: bool = False
    """Whether it is already deployed. No world is built, and state is not verified."""
    url: str | None = None
    """For an external agent: the base URL of its route, such as `${env.AGENT_URL}`."""
    tool_events: bool | Text | None = None
    """For an external agent: where its answers list its calls; true if they do in a usual shape; false if not."""
    world: str | None = None
    """The world whose service has that route."""
    run: Annotated[Written[str], read_by(_server, str)] | None = None
    """In place of `world`: the command that starts the agent's server at `${port}`."""
    message: Text | None = None
    """The field or parameter that takes the message."""
    reply: Text | None = None
    """The field of the answer that holds the reply, such as choices.0.text."""
    session: Text | None = None
    """The field of a request that takes an id for the conversation."""
    headers: Annotated[Written[dict[str, str]], _sent(Variables)] | None = None
    """Sent with each request."""
    args: Annotated[Written[dict[str, Any]], _sent(dict[str, Any])] | None = None
    """More keyword arguments, inputs or fields of the request."""
    env: Env | None = None
    claims: Claims | None = None
    """How to read this agent's claim from its reply."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        way = exactly_one(self, "an agent", ("entry", "from_", "command", "http"))
        if way == "command" and (self.args or self.inject):
            raise ValueError("args and inject go with entry or from. Write a command's arguments in the command.")
        for key, ways in _AGENT_KEYS.items():
            if getattr(self, key) and way not in ways:
                raise ValueError(f"{key} goes with {' or '.join(ways)}, not with {way}".replace("_", ""))
        is_whole = bool(self.http and not self.http.partition(" ")[2].startswith("/"))
        if self.external:
            self._require_one_address(is_whole)
        elif is_whole or self.url:
            raise ValueError(f"orch starts an agent in a sandbox, and this one has a URL. {_SAY_EXTERNAL}.")
        elif self.tool_events is not None or self.environment:
            used = f"${{env.{self.environment[0]}}}" if self.environment else "tool_events"
            raise ValueError(f"{used} goes with `external: true`")
        elif way == "http":
            exactly_one(self, "an agent with http", ("run", "world"))
        return self

    def _require_one_address(self, is_whole: bool) -> None:
        for key in ("run", "world", "env"):
            if getattr(self, key):
                raise ValueError(f"{key} does not go with external, as orch does not start the agent. Remove one.")
        if is_whole and self.url:
            raise ValueError("http is a whole URL already. Remove url, or make http a route such as POST /chat.")
        if not (is_whole or self.url):
            raise ValueError("an external agent needs its address. Add:  url: https://HOST")

    @property
    def environment(self) -> list[str]:
        """The user's variables that it names as `${env.NAME}`."""
        parts = [self.http, self.url, *(one.raw for one in (self.headers, self.args) if one)]
        return list(dict.fromkeys(_FROM_ENVIRONMENT.findall(str(parts))))


_WAYS_IN = {"entry", "from", "dispatch", "world"}


def with_defaults(contract: Fields) -> Fields:
    """The contract with `tool_defaults` given to each tool. A tool's own way in replaces the default; `inject` adds."""
    defaults, tools = contract.get("tool_defaults"), contract.get("tools")
    if not isinstance(defaults, Fields) or not isinstance(tools, Fields):
        return contract
    merged = copy(contract)
    merged["tools"] = copy(tools)
    for name, written_keys in tools.items():
        own = {"entry": written_keys} if isinstance(written_keys, str) else written_keys or {}
        if isinstance(own, dict):
            replaced = _WAYS_IN if _WAYS_IN & own.keys() else set()
            replaced = replaced | ({"inject", "schema"} if "world" in own else set())
            keys = merged["tools"][name] = Fields({**{k: v for k, v in defaults.items() if k not in replaced}, **own})
            places = {**defaults.places, **getattr(own, "places", dict.fromkeys(own, tools.places[name]))}
            keys.places = {key: places[key] for key in keys}
            shared, added = defaults.get("inject"), own.get("inject")
            if isinstance(shared, Fields) and isinstance(added, Fields):
                keys["inject"] = Fields({**shared, **added})
                keys["inject"].places = {**shared.places, **added.places}
    return merged
