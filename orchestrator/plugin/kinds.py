"""What a world kind implements, and what it is given to do so."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from orchestrator.errors import WorldQueryRejected, WorldUsageError
from orchestrator.formats.text import read_text
from orchestrator.records.data import Change, Ending, Row, Table
from orchestrator.values import matches

from .host import Host
from .runtime import Address, Runtime

CANARY = "_orch_canary"
Params = Sequence[Any] | Mapping[str, Any]


class Options(BaseModel):
    """The base of a model of keys in a user's file. An unknown key is an error that gives the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    quoting: ClassVar[dict[str, Callable[[str, Any], str]]] = {}
    """For fields in a language of their own: given the text so far and a `${…}` value, how to write the value."""


OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class QueryLimits:
    seconds: float
    rows: int


@dataclass(frozen=True)
class Sample:
    world: Mapping[str, Any]
    """A world's keys as in a contract, without `kind`. It should come out with a table that has a few rows."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The repo's files, by path."""
    tools: Mapping[str, Any] = field(default_factory=dict)
    """Tools as in a contract, each with an `example`. The world's name is `sample`."""


class Listener(Protocol):
    """Is told how the statements or requests of the repo's code end; see `Store.listen`. Any thread may call it."""

    def failed(self, error: str) -> None:
        """One was answered with an error. Give the engine's own words."""

    def succeeded(self) -> None:
        """One read or wrote data. Leave out what a driver sends after any error, such as a rollback."""


class Store(ABC):
    """One live world, for one lease.

    Raise `WorldUsageError` for what the caller got wrong, and `WorldUnavailable` if the store does not answer, or
    `WorldWrecked` if its data has been made unreadable. The core checks table and column names first, and hides those
    that start with `_orch`.
    """

    placeholders: Mapping[str, Any] = {}
    """How the agent finds this world: a value for each of the kind's `placeholders`."""

    markable: bool = True
    """Whether `mark` works. If not, and it has tables, the canary writes through one of the tools."""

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
        """The net changes since the baseline; see `diff_rows` and `schema_changes`.

        With None, the core compares every row itself.
        """
        return None

    def query(self, text: str, params: Params, limits: QueryLimits) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        """The column names and rows of one read. Raise `WorldQueryRejected` for anything that could change a world."""
        raise WorldQueryRejected("this kind of world takes no queries; read it with state()")

    def execute(self, text: str, params: Params) -> None:
        """Run and commit a `sql` step: a script, or one statement with parameters."""
        raise WorldUsageError("this kind of world runs no SQL; fill it with a `rows` step")

    def load(self, file: Path) -> Sequence[Path]:
        """Run a `file` step, reading with `read_text` or `open_input`. Gives any other files that it read.

        An edit to one of those rebuilds the baseline. For proofs, resuming and regrading, see `Kind.included_files`.
        """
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

    def listen(self, listener: Listener) -> None:  # noqa: B027
        """Until the lease ends, report how each statement or request ends, before the repo's code has the answer.

        The gate calls this before `start`, to catch a tool that hides its errors. Proofs and trials never do.
        """

    def start(self) -> None:  # noqa: B027
        """Get ready for the repo's code. Called before every call, agent and command, and once its build has run.

        Costly work belongs here and not in `open`, as many leases never get this far.
        """

    def tools(self) -> Mapping[str, Mapping[str, Any] | str]:
        """If the kind `serves_tools`: each tool's JSON Schema, or for one in the contract, why it cannot be reached."""
        return {}

    def call(self, tool: str, args: dict[str, Any]) -> Ending:
        """Call one of `tools` within `Runtime.tool_time`, and refuse any other. The core records this call itself."""
        return Ending("refused", detail=f"there is no tool {tool}")

    def gather(self) -> None:  # noqa: B027
        """The agent is about to be killed: take what is needed out of its process."""

    def settle(self) -> None:  # noqa: B027
        """The agent has been killed: finish its requests and end its sessions, so that grading sees no change."""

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

    runs_code: ClassVar[bool] = False
    """Whether it reads or runs the repo's own files, so that an edit to any of them rebuilds the baseline."""

    backslash_escapes: ClassVar[bool] = False
    """Whether a backslash is an escape in its SQL's literals, so that one in a `${…}` value has to be doubled."""

    serves_tools: ClassVar[bool] = False
    """Whether its worlds offer tools; see `Store.tools`."""

    in_one_process: ClassVar[bool] = False
    """Whether its worlds live in the process of an `entry` agent, so that no other process can share them."""

    def __init__(self, name: str, options: OptionsT, host: Host) -> None:
        self.name = name
        self.options = options
        self.host = host

    @abstractmethod
    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        """A world exactly as it was frozen in `baseline`, sharing nothing with any other. With None, an empty one."""

    @classmethod
    def uses(cls, options: OptionsT) -> Sequence[str]:
        """The worlds behind this one. They are opened, built and started before it, and closed after it."""
        return ()

    @classmethod
    def stands_in(cls, options: OptionsT) -> bool:
        """Whether the world only imitates something. Reports say so."""
        return False

    @classmethod
    def bypass(cls, options: OptionsT, *, may_have_own_copy: bool) -> str:
        """If an agent could call its tools without being recorded: what the user can do to rule that out.

        Checks on those calls are then `unknown` once the world changes outside every call. `may_have_own_copy` says
        that the agent is a program of its own, in any language, and that none of its calls reached this world.
        """
        return ""

    @classmethod
    def images(cls, options: OptionsT) -> Sequence[str]:
        """The images that it would ask `Host.container` for. `auto` takes Docker only if they can be had."""
        return ()

    @classmethod
    def addresses(cls, options: OptionsT) -> Sequence[Address]:
        """The hard-coded addresses at which it would answer. Inside the sandbox, their names lead to loopback."""
        return ()

    @classmethod
    def files(cls, options: OptionsT, repo: Path) -> Sequence[Path]:
        """The user's files that its options name, and that a build reads with `read_text` or `open_input`.

        They are copied as a command starts, and every fingerprint covers the copies.
        """
        return ()

    @classmethod
    def included_files(cls, file: Path) -> Sequence[Path]:
        """The other files that `Store.load` would read with this one. They are copied and fingerprinted with it."""
        return ()

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        """Small worlds of this kind, on which `orch plugin check` tries it."""
        return ()

    @classmethod
    def diagnose(cls) -> str:
        """For `orch doctor`: what it would use on this machine. Raise `WorldUnavailable` with the fix if it cannot."""
        return "needs nothing"

    def revive(self, baseline: Path) -> bool:
        """Get ready to open a baseline that an earlier run froze. With False, it is built again."""
        return True

    def clock_obstacle(self) -> str:
        """Why its worlds cannot tell a time that orch sets. With any obstacle, every lease runs on real time.

        Give an empty string if a world never tells the time, runs in the sandbox, or uses `Runtime.follow_clock`.
        """
        return f"the kind {self.id} does not say that it can follow one"

    def fingerprint(self) -> str:
        """Whatever else a baseline depends on, such as the server's version. When it differs, the world is rebuilt."""
        return ""
