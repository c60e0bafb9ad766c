"""The values that pass between the core and its plugins."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from orchestrator.errors import WorldUsageError
from orchestrator.values import exact
from orchestrator.wording import show, suggest

Row = dict[str, Any]
ColumnType = Literal["integer", "number", "text", "boolean", "date", "timestamp", "json", "bytes", "other"]
Status = Literal["ok", "refused", "crashed", "timeout"]
Origin = Literal["agent", "other_actor", "unknown"]
CallCode = Literal[
    "made", "not_run", "rejected", "upgraded", "no_result", "no_arguments", "name_only", "echo_or_repeat"
]
RESERVED = "_orch"
POSITION = "_position"
"""The column that a changed row of a list has, if it was moved or was added ahead of older rows. It counts from 1."""


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType = "other"
    nullable: bool = True
    has_default: bool = False
    generated: bool = False
    """The store numbers it from a counter."""
    computed: bool = False
    """The store derives it from the other columns."""
    unique: bool = False
    references: tuple[str, str] | None = None
    """The table and column that it is a foreign key to."""
    declared: str = ""
    """Its type in the engine's own words, such as `VARCHAR(20)`."""
    default: str = ""
    """Its default in the engine's own words, such as `'open'`."""
    choices: tuple[str, ...] = ()
    """The values of its type, if that is an enum."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    """The primary key. Without one, an edited row shows as a delete and an insert."""
    checks: tuple[str, ...] = ()
    """Its CHECK constraints in SQL, each after its name if it has one."""

    def column(self, name: str) -> Column:
        """The column of that name, in any letter case."""
        names = [column.name for column in self.columns]
        return self.columns[names.index(find_name(name, names, f"{self.name} has no column"))]


def find_name(name: str, known: Iterable[str], complaint: str) -> str:
    """Return the known name that is meant, in any letter case. Otherwise raise, starting with the `complaint`."""
    known = list(known)
    if name in known:
        return name
    alike = [other for other in known if other.lower() == name.lower()]
    if len(alike) != 1:
        raise WorldUsageError(f"{complaint} {name}. {suggest(name, known)}")
    return alike[0]


@dataclass(frozen=True)
class Change:
    """The net change to one row."""

    table: str
    op: Literal["insert", "update", "delete"]
    before: Row | None
    after: Row | None
    key: Row = field(default_factory=dict)
    """The row's primary key; empty if the table has none."""
    world: str = ""

    @property
    def row(self) -> Row:
        """The row as it last stood."""
        return self.after or self.before or {}

    @property
    def columns(self) -> list[str]:
        """The columns whose values differ."""
        before, after = self.before or {}, self.after or {}
        return [name for name in {**before, **after} if exact(before.get(name)) != exact(after.get(name))]

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"{self.op} {self.table} {show(self.row, 300)}"
        edits = (f"{c}: {show(self.before.get(c), 60)} → {show(self.after.get(c), 60)}" for c in self.columns)
        return f"update {self.table} {show(self.key)}  {', '.join(edits)}"


@dataclass(frozen=True)
class Event:
    """A change, with who made it and when it was first seen."""

    change: Change
    origin: Origin
    calls: int
    """How many of the agent's calls had begun by then."""
    seen: float
    """When it was seen, on the monotonic clock."""


@dataclass(frozen=True)
class Ending:
    """How a call ended."""

    status: Status
    result: Any = None
    detail: str = ""
    """Why the status is not `ok`."""
    blocked: str = ""
    """The address that the tool could not do without, and that the sandbox kept from it."""
    upgraded: bool = False
    """Whether its connection went on in another protocol, in which calls are not recorded."""


@dataclass(frozen=True)
class Effect:
    """What a fault does to a call."""

    runs: bool = False
    """Whether the tool's own code runs."""
    delay: float = 0.0
    """Seconds that the agent waits first."""
    error: Literal["unavailable", "rate_limited", "timeout", "invalid"] | None = None
    """What the agent gets in place of an answer, in the form that the tool's protocol has for it."""
    message: str = ""
    """The words of that error."""
    result: Any = None
    """The answer, if the tool does not run and there is no error."""


@dataclass(frozen=True)
class Call:
    """One outermost call of a tool."""

    tool: str
    args: dict[str, Any]
    status: Status
    result: Any = None
    detail: str = ""
    """Why the status is not `ok`."""
    fault: str | None = None
    """The kind of fault that it met. Its status and result are then what the agent saw."""
    turn: int = 1
    changes: tuple[Change, ...] | None = ()
    """What was committed while it ran; None if the worlds could not be read just then."""
    started: float = field(default=0.0, compare=False)
    """Seconds after the set-up ended."""
    seconds: float = field(default=0.0, compare=False)
    code: CallCode = "made"
    """`not_run` if a fault kept the tool from running, and `rejected` if the agent's framework did.

    `upgraded` if its connection went on in another protocol. The others say what an external agent did not report.
    """
    tool_status: Status | None = None
    """How the tool itself ended, if it ran and a fault then hid that from the agent."""
    blocked: str = ""
    """The address that the tool could not do without, and that the sandbox kept from it."""
    at: datetime | None = field(default=None, compare=False)
    """The time of day in its lease as it began."""
    seed: str = field(default="", compare=False)
    """What the chance in a Python tool followed."""
    world_error: str = ""
    """A world's error for the call's last statement or request, if that failed. Only the gate listens for it."""

    @property
    def has_args(self) -> bool:
        """Whether `args` are known. If not, they are empty."""
        return self.code not in ("no_arguments", "name_only")

    @property
    def has_result(self) -> bool:
        """Whether `result` and `status` are known. If not, the status is `ok`."""
        return self.code not in ("no_result", "name_only")

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={show(value, 80)}" for name, value in self.args.items())
        return f"{self.tool}({arguments})"


class QueryRow(tuple[Any, ...]):
    """A row of a query's answer, read by name or by position."""

    _names: tuple[str, ...]

    def __new__(cls, names: tuple[str, ...], values: Iterable[Any]) -> Self:
        row = super().__new__(cls, values)
        row._names = names
        return row

    def keys(self) -> tuple[str, ...]:
        return self._names

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index not in self._names:
                raise KeyError(f"the query has no column {index}. {suggest(index, self._names)}")
            index = self._names.index(index)
        return super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Mapping):
            return dict(zip(self._names, self, strict=True)) == other
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return QueryRow, (self._names, tuple(self))
