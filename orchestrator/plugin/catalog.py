"""Relates a tool's arguments to the baseline's columns, by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.records.data import Column, Row, Table
from orchestrator.values import frozen, jsonable, matches

_BY_ENDING = 4
_FILLER = re.compile(r"(?<=...)(number|num|no|address|code|ref|reference|identifier)$")


def words(name: str) -> list[str]:
    """`OrderItems`, `order_items` and `orderItem` all give order, item."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", name.rpartition(".")[2])
    return [_singular(part.lower()) for part in parts]


def _singular(word: str) -> str:
    for plural, singular in (
        ("ies", "y"),
        ("sses", "ss"),
        ("uses", "us"),
        ("xes", "x"),
        ("ches", "ch"),
        ("shes", "sh"),
    ):
        if word.endswith(plural):
            return word.removesuffix(plural) + singular
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")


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
        return any(matches(value, one) for one in self.values)


class Catalog:
    """The baseline's tables, each with a sample of its rows."""

    def __init__(self, samples: Mapping[str, Sequence[tuple[Table, Sequence[Row]]]]) -> None:
        self.sources = [
            Source(world, table, column, rows)
            for world, tables in samples.items()
            for table, rows in tables
            for column in table.columns
            # One value in memory is a row under its own name, and that is no key that a tool could be given.
            if not (table.key == (column.name,) and len(rows) == 1 and rows[0].get(column.name) == table.name)
        ]
        self._names = [("".join(words(one.table.name)), "".join(words(one.column.name)), one) for one in self.sources]

    def columns(self, tool: str, argument: str) -> list[Source]:
        """The columns that an argument may stand for, likeliest first."""
        name, subject = "".join(words(argument)), "".join(words(tool))
        ranked = [
            (rank, table not in subject, index)
            for index, (table, column, source) in enumerate(self._names)
            if (rank := _rank(name, table, column, source)) is not None
        ]
        if all(rank == _BY_ENDING for rank, *_ in ranked):
            ranked = [
                (0, table not in subject, index)
                for index, (table, column, source) in enumerate(self._names)
                if _loosely(name, table, column, source)
            ] or ranked
        return [self.sources[index] for *_, index in sorted(ranked)]

    def keys(self, tool: str, argument: str) -> Iterator[Source]:
        """The key columns among those. For an argument like `ticket_id` that matches none, every primary key."""
        named = self.columns(tool, argument)
        # The `name` of add_member is no reference to tags.name, if no member is named after a tag.
        subject = "".join(words(tool))
        own = [one for one in named if not one.is_key and "".join(words(one.table.name)) in subject]
        plain = [value for one in own for value in one.values[:20]] if words(argument)[-1:] != ["id"] else []
        yield from (source for source in named if source.is_key and (not plain or any(map(source.has, plain))))
        if not named and words(argument)[-1:] == ["id"]:
            yield from (source for source in self.sources if source.table.key == (source.column.name,))

    def key(self, tool: str, argument: str, value: Any) -> Source | None:
        """The key column in which this argument names an existing row, if it does."""
        return next((source for source in self.keys(tool, argument) if source.has(value)), None)


def _rank(argument: str, table: str, column: str, source: Source) -> int | None:
    primary = source.table.key == (source.column.name,)
    if primary and argument in (table + column, table + "id", table):
        return 0
    if argument == column:
        return 1 if primary else 2
    if argument == table + column:
        return 2
    if primary and argument.endswith((table + column, table + "id", table)):  # from_account_id
        return 3
    return _BY_ENDING if len(column) > 2 and argument.endswith(column) else None  # new_address


def _loosely(argument: str, table: str, column: str, source: Source) -> bool:
    """`phone_number` for a column `phone` and the other way round, and `order_number` for the key of orders."""
    bare, plain = _FILLER.sub("", argument), _FILLER.sub("", column)
    if bare == table and source.table.key == (source.column.name,):
        return True
    return (bare == argument or plain == column) and bare in (plain, table + plain)
