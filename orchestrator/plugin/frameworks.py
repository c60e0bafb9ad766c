"""What a detector tells discovery about an agent framework."""

from collections.abc import Mapping, Sequence
from typing import ClassVar


class Framework:
    """The names by which a framework's tools and agents are known in source code, which is never run.

    Each name is the end of a dotted one that starts with one of `packages`: with `langchain_core` among them, `tool`
    stands for `langchain_core.tools.tool`, however it is imported.
    """

    id: ClassVar[str]
    packages: ClassVar[Sequence[str]]

    tool_makers: ClassVar[Sequence[str]] = ()
    """Decorators and constructors that make a tool of a function or a method."""

    tool_classes: ClassVar[Mapping[str, str]] = {}
    """Base classes of tools, each with the method that is the tool's body."""

    holders: ClassVar[Sequence[str]] = ()
    """Constructors of toolsets. Their tools count once the toolset is handed to an agent."""

    agents: ClassVar[Sequence[str]] = ()
    """Constructors of objects that can be given a message."""

    servers: ClassVar[Sequence[str]] = ()
    """Constructors of MCP servers."""

    registrars: ClassVar[Sequence[str]] = ()
    """Methods of an agent, a server or a toolset that add a tool to it, as a decorator or a call."""

    takers: ClassVar[Mapping[str, int]] = {}
    """Functions and methods that take tools by position, with that position. `tools=` is recognised anywhere."""

    contexts: ClassVar[Sequence[str]] = ()
    """Annotations of parameters that the framework supplies. One such as `RunContext[Deps]` carries a `Deps`."""

    context_argument: ClassVar[str | None] = None
    """The argument through which a run of an agent is given what those contexts carry."""

    keys: ClassVar[Mapping[str, str]] = {}
    """Packages or classes that read a variable by themselves, each with the variable."""
