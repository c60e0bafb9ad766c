"""The contract's `tools` and `agents`."""

import re
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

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

_KEYWORD_TYPES: dict[str, Any] = {
    "type": str | list,
    "enum": list,
    "items": dict,
    "minimum": int | float,
    "maximum": int | float,
    "format": str,
    "pattern": str,
    "description": str,
}


def _check_route(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z]+)\s+(/\S*)", text.strip())
    if not match:
        raise ValueError(f"{text} is not a method and a path, such as POST /orders/{{order_id}}/refunds")
    return f"{match[1].upper()} {match[2]}"


class _PythonKeys(Section):
    """What tools and agents share, where they are Python."""

    entry: Entry | None = None
    """`module:attr.path` of a function, or of a framework's object."""
    from_: Entry | None = Field(default=None, alias="from")
    """`module:factory`, which makes it; for a tool, the object, list or dict in which it is found by name."""
    inject: Annotated[Written[dict[str, Any]], written(expanded(Inject), Inject)] | None = None
    """Parameters that the caller supplies, and their factories': `module:factory`, `world:NAME` or `{value}`."""

    def spec(self, scope: Scope) -> dict[str, Any]:
        """Return what the worker needs in order to find and call this tool or agent."""
        keys = self.model_dump(by_alias=True, include={"entry", "from_", "dispatch", "schema_", "message", "reply"})
        keys["inject"] = {}
        if self.inject:
            keys["inject"] = jsonable(self.inject.resolve(scope))
        return keys

    def inject_place(self, key: str) -> Place:
        """Return the line on which a parameter is given under `inject`."""
        assert self.inject
        return place_of(self.inject.raw, (key,), self.inject.place)


def _check_schema(value: Any) -> Any:
    if isinstance(value, str):
        return check_entry(value)
    if isinstance(value, dict):
        return jsonable(value)
    raise ValueError("should be a JSON Schema, or the module:attr of the repo's own")


def _check_keywords(keywords: dict[str, Any]) -> Any:
    """Check the JSON Schema keywords that are given for one of a tool's `arguments`."""
    for key, value in keywords.items():
        if key in _KEYWORD_TYPES and not isinstance(value, _KEYWORD_TYPES[key]):
            raise ValueError(f"{key} cannot be {show(value, 60)} in a JSON Schema")
    return jsonable(keywords)


class ToolKeys(_PythonKeys):
    dispatch: Entry | None = None
    """`module:function`, which takes a tool's name and its arguments."""
    world: str | None = None
    """The world that serves it."""
    http: Annotated[str, AfterValidator(_check_route)] | None = None
    """Its route in that world, such as POST /orders/{order_id}/refunds."""
    schema_: Annotated[Any, BeforeValidator(_check_schema, json_schema_input_type=str | dict[str, Any])] = Field(
        default=None, alias="schema"
    )
    """The JSON Schema of its arguments, or the `module:attr` of the repo's own."""
    arguments: dict[str, Annotated[dict[str, Any], AfterValidator(_check_keywords)]] = {}
    """What its own schema does not say of an argument, such as `enum`. The probes and the mutants draw from it."""
    requires: list[WrittenStep] = []
    """Steps that come first in a probe, such as identifying the customer."""
    example: Args | None = None
    """Arguments with which it succeeds on the baseline."""
    writes: bool | None = None
    """Whether it changes a world. The probes hold it to this."""
    refusals: list[Pattern] = []
    """Regular expressions. A result that matches one is a refusal."""
    free_text: Names = []
    """Arguments that the agent words for itself. Their text is excused wherever it lands."""
    refusal_may_change: Names = []
    """Tables that a refused call may write to, such as an audit log."""


class ToolEntry(ToolKeys):
    @property
    def only_declared(self) -> bool:
        """Whether the tool has only a schema, so that orch knows its name and cannot call it."""
        return self.schema_ is not None and not (self.entry or self.from_ or self.dispatch or self.world)

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.http and not self.world:
            raise ValueError("http needs the world that serves the route. Add:  world: NAME")
        if self.only_declared:
            return self
        way = exactly_one(self, "a tool", ("entry", "from_", "dispatch", "world"))
        if way == "world" and self.inject:
            raise ValueError("inject goes with a Python tool, not with one that a world serves")
        return self


def _parse_command(raw: Any, reading: Reading) -> str:
    return reading.validate(str, reading.scope.expand(raw, reading.place, quote=as_shell))


def _read_server_command(raw: Any, info: ValidationInfo) -> Written[str]:
    reading = located(info, raw)
    scope = reading.scope.expecting({"port": None})
    return Written.of(raw, replace(reading, scope=scope), _parse_command)


_FROM_ENVIRONMENT = re.compile(r"(?<!\$)\$\{\s*env\.(\w+)\s*\}")
_SAY_EXTERNAL = (
    "Add `external: true` if it is already deployed there. Its trials then act on the real deployment, no world is "
    "built, and only its replies and the tool events that it reports are graded: state is not verified"
)


def _check_agent_route(text: str) -> str:
    match = re.fullmatch(r"(?:([A-Za-z]+)\s+)?((?:https?://|\$\{)\S+)", text.strip(), re.IGNORECASE)
    if match:
        method = match[1] or "POST"
        return f"{method.upper()} {match[2]}"
    if "://" in text:  # the message does not repeat the URL, as it may hold a secret
        raise ValueError("this is not a method and a URL, such as POST https://example.com/chat")
    return _check_route(text)


