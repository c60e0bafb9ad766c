"""The contract's `tools` and `agents`."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    model_validator,
)

from orchestrator.plugin.quoting import as_shell

from .fields import Args, Entry, Env, Names, Section, check_entry, exactly_one
from .reading import Reading, Written, written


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


Inject = dict[
    str, Annotated[str, AfterValidator(lambda text: text if text.startswith("world:") else check_entry(text))]
]


class ToolEntry(Section):
    entry: Entry | None = None
    """`module:attr.path` of the tool's function."""
    world: str | None = None
    """The world that serves it."""
    http: Annotated[str, AfterValidator(_route)] | None = None
    """Its route in that world, such as POST /orders/{order_id}/refunds."""
    inject: Inject = {}
    """Parameters that the caller supplies: `module:factory`, or `world:NAME` for that world's state."""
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
        if exactly_one(self, "a tool", ("entry", "world")) == "world" and self.inject:
            raise ValueError("inject goes with a Python tool, not with one that a world serves")
        return self


def _command(raw: Any, reading: Reading) -> str:
    return reading.validate(str, reading.scope.expand(raw, reading.place, quote=as_shell))


class AgentEntry(Section):
    entry: Entry | None = None
    """`module:function`, which takes the message and returns the reply."""
    command: Annotated[Written[str], written(_command, str)] | None = None
    """A shell command, which reads the message from standard input and prints the reply."""
    args: Args | None = None
    """More keyword arguments for `entry`."""
    inject: Inject = {}
    """Parameters of `entry` that are supplied as a tool's are."""
    env: Env | None = None

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if exactly_one(self, "an agent", ("entry", "command")) != "entry" and (self.args or self.inject):
            raise ValueError("args and inject go with entry. Write a command's arguments in the command.")
        return self
