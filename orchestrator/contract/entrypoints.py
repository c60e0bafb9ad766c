"""The contract's `tools` and `agents`."""

import re
from copy import copy
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from orchestrator.plugin.quoting import as_shell
from orchestrator.plugin.values import jsonable

from .document import Fields
from .fields import Args, Entry, Env, Inject, Names, Section, check_entry, exactly_one
from .reading import Reading, Written, expanded, written
from .scope import Scope
from .steps import WrittenStep


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text} is not a regular expression: {error}") from None
    return text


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
        keys = self.model_dump(by_alias=True, include={"entry", "from_", "dispatch", "schema_"})
        return {**keys, "inject": jsonable(self.inject.resolve(scope)) if self.inject else {}}


def _schema(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("should be a JSON Schema, or the module:attr of the repo's own")
    return check_entry(value) if isinstance(value, str) else jsonable(value)


class ToolEntry(_InWorker):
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
    requires: list[WrittenStep] = []
    """Steps that come first in a probe, such as identifying the customer."""
    example: Args | None = None
    """Arguments with which it succeeds on the baseline."""
    writes: bool | None = None
    """Whether it changes a world. The probes hold it to this."""
    refusals: list[Annotated[str, AfterValidator(_pattern)]] = []
    """Regular expressions. A result that matches one is a refusal."""
    refusal_may_change: Names = []
    """Tables that a refused call may write to, such as an audit log."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.http and not self.world:
            raise ValueError("http needs the world that serves the route. Add:  world: NAME")
        if exactly_one(self, "a tool", ("entry", "from_", "dispatch", "world")) == "world" and self.inject:
            raise ValueError("inject goes with a Python tool, not with one that a world serves")
        return self


def _command(raw: Any, reading: Reading) -> str:
    return reading.validate(str, reading.scope.expand(raw, reading.place, quote=as_shell))


class AgentEntry(_InWorker):
    command: Annotated[Written[str], written(_command, str)] | None = None
    """A shell command, which reads the message from standard input and prints the reply."""
    args: Args | None = None
    """More keyword arguments for `entry`."""
    env: Env | None = None

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if exactly_one(self, "an agent", ("entry", "from_", "command")) == "command" and (self.args or self.inject):
            raise ValueError("args and inject go with entry or from. Write a command's arguments in the command.")
        return self


_WAYS_IN = {"entry", "from", "dispatch", "world"}


def with_defaults(contract: Fields) -> Fields:
    """The contract with `tool_defaults` given to each tool. A tool's own way in replaces the default one."""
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
    return merged
