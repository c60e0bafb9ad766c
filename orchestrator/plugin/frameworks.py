"""An agent framework: how discovery detects it, and the modules that call its tools and run its agents."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar


class Framework:
    """All that orch knows about one agent framework.

    Discovery reads source code without running it, so most attributes are names to look for. Each is the end of a
    dotted name that starts with one of `packages`: with `langchain_core` among them, `tool` stands for
    `langchain_core.tools.tool`, however it is imported. `inside` names the code that works with the live objects.
    """

    id: ClassVar[str]

    packages: ClassVar[Sequence[str]]
    """The framework's import names."""

    inside: ClassVar[Sequence[Path]] = ()
    """The modules that call the framework's tools and run its agents. Without any, orch only detects the framework.

    They are sent to every sandbox, and loaded once the repo has imported one of `packages`. They run in the agent's
    interpreter, so they keep to Python 3.9, the standard library, the framework itself and `orchestrator.inside`.
    Each can import those before it, relatively. The last one sets `adapter` to an `orchestrator.inside.Adapter`.
    """

    loaded_with: ClassVar[Sequence[str]] = ()
    """The modules whose import loads `inside`, in place of `packages`, for when repos often have a package so named."""

    converts_arguments: ClassVar[bool] = False
    """Whether the framework has pydantic turn JSON into the types that a plain function is annotated with.

    If it is installed in the agent's environment, orch does the same for a function that no adapter claims.
    """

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

    def __init_subclass__(cls, **options: Any) -> None:
        """Refuse inside modules that cannot be sent, so that the plugin is named as it loads."""
        super().__init_subclass__(**options)
        if isinstance(cls.inside, str | Path) or not all(isinstance(path, Path) for path in cls.inside):
            raise TypeError(f'{cls.__name__}.inside must be a list of paths: [Path(__file__).with_name("inside.py")]')
        if cls.inside and not getattr(cls, "packages", None):
            raise TypeError(f"{cls.__name__} has inside modules, so it needs the `packages` that make orch load them")
        for path in cls.inside:
            try:
                path.read_text("utf-8")
            except (OSError, UnicodeError) as error:
                raise ValueError(f"{cls.__name__}.inside names {path}, which is no UTF-8 file: {error}") from None
