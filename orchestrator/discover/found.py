"""What discovery finds, and the contract that it makes of it."""

from dataclasses import dataclass, field
from typing import Any

from .flow.scopes import Scope
from .flow.source import Where
from .flow.values import Instance, Made

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class FoundTool:
    name: str
    where: Where
    body: Scope | None
    """Its function; for a `dispatched` tool, the one that takes its name. None if only its schema was found."""
    owner: Instance | None = None
    whole_object: bool = False
    """Whether the instance is the tool, and not just the owner of a method."""
    dispatched: bool = False
    declared: tuple[str, ...] | None = None
    """The arguments in its schema, if it has one of its own."""
    schema_in: tuple[Scope, str] | None = None
    """The module or class, and the name in it, through which that schema is reached."""
    server: Made | Instance | None = None
    """The MCP server or the web app that has it."""
    route: str | None = None
    endpoint: str | None = None
    """The path at which that web app speaks MCP."""
    made: Made | None = None
    """The call that wraps its function as a framework's tool."""


@dataclass(frozen=True)
class Question:
    question: str
    fill: str = ""
    """The lines to fill in."""
    where: str = ""
    about_tools: bool = False
    """Whether it asks which tools there are or how they are called, which an exported definition settles."""

    def as_written(self) -> dict[str, str]:
        """Return the question as an entry of the contract's `open_questions`."""
        entry = {"question": self.question, "fill": self.fill, "where": self.where}
        return {key: value for key, value in entry.items() if value}


@dataclass
class Draft:
    contract: dict[str, Any] = field(default_factory=lambda: {"version": 1})
    sources: dict[Path, str] = field(default_factory=dict)
    """Where each finding came from."""
    questions: list[Question] = field(default_factory=list)

    def put(self, path: tuple[str, ...], value: Any, where: Where | str, why: str = "") -> None:
        self._parent(path)[path[-1]] = value
        self.sources[path] = f"{where}{' ' * bool(why)}{why}"

    def add(self, path: tuple[str, ...], item: Any, where: Where | str, why: str = "") -> None:
        items = self._parent(path).setdefault(path[-1], [])
        if item not in items:
            self.sources[(*path, len(items))] = f"{where}{' ' * bool(why)}{why}"
            items.append(item)

    def get(self, *path: str) -> Any:
        found: Any = self.contract
        for key in path:
            found = found.get(key, {})
        return found

    def _parent(self, path: tuple[str, ...]) -> dict[str, Any]:
        parent = self.contract
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        return parent

    def ask(self, question: str, fill: str = "", where: Where | str = "", *, about_tools: bool = False) -> None:
        new = Question(question, fill, str(where), about_tools)
        if new not in self.questions:
            self.questions.append(new)