def _request_part(model: Any) -> Any:
    """Mark a field that goes into an agent's requests, where an external agent may use `${env.NAME}`."""

    def validate(raw: Any, info: ValidationInfo) -> Written[Any]:
        reading = located(info, raw)
        names = _FROM_ENVIRONMENT.findall(str(raw))
        # Each such reference expands to itself, so the preview holds no secret.
        scope = reading.scope.plus({f"env.{name}": f"${{env.{name}}}" for name in names})
        return Written.of(raw, replace(reading, scope=scope), expanded(model))

    return read_by(validate, model)


# For each of an agent's other keys, the ways of reaching the agent that it goes with.
_AGENT_KEYS = {
    "inject": ("entry", "from_"),
    "args": ("entry", "from_", "http"),
    "message": ("entry", "from_", "http"),
    "reply": ("entry", "from_", "http"),
    "world": ("http",),
    "run": ("http",),
    "session": ("http",),
    "headers": ("http",),
    "external": ("http",),
}


class AgentEntry(_PythonKeys):
    command: Annotated[Written[str], written(_parse_command, str)] | None = None
    """A shell command, which reads the message from standard input and prints the reply."""
    http: Annotated[str, AfterValidator(_check_agent_route)] | None = None
    """The route that takes the message, such as POST /chat. An external agent's may be a whole URL."""
    external: bool = False
    """Whether it is already deployed. No world is built, and state is not verified."""
    url: str | None = None
    """For an external agent: the base URL of its route, such as `${env.AGENT_URL}`."""
    tool_events: bool | Text | None = None
    """For an external agent: where its answers list its calls; true if they do in a usual shape; false if not."""
    world: str | None = None
    """The world whose service has that route."""
    run: Annotated[Written[str], read_by(_read_server_command, str)] | None = None
    """In place of `world`: the command that starts the agent's server at `${port}`."""
    message: Text | None = None
    """The field or parameter that takes the message."""
    reply: Text | None = None
    """The field of the answer that holds the reply, such as choices.0.text."""
    session: Text | None = None
    """The field of a request that takes an id for the conversation."""
    headers: Annotated[Written[dict[str, str]], _request_part(Variables)] | None = None
    """Sent with each request."""
    args: Annotated[Written[dict[str, Any]], _request_part(dict[str, Any])] | None = None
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
        if self.external:
            self._check_external()
        else:
            self._check_sandboxed()
        return self

    def _http_is_whole_url(self) -> bool:
        if not self.http:
            return False
        target = self.http.partition(" ")[2]
        return not target.startswith("/")

    def _check_sandboxed(self) -> None:
        if self._http_is_whole_url() or self.url:
            raise ValueError(f"orch starts an agent in a sandbox, and this one has a URL. {_SAY_EXTERNAL}.")
        if self.environment:
            raise ValueError(f"${{env.{self.environment[0]}}} goes with `external: true`")
        if self.tool_events is not None:
            raise ValueError("tool_events goes with `external: true`")
        if self.http is not None:
            exactly_one(self, "an agent with http", ("run", "world"))

    def _check_external(self) -> None:
        for key in ("run", "world", "env"):
            if getattr(self, key):
                raise ValueError(f"{key} does not go with external, as orch does not start the agent. Remove one.")
        if self._http_is_whole_url() and self.url:
            raise ValueError("http is a whole URL already. Remove url, or make http a route such as POST /chat.")
        if not self._http_is_whole_url() and not self.url:
            raise ValueError("an external agent needs its address. Add:  url: https://HOST")

    @property
    def environment(self) -> list[str]:
        """The user's environment variables that the agent's keys name as `${env.NAME}`."""
        parts = [self.http, self.url]
        parts += [part.raw for part in (self.headers, self.args) if part]
        names = _FROM_ENVIRONMENT.findall(str(parts))
        return list(dict.fromkeys(names))


_WAYS_IN = {"entry", "from", "dispatch", "world"}


def with_defaults(contract: Fields) -> Fields:
    """Return the contract with `tool_defaults` given to each tool."""
    defaults = contract.get("tool_defaults")
    tools = contract.get("tools")
    if not isinstance(defaults, Fields) or not isinstance(tools, Fields):
        return contract
    merged = {name: _tool_with_defaults(tool, tools.places[name], defaults) for name, tool in tools.items()}
    return Fields({**contract, "tools": Fields(merged, tools.places)}, contract.places)


def _tool_with_defaults(tool: Any, place: Place, defaults: Fields) -> Any:
    """Merge the defaults into one tool. Its own way in replaces the default one, and its `inject` adds to theirs."""
    if isinstance(tool, str):
        tool = Fields({"entry": tool}, {"entry": place})
    elif not tool:
        tool = Fields()
    elif not isinstance(tool, Fields):
        return tool  # validation reports it

    dropped: set[str] = set()
    if _WAYS_IN & tool.keys():
        dropped |= _WAYS_IN
    if "world" in tool:
        dropped |= {"inject", "schema"}
    values = {key: value for key, value in defaults.items() if key not in dropped}
    values.update(tool)

    default_inject = defaults.get("inject")
    own_inject = tool.get("inject")
    if isinstance(default_inject, Fields) and isinstance(own_inject, Fields):
        values["inject"] = Fields({**default_inject, **own_inject}, {**default_inject.places, **own_inject.places})

    places = {**defaults.places, **tool.places}
    return Fields(values, {key: places[key] for key in values})
