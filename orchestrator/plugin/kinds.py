"""What a world kind implements, and what it is given to do so."""

import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict

from .data import Change, Row, Table
from .errors import WorldQueryRejected, WorldUsageError
from .host import Host
from .text import read_text
from .values import matches

T = TypeVar("T")
CANARY = "_orch_canary"
Params = Sequence[Any] | Mapping[str, Any]


class Options(BaseModel):
    """The base of a model of keys in a user's file. An unknown key is an error that gives the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


OptionsT = TypeVar("OptionsT", bound=Options)


def _address(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z_][\w.-]*|127\.0\.0\.1):(\d{1,5})", text, re.ASCII)
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError(f"{text} is not a host's name and a port, such as localhost:5432")
    return text


Address = Annotated[str, AfterValidator(_address)]
"""`host:port`, at which an agent expects to find something."""


@dataclass(frozen=True)
class QueryLimits:
    seconds: float
    rows: int


class HelperError(Exception):
    """An exception in a helper's function. `kind` is the name of its class."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Helper(Protocol):
    def call(self, function: str, /, **args: Any) -> Any:
        """Run a function of the helper's module. Arguments and result are JSON values or bytes."""


class Peer(Protocol):
    """The sandbox's end of a connection, read and written like a socket."""

    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...


class Runtime(Protocol):
    """One sandbox, as one world sees it. It has no network and shares no folder with the host."""

    @property
    def folder(self) -> str:
        """A folder for this world that lasts from one lease to the next. The kind resets what it keeps there."""

    def in_repo(self, path: str) -> str:
        """Where a path, relative to the agent's working directory, is in its copy of the repo."""

    def put(self, path: str, source: Path | bytes) -> None:
        """Write a file inside the sandbox, with its folders."""

    def get(self, path: str, target: Path) -> None:
        """Copy a file out of the sandbox."""

    def helper(self, *sources: Path) -> Helper:
        """A process inside that has loaded these modules, and answers for the last one. It outlasts the lease.

        It runs in the agent's interpreter, so the modules keep to Python 3.9 and the standard library. Each can
        import those before it, relatively.
        """

    def route(self, serve: Callable[[Peer], socket.socket | None], address: Address | None = None) -> int:
        """Listen on loopback inside until the lease ends, and give the port. `address` is one of `Kind.addresses`.

        `serve` gets each connection on a thread of its own. If it returns a socket, the rest of the connection is
        carried to and from that.
        """

    def keep(self, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        """Something that lasts as long as this sandbox: entered on first use, and left when the sandbox ends."""


class Store(ABC):
    """One live world, for one lease.

    Raise `WorldUsageError` for what the caller got wrong, and `WorldUnavailable` if the store does not answer. The
    core checks table and column names first, and hides those that start with `_orch`.
    """

    placeholders: Mapping[str, Any] = {}
    """How the agent finds this world: a value for each of the kind's `placeholders`."""

    erasers: ClassVar[Sequence[str]] = ()
    """Queries that would erase the canary's marks. The gate checks that `query` refuses each."""

    @abstractmethod
    def tables(self) -> Sequence[Table]:
        """The tables as they are now, without the engine's own."""

    @abstractmethod
    def rows(self, table: str) -> Iterable[Row]:
        """The committed rows. A caller may stop early."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """Add rows."""

    @abstractmethod
    def delete(self, table: str, where: Row) -> int:
        """Remove the rows that have these values, or all if there are none. Gives how many."""

    @abstractmethod
    def freeze(self, folder: Path) -> None:
        """Save this world in an empty folder on the host, from which `Kind.open` can start it again."""

    def update(self, table: str, where: Row, values: Row) -> int:
        """Set values on the rows that have those of `where`. Gives how many."""
        found = [row for row in self.rows(table) if all(matches(v, row.get(name)) for name, v in where.items())]
        self.delete(table, where)
        self.insert(table, [{**row, **values} for row in found])
        return len(found)

    def count(self, table: str) -> int:
        return sum(1 for _ in self.rows(table))

    def changes(self) -> Sequence[Change] | None:
        """The net changes since the baseline; see `diff_rows`. With None, the core compares every row itself."""
        return None

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        """The column names and rows of one read. Raise `WorldQueryRejected` for anything that could change a world."""
        raise WorldQueryRejected("this kind of world takes no queries; read it with state()")

    def execute(self, text: str, params: Params) -> None:
        """Run and commit a `sql` step: a script, or one statement with parameters."""
        raise WorldUsageError("this kind of world runs no SQL; fill it with a `rows` step")

    def load(self, file: Path) -> Sequence[Path]:
        """Run a `file` step. Gives any other files that it read, so that an edit to one rebuilds the baseline."""
        self.execute(read_text(file), ())
        return ()

    def empty(self) -> None:
        """Remove every row that can be removed. The binding canary looks for a tool that notices."""
        for table in list(self.tables()) * 2:  # twice, as a trigger may refill a table
            with suppress(WorldUsageError):
                self.delete(table.name, {})

    def mark(self, token: str) -> None:
        """Leave the canary's mark where the agent's data lives."""
        self.insert(CANARY, [{"token": token}])

    def marks(self) -> list[str]:
        """The tokens of the marks that are there."""
        return [row["token"] for row in self.rows(CANARY)] if CANARY in [t.name for t in self.tables()] else []

    def counters(self) -> Mapping[str, Any]:
        """Whatever decides the next generated key. The canary checks that a reset restores it."""
        return {}

    def settle(self) -> None:  # noqa: B027
        """The agent has been killed: end its sessions, so that nothing changes while it is graded."""

    def close(self) -> None:  # noqa: B027
        """The lease has ended."""


class Kind(ABC, Generic[OptionsT]):
    """Makes one world of a contract. It lasts as long as the project, and `open` is called from many threads."""

    id: ClassVar[str]
    """What the contract gives as `kind`."""

    options_model: ClassVar[type[Options]] = Options
    """The world's keys in the contract, besides `kind`, `build`, `env` and `ignore`."""

    placeholders: ClassVar[Sequence[str]] = ()
    """The names that `${…}` can take from this world."""

    def __init__(self, name: str, options: OptionsT, host: Host) -> None:
        self.name = name
        self.options = options
        self.host = host

    @abstractmethod
    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        """A world exactly as it was frozen in `baseline`, sharing nothing with any other. With None, an empty one."""

    @classmethod
    def images(cls, options: OptionsT) -> Sequence[str]:
        """The images that it would ask `Host.container` for. `auto` takes Docker only if they can be had."""
        return ()

    @classmethod
    def addresses(cls, options: OptionsT) -> Sequence[Address]:
        """The hard-coded addresses at which it would answer. Inside the sandbox, their names lead to loopback."""
        return ()

    @classmethod
    def diagnose(cls) -> str:
        """For `orch doctor`: what it would use on this machine. Raise `WorldUnavailable` with the fix if it cannot."""
        return "needs nothing"

    def revive(self, baseline: Path) -> bool:
        """Get ready to open a baseline that an earlier run froze. With False, it is built again."""
        return True

    def fingerprint(self) -> str:
        """Whatever else a baseline depends on, such as the server's version. When it differs, the world is rebuilt."""
        return ""
