"""What a framework's inside module gets when it imports from `orchestrator.inside`. These names are kept for ever."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable, Protocol

from .entries import Unreachable, finish
from .failures import in_repo
from .injection import enter
from .replies import words
from .signatures import annotations_of

__all__ = [
    "AdaptedTool",
    "Adapter",
    "AgentOptions",
    "Entrance",
    "Invalid",
    "Unreachable",
    "annotations_of",
    "enter",
    "finish",
    "in_repo",
    "text_of",
]


class Invalid(TypeError):
    """Raise this when the framework's validation turns a tool's arguments down. The call is then `refused`."""


@dataclass(frozen=True)
class AdaptedTool:
    """One of a framework's tools, in the form that orch calls and records. Most need only the first three fields."""

    name: str
    """The name that the model uses."""

    body: Any
    """The repo's function or bound method. The agent's calls are recorded as they reach it."""

    call: Callable[[dict[str, Any], Mapping[str, Any]], Any]
    """Call the tool as the framework would, given the arguments and the values that `inject` made for its parameters.

    It may return an awaitable. It must let the body's exceptions through.
    """

    schema: dict[str, Any] | None = None
    """The JSON Schema of the arguments that a model gives. With None, orch reads it from the body's signature."""

    context: Sequence[str] = ()
    """The body's parameters that the framework supplies. They are left out of the schema and of recorded calls."""

    payloads: Mapping[str, Any] = field(default_factory=dict)
    """The context parameters that carry an object of the repo's own, each with its class, or None if it is not given.

    For `run: RunContext[Deps]` this is `{"run": Deps}`. orch then makes a `Deps`, and hands it to `call` as `run`.
    """

    payload_attribute: str = "context"
    """The attribute of such a context through which the body reads that object."""

    packed: str | None = None
    """The body's parameter that takes all of the arguments at once, as a model or as JSON text."""

    async_body: Any = None
    """A second body, which the framework runs instead when the agent is async."""

    defaults: Callable[[Mapping[str, Any]], dict[str, Any]] | None = None
    """Given what `inject` made, return more values for `call`. It runs once, as the tool is loaded."""


@dataclass(frozen=True)
class Entrance:
    """A method through which a framework takes in the agent's call of a tool, and may turn it down."""

    owner: Any
    """The class or the module that has the method. With None, as while that is not imported, nothing is watched."""

    method: str

    read: Callable[..., tuple[str, Any, Any]]
    """Given the method's own arguments, return the tool's name, the call's arguments, and the tool's body or None."""

    raises: Sequence[str] = ()
    """For a method that only validates: the names of the exceptions by which it says no.

    With none, the method runs the tool, and the call was turned down if it did not reach the body.
    """


class AgentOptions(Protocol):
    """What the contract says about an agent. Only orch implements this."""

    @property
    def message(self) -> str | None:
        """The agent's `message` key: the name of the input that takes the user's message."""

    @property
    def reply(self) -> str | None:
        """The agent's `reply` key: the path to the reply within an answer."""

    def inject(self, names: Iterable[str], payloads: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the values that `inject` has for these options of a run.

        `payloads` names the options that take the object for the tools' context, as `AdaptedTool.payloads` does.
        """

    def message_input(self, inputs: Sequence[str]) -> str:
        """Return the one among the agent's named inputs that takes the user's message."""

    def reply_in(self, answer: Any) -> Any:
        """Return the reply in an answer, following `reply` if it is set: its text, or else the value as it is."""

    def tools(self) -> list[AdaptedTool]:
        """Return the tools that the agent holds."""

    def is_world(self, value: Any) -> bool:
        """Return whether the value is the state of an `in_process` world, which must be shared and never copied."""


class Adapter:
    """Teaches orch to call one framework's tools and to run its agents. Override what the framework has.

    The last inside module sets `adapter` to an instance. Each lease has its own, so it may keep state.
    """

    def is_tool(self, kind: type) -> bool:
        """Return whether objects of this class are the framework's tools. It is asked about any class at all."""
        return False

    def adapt(self, tool: Any) -> AdaptedTool:
        """Describe an object whose class `is_tool` has accepted."""
        raise NotImplementedError("an adapter that has tools must define `adapt`")

    def adapt_marked(self, function: Any) -> AdaptedTool | None:
        """Describe a function that the framework's decorator has only marked. Return None if it has no such mark."""
        return None

    def wrap(self, function: Any) -> Any:
        """Return the framework's tool for a plain function that asks for the framework's context, or else None."""
        return None

    def parts(self, holder: Any) -> Iterable[Any]:
        """Return what an agent, a toolset or a server holds: tools, other holders, and lists or mappings of either.

        It is asked about any object at all, and returns nothing for one that is not the framework's.
        """
        return ()

    def entrances(self) -> Iterable[Entrance]:
        """Return where calls can be turned down. It is asked again whenever more of the framework is imported."""
        return ()

    def is_agent(self, kind: type) -> bool:
        """Return whether objects of this class are the framework's agents."""
        return False

    def start(self, agent: Any, options: AgentOptions) -> Callable[[str, dict[str, Any]], Any]:
        """Begin a conversation with an object whose class `is_agent` has accepted.

        Return a function that plays one turn: it takes the user's message and the agent's `args`, and returns the
        reply. It keeps the history between turns.
        """
        raise NotImplementedError("an adapter that has agents must define `start`")


def text_of(value: Any) -> str | None:
    """Return the text of a message, a result or an event, or None if it has none."""
    return words(value)
