"""What discovery finds, and the contract that it makes of it."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from orchestrator.errors import InputError

from .flow.scopes import Scope
from .flow.source import Where
from .flow.values import Instance, LibraryObject

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value in the contract."""

Keys = dict[str, Any]
"""A mapping in the contract, such as a tool's, an agent's or an `inject`."""


@dataclass(frozen=True)
class FoundTool:
    """A tool as the source has it."""

    name: str
    where: Where
    body: Scope | None
    """Its function; for a `dispatched` tool, the one that takes its name. None if only its schema was found."""
    owner: Instance | None = None
    """The object that its function is a method of."""
    whole_object: bool = False
    """Whether the owner is itself the tool."""
    dispatched: bool = False
    """Whether its function serves several tools, and chooses by the tool's name."""
    declared: tuple[str, ...] | None = None
    """The arguments in its schema, if it has a schema of its own."""
    schema_in: tuple[Scope, str] | None = None
    """The module or class, and the name in it, through which that schema is reached."""
    server: LibraryObject | Instance | None = None
    """The MCP server or the web app that serves it."""
    route: str | None = None
    endpoint: str | None = None
    """The path at which that web app speaks MCP."""
    wrapper: LibraryObject | None = None
    """The framework's tool object that is made of its function."""


@dataclass(frozen=True)
class Question:
    """Something that the source does not settle."""

    question: str
    fill: str = ""
    """The lines to fill in."""
    where: str = ""
    about_tools: bool = False
    """Whether it asks which tools there are or how they are called, which an exported definition settles."""
    is_fatal: bool = False
    """Whether no contract in this folder can work until it is settled."""

    def as_written(self) -> dict[str, str]:
        """Return the question as an item of `open_questions`."""
        keys = {"question": self.question, "fill": self.fill, "where": self.where}
        return {key: text for key, text in keys.items() if text}


@dataclass
class Draft:
    """A contract in the making, with the origin of each finding and the questions that are left open."""

    contract: Keys = field(default_factory=lambda: {"version": 1})
    sources: dict[KeyPath, str] = field(default_factory=dict)
    """Where each finding came from."""
    questions: list[Question] = field(default_factory=list)

    def put(self, path: tuple[str, ...], value: Any, where: Where | str, why: str = "") -> None:
        """Set a value. `why` continues a sentence whose subject is `where`."""
        self._parent(path)[path[-1]] = value
        self._note_source(path, where, why)

    def add(self, path: tuple[str, ...], item: Any, where: Where | str, why: str = "") -> None:
        """Append an item to a list that does not have it yet."""
        items = self._parent(path).setdefault(path[-1], [])
        if item not in items:
            self._note_source((*path, len(items)), where, why)
            items.append(item)

    def get(self, *path: str) -> Any:
        """Return the value at a path, or an empty dict if there is none."""
        found: Any = self.contract
        for key in path:
            found = found.get(key, {})
        return found

    def ask(
        self,
        question: str,
        fill: str = "",
        where: Where | str = "",
        *,
        about_tools: bool = False,
        is_fatal: bool = False,
    ) -> None:
        """Add an open question, unless it has been asked already."""
        new = Question(question, fill, str(where), about_tools, is_fatal)
        if new not in self.questions:
            self.questions.append(new)

    def _parent(self, path: tuple[str, ...]) -> Keys:
        parent = self.contract
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        return parent

    def _note_source(self, path: KeyPath, where: Where | str, why: str) -> None:
        self.sources[path] = f"{where} {why}" if why else str(where)


def split_location(error: InputError, path: PurePosixPath) -> tuple[Where, str]:
    """Take the `file:line: ` off an error's first line, because a question shows its location apart."""
    first_line = str(error).partition("\n")[0]
    located = re.match(rf".*?{re.escape(path.name)}(?::(\d+))?: (.*)", first_line)
    if located is None:
        return Where(str(path), 1), first_line
    return Where(str(path), int(located[1] or 1)), located[2]


def escaped(text: str) -> str:
    """Return text that a contract takes as it stands, without reading `${…}` in it as a placeholder."""
    return text.replace("${", "$${")


def without_empty(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value}


def short_form(keys: Keys) -> Any:
    """Return a tool or an agent as it is written: as just its entry, if it has no other key."""
    if list(keys) == ["entry"]:
        return keys["entry"]
    return keys
