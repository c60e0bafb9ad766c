"""The world handle."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Any, Protocol, overload

from orchestrator.errors import WorldReadOnly, WorldReservedName, WorldStateTooLarge, WorldUsageError
from orchestrator.records.data import RESERVED, Call, Change, QueryRow, Row, Table, find_name
from orchestrator.wording import show

from .kinds import Params, QueryLimits, Store


class Backing(Protocol):
    """What a handle needs of its lease."""

    @property
    def stores(self) -> Mapping[str, Store]: ...
    @property
    def query_limits(self) -> QueryLimits: ...
    def oversize(self, world: str, table: str) -> str | None: ...
    def now(self) -> datetime: ...
    def changes(self) -> list[Change]: ...
    def call(self, tool: str, args: dict[str, Any]) -> Call: ...


def _unreserved(name: str) -> str:
    if not isinstance(name, str):
        raise WorldUsageError(f"a name is text, not {show(name)}")
    if name.lower().startswith(RESERVED):
        raise WorldReservedName(f"{name}: names that start with {RESERVED} are orch's own")
    return name


class World:
    """One world of a lease. `world["name"]` is another world of the same lease."""

    def __init__(self, lease: Backing, name: str | None = None, *, writable: bool = True) -> None:
        self._lease = lease
        self._name = name
        self._writable = writable

    def __getitem__(self, name: str) -> "World":
        name = find_name(name, self._lease.stores, "the contract has no world")
        return World(self._lease, name, writable=self._writable)

    @property
    def name(self) -> str:
        if not self._lease.stores:
            raise WorldUsageError("the contract has no world")
        return self._name or next(iter(self._lease.stores))

    @property
    def _store(self) -> Store:
        return self._lease.stores[self.name]

    def read_only(self) -> "World":
        """The handle that `ready` and checks are given."""
        return World(self._lease, self._name, writable=False)

    def now(self) -> datetime:
        """The time in the lease, in UTC."""
        return self._lease.now()

    def tables(self) -> list[Table]:
        tables = self._store.tables() if self._lease.stores else ()
        return [table for table in tables if not table.name.lower().startswith(RESERVED)]

    def table(self, name: str) -> Table:
        """The table of that name, in any letter case."""
        tables = {table.name: table for table in self.tables()}
        return tables[find_name(_unreserved(name), tables, f"{self.name} has no table")]

    @overload
    def state(self) -> dict[str, list[Row]]: ...
    @overload
    def state(self, table: str) -> list[Row]: ...
    def state(self, table: str | None = None) -> list[Row] | dict[str, list[Row]]:
        """A table's rows, or every table's."""
        if table is None:
            return {each.name: self._rows(each.name) for each in self.tables()}
        return self._rows(self.table(table).name)

    def _rows(self, table: str) -> list[Row]:
        complaint = self._lease.oversize(self.name, table)
        if complaint:
            raise WorldStateTooLarge(complaint)
        return list(self._store.rows(table))

    def count(self, table: str) -> int:
        """How many rows a table has, however large it is."""
        return self._store.count(self.table(table).name)

    def query(self, sql: str, params: Params = ()) -> list[QueryRow]:
        """One guarded read, with the engine's own placeholders."""
        columns, rows = self._store.query(sql, params, self._lease.query_limits)
        names = tuple(columns)
        return [QueryRow(names, row) for row in rows]

    def changes(self) -> list[Change]:
        """The net changes since the lease began, or in a check since `setup` ended, apart from `ignore`.

        The handle of the lease itself gives those of every world; `world["name"]` gives that world's.
        """
        return [  # copies, so that one check cannot alter the evidence for the next
            replace(change, before=copy(change.before), after=copy(change.after))
            for change in self._lease.changes()
            if self._name in (None, change.world)
        ]

    def put(self, table: str, row: Mapping[str, Any]) -> None:
        """Insert a row."""
        found = self._table_to_write(table)
        self._store.insert(found.name, [_columns(found, row)])

    def change(self, table: str, id: Any, values: Mapping[str, Any], key: str | None = None) -> None:
        """Set values on the row whose primary key, or whose `key` column, is `id`. A compound key is a tuple."""
        found = self._table_to_write(table)
        if not values:
            raise WorldUsageError("change() needs at least one value to set")
        where = _where(found, id, key)
        _expect_rows(self._store.update(found.name, where, _columns(found, values)), found, where)

    def drop(self, table: str, id: Any, key: str | None = None) -> None:
        """Delete the row whose primary key, or whose `key` column, is `id`."""
        found = self._table_to_write(table)
        where = _where(found, id, key)
        _expect_rows(self._store.delete(found.name, where), found, where)

    def execute(self, sql: str, params: Params = ()) -> None:
        """Run and commit a script, or one statement with parameters."""
        self._require_writable("execute()")
        self._store.execute(sql, params)

    def call(self, tool: str, /, **args: Any) -> Call:
        """Call a tool of the contract. A refusal or a crash is a status, not an exception."""
        self._require_writable("call()")
        return self._lease.call(tool, args)

    def _require_writable(self, what: str) -> None:
        if not self._writable:
            raise WorldReadOnly(f"{what} is not possible on the read-only handle: a check cannot change what it grades")

    def _table_to_write(self, name: str) -> Table:
        self._require_writable("a write")
        return self.table(name)


def _columns(table: Table, values: Mapping[str, Any]) -> Row:
    if not isinstance(values, Mapping):
        raise WorldUsageError(f"a row of {table.name} is a mapping of columns to values, not {show(values)}")
    return {table.column(_unreserved(name)).name: value for name, value in values.items()}


def _where(table: Table, id: Any, key: str | None) -> Row:
    if key is not None:
        return _columns(table, {key: id})
    if isinstance(id, Mapping) and id:
        return _columns(table, id)
    if not table.key:
        raise WorldUsageError(f'{table.name} has no primary key. Say which column names the row: key="column"')
    values: Sequence[Any] = id if isinstance(id, list | tuple) else [id]
    if len(values) != len(table.key):
        raise WorldUsageError(f"the key of {table.name} is ({', '.join(table.key)}); give one value for each")
    return dict(zip(table.key, values, strict=True))


def _expect_rows(number: int, table: Table, where: Row) -> None:
    if not number:
        raise WorldUsageError(f"{table.name} has no row with {show(where)}")
