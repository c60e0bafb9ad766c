"""The things that an expression can turn out to be."""

import ast
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from .scopes import Scope
from .source import Module, Where

REPO = "/<repo>"
"""The folder that `__file__` is taken to be under."""


@dataclass(frozen=True)
class Setting:
    """An environment variable that the source reads."""

    name: str
    default: "Text | None" = field(compare=False)
    where: Where = field(compare=False)
    required: bool = field(default=False, compare=False)

    @property
    def default_text(self) -> str:
        """Its default as `Text.by_default` spells it, or nothing if it has none."""
        return self.default.by_default if self.default else ""


@dataclass(frozen=True)
class Text:
    """A string, a path or a number, as the parts that it is put together from. None is a part that is not known."""

    parts: tuple[str | Setting | None, ...]

    @property
    def literal(self) -> str | None:
        """The whole text, if every part is written out in the source."""
        written = [part for part in self.parts if isinstance(part, str)]
        if len(written) < len(self.parts):
            return None
        return "".join(written)

    @property
    def settings(self) -> list[Setting]:
        return [part for part in self.parts if isinstance(part, Setting)]

    @property
    def by_default(self) -> str:
        """The text when no variable is set, with `?` for each part that is not known."""
        return self.spell(unknown="?")

    def spell(self, unknown: str) -> str:
        """Return the text when no variable is set, with `unknown` for each part that is not known."""
        pieces = []
        for part in self.parts:
            if isinstance(part, str):
                pieces.append(part)
            elif part and part.default:
                pieces.append(part.default.spell(unknown))
            else:
                pieces.append(unknown)
        return "".join(pieces)


@dataclass(frozen=True)
class Library:
    """Something that is imported from outside the repo."""

    dotted: str


@dataclass(frozen=True)
class LibraryObject:
    """The result of a call to a library. A method's result is named after the call that made its object."""

    dotted: str
    call: ast.Call
    scope: Scope

    @property
    def where(self) -> Where:
        return self.scope.at(self.call)


@dataclass(frozen=True)
class Class:
    """A class of the repo."""

    scope: Scope


@dataclass(frozen=True)
class Instance:
    """An instance of a class of the repo, with the call that made it if that is known."""

    scope: Scope
    """The scope of its class."""
    call: ast.Call | None = None
    caller: Scope | None = None


@dataclass(frozen=True)
class Function:
    """A function of the repo. A bound method has an owner."""

    scope: Scope
    owner: Instance | None = None


@dataclass(frozen=True, eq=False)
class Items:
    """A list, a set or a tuple."""

    values: "tuple[Value, ...]"
    by_position: "tuple[list[Value], ...]" = ()
    """For a tuple, the values at each position."""


@dataclass(frozen=True)
class Entries:
    """A dict. Its keys and values are left as they are written, so that a large one costs nothing."""

    pairs: tuple[tuple[ast.AST, ast.AST], ...] = field(compare=False)
    scope: Scope
    node: ast.AST

    @classmethod
    def of_literal(cls, node: ast.Dict, scope: Scope) -> "Entries":
        """Return the entries that a dict literal writes out, without any that it takes in with `**`."""
        pairs = tuple((key, value) for key, value in zip(node.keys, node.values, strict=True) if key)
        return cls(pairs, scope, node)


Value = Text | Library | LibraryObject | Class | Instance | Function | Items | Entries | Module | PurePosixPath


def creation_scope(created: LibraryObject | Instance) -> Scope:
    """Return the scope that makes an object. For an instance that is not seen being made, that is its class."""
    if isinstance(created, Instance) and created.caller:
        return created.caller
    return created.scope
