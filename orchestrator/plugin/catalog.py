"""Relates a tool's arguments to the baseline's columns, by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from orchestrator.formats.names import words
from orchestrator.records.data import Column, Row, Table
from orchestrator.values import frozen, jsonable, matches

_WEAKEST_RANK = 4
_FILLER = re.compile(r"(?<=...)(number|num|no|address|code|ref|reference|identifier)$")


@dataclass(frozen=True)
class Source:
    """A column of the baseline, with a sample of its table's rows."""

    world: str
    table: Table
    column: Column
    rows: Sequence[Row]

    @property
    def is_key(self) -> bool:
        return self.column.unique or self.column.name in self.table.key or self.column.references is not None

    @property
    def values(self) -> list[Any]:
        """The distinct values, as a tool would be given them."""
        values = (jsonable(row.get(self.column.name)) for row in self.rows)
        return list({frozen(value): value for value in values if value is not None}.values())

    def has(self, value: Any) -> bool:
        return any(matches(value, known) for known in self.values)


@dataclass(frozen=True)
class _Named:
    """A source, with its table's and its column's names in a form that ignores spelling."""

    source: Source
    table: str
    column: str

    @property
    def is_primary(self) -> bool:
        return self.source.table.key == (self.source.column.name,)


class Catalog:
    """The baseline's tables, each with a sample of its rows."""

    def __init__(
        self, samples: Mapping[str, Sequence[tuple[Table, Sequence[Row]]]], now: datetime | None = None
    ) -> None:
        self.now = now or datetime.now(UTC)
        """The time in the worlds."""
        self.sources: list[Source] = []
        for world, tables in samples.items():
            for table, rows in tables:
                columns = [column for column in table.columns if not _only_names_its_table(table, column, rows)]
                self.sources += [Source(world, table, column, rows) for column in columns]
        self._named = [_Named(source, _plain(source.table.name), _plain(source.column.name)) for source in self.sources]

    def columns(self, tool: str, argument: str) -> list[Source]:
        """The columns that an argument may stand for, likeliest first."""
        name = _plain(argument)
        ranked = []
        for named in self._named:
            rank = _rank(name, named)
            if rank is not None:
                ranked.append((rank, named))
        if all(rank == _WEAKEST_RANK for rank, _ in ranked):
            ranked = [(0, named) for named in self._named if _fits_loosely(name, named)] or ranked
        # Of equals, one in a table that the tool is named after comes first.
        subject = _plain(tool)
        ranked.sort(key=lambda pair: (pair[0], pair[1].table not in subject))
        return [named.source for _, named in ranked]

    def keys(self, tool: str, argument: str) -> Iterator[Source]:
        """The key columns among those. For an argument like `ticket_id` that matches none, every primary key."""
        candidates = self.columns(tool, argument)
        is_id = words(argument)[-1:] == ["id"]
        if is_id and not candidates:
            yield from (named.source for named in self._named if named.is_primary)
            return
        # The `name` of add_member is no reference to tags.name, if no member is named after a tag.
        own_values = []
        if not is_id:
            for source in candidates:
                if not source.is_key and _plain(source.table.name) in _plain(tool):
                    own_values += source.values[:20]
        for source in candidates:
            if source.is_key and (not own_values or any(source.has(value) for value in own_values)):
                yield source

    def key(self, tool: str, argument: str, value: Any) -> Source | None:
        """The key column in which this argument names an existing row, if it does."""
        for source in self.keys(tool, argument):
            if source.has(value):
                return source
        return None


def _plain(name: str) -> str:
    return "".join(words(name))


def _only_names_its_table(table: Table, column: Column, rows: Sequence[Row]) -> bool:
    """One value in memory is a row under its own name, and that is no key that a tool could be given."""
    return table.key == (column.name,) and len(rows) == 1 and rows[0].get(column.name) == table.name


def _rank(argument: str, named: _Named) -> int | None:
    """Return how well an argument's name fits a column, from 0 for the best; None if it does not."""
    names_for_the_key = (named.table + named.column, named.table + "id", named.table)
    if named.is_primary and argument in names_for_the_key:
        return 0
    if named.is_primary and argument == named.column:
        return 1
    if argument in (named.column, named.table + named.column):
        return 2
    if named.is_primary and argument.endswith(names_for_the_key):  # from_account_id
        return 3
    if len(named.column) > 2 and argument.endswith(named.column):  # new_address
        return _WEAKEST_RANK
    return None


def _fits_loosely(argument: str, named: _Named) -> bool:
    """`phone_number` fits a column `phone` and the other way round, and `order_number` fits the key of orders."""
    bare_argument = _FILLER.sub("", argument)
    bare_column = _FILLER.sub("", named.column)
    if named.is_primary and bare_argument == named.table:
        return True
    both_have_a_filler = bare_argument != argument and bare_column != named.column
    return not both_have_a_filler and bare_argument in (bare_column, named.table + bare_column)
