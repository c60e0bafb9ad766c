"""The things that an expression can turn out to be."""

import ast
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from .scopes import Scope
from .source import Module, Where

REPO = "/<repo>"
"""Where `__file__` is taken to be."""


@dataclass(frozen=True)
class Setting:
    """An environment variable."""

    name: str
    default: "Text | None" = field(compare=False)
    where: Where = field(compare=False)
    required: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Text:
    """A string, a path or a number. None stands for a part that is not known."""

    parts: tuple[str | Setting | None, ...]

    @property
    def literal(self) -> str | None:
        return "".join(self.parts) if all(isinstance(part, str) for part in self.parts) else None  # type: ignore[arg-type]

    @property
    def settings(self) -> list[Setting]:
        return [part for part in self.parts if isinstance(part, Setting)]

    @property
    def usual(self) -> str:
        """What it is when no variable is set, with `?` for what is not known."""
        parts = (part.default.usual if isinstance(part, Setting) and part.default else part for part in self.parts)
        return "".join(part if isinstance(part, str) else "?" for part in parts)


@dataclass(frozen=True)
class Library:
    """Something that is imported from outside the repo."""

    dotted: str


@dataclass(frozen=True)
class Made:
    """What a call to a library gave. A method's result is named after what made its object."""

    dotted: str
    call: ast.Call
    scope: Scope


@dataclass(frozen=True)
class Class:
    scope: Scope


@dataclass(frozen=True)
class Instance:
    scope: Scope
    """Its class's."""
    call: ast.Call | None = None
    caller: Scope | None = None


@dataclass(frozen=True)
class Function:
    scope: Scope
    owner: Instance | None = None


@dataclass(frozen=True, eq=False)
class Items:
    values: "tuple[Value, ...]"
    places: "tuple[list[Value], ...]" = ()
    """For a tuple, what stands at each position."""


@dataclass(frozen=True)
class Entries:
    """A dict. Its keys and values are left as they are written, so that a large one costs nothing."""

    pairs: tuple[tuple[ast.AST, ast.AST], ...] = field(compare=False)
    scope: Scope
    node: ast.AST


Value = Text | Library | Made | Class | Instance | Function | Items | Entries | Module | PurePosixPath
