"""A store that the source connects to."""

from dataclasses import dataclass

from ..flow.source import Where
from .compose import Container
from .connections import Connection
from .engines import Engine


@dataclass
class FoundStore:
    """One database, with every connection to it. It becomes the world of the same name."""

    name: str
    engine: Engine
    where: Where
    container: Container | None
    file: str | None
    """For SQLite, its default file, relative to the repo."""
    connections: list[Connection]
