"""How the items of a mapping or a list become rows, and how two states of one differ."""

import marshal
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from orchestrator.plugin import Change, Column, ColumnType, Row, Table, WorldUsageError, diff_rows

Item = tuple[Any, Any]
"""A key, which is None in a list, and a value. Both are JSON values."""
Shape = Literal["mapping", "list", "single"]
VALUE = "value"
_TYPES: dict[type, ColumnType] = {bool: "boolean", int: "integer", float: "number", str: "text"}


class OpenTable(Table):
    """Any row may gain a field, so a column that no row has yet is empty rather than unknown."""

    def column(self, name: str) -> Column:
        try:
            return super().column(name)
        except WorldUsageError:
            return Column(name)


def _likely_keys(table: str, fields: Sequence[str]) -> list[str]:
    """Return the fields that are named like the table's key: `id` first, then the like of `order_id` for orders.

    A `customer_id` there is no key, however distinct its values.
    """
    subject = re.sub(r"[\W_]", "", table).lower()

    def is_own(field: str) -> bool:
        named = re.fullmatch(r"(.*?)(id|key|number|no|code|sku|uuid)", re.sub(r"[\W_]", "", field).lower())
        return named is not None and named[1].removesuffix("y") in subject

    return sorted(filter(is_own, fields), key=lambda field: (field.lower() != "id", not field.lower().endswith("id")))


def _is_unique(field: str, records: Sequence[Row]) -> bool:
    """Return whether every record has a value of its own for a field, which is a number or text that is not empty."""
    values = (record.get(field) for record in records)
    distinct = {value for value in values if type(value) in (int, float, str) and value != ""}
    return len(distinct) == len(records)


@dataclass(frozen=True)
class Layout:
    """How a collection's items become rows. It is settled on the baseline, so an agent cannot change a table's key."""

    shape: Shape
    key: str | None
    added: bool = False
    """Whether the key column is no field of the items."""
    bare: bool = False
    """Whether the items are plain values and not records."""

    @classmethod
    def of(cls, name: str, shape: Shape, items: Sequence[Item]) -> "Layout":
        records = [value for _, value in items if isinstance(value, dict)]
        bare = bool(items) and not records
        fields = list(records[0]) if records and len(records) == len(items) else []
        likely = _likely_keys(name, fields)
        if shape == "list":
            for field in likely:
                if _is_unique(field, records):
                    return cls(shape, field)
            return cls(shape, None, bare=bare)
        for field in (*likely, *fields):
            # One small number that equals its key may be chance; text hardly is.
            if all(field in value and str(value[field]) == str(key) for key, value in items) and (
                field in likely or len(items) > 2 or field.lower().endswith("id") or isinstance(records[0][field], str)
            ):
                return cls(shape, field)
        return cls(shape, "_key" if any("id" in row for row in records) else "id", added=True, bare=bare)

    def row(self, item: Item) -> Row:
        key, value = item
        fields = value if isinstance(value, dict) else {VALUE: value}
        if self.shape == "list" or self.key is None:
            return fields
        if self.key not in fields:
            return {self.key: key, **fields}
        if str(fields[self.key]) == str(key):
            return fields
        return {**fields, self.key: key, f"{self.key}_field": fields[self.key]}

    def item(self, row: Row) -> Item:
        key = row.get(self.key) if self.key and self.shape != "list" else None
        fields = {name: value for name, value in row.items() if not (self.added and name == self.key)}
        return key, fields[VALUE] if self.bare and list(fields) == [VALUE] else fields


def _copy(row: Row) -> Row:
    copied: Row = marshal.loads(marshal.dumps(row))  # several times as fast as deepcopy
    return copied


def _type(values: list[Any]) -> ColumnType:
    types = {_TYPES.get(type(value), "json") for value in values if value is not None}
    if types == {"integer", "number"}:
        return "number"
    if len(types) == 1:
        return types.pop()
    return "other"


@dataclass(frozen=True, eq=False)
class Collection:
    """A table at one moment. Leases share it, so rows leave it only as copies."""

    name: str
    layout: Layout
    items: Sequence[Item]
    digests: Sequence[Hashable] | None = None
    """For each item, something that is equal only for equal items."""
    header: Sequence[str] = ()
    """Columns that it has even with no row."""

    def rows(self) -> Iterator[Row]:
        return (_copy(self.layout.row(item)) for item in self.items)

    @cached_property
    def table(self) -> Table:
        key = (self.layout.key,) if self.layout.key else ()
        values: dict[str, list[Any]] = {name: [] for name in (*self.header, *key)}
        for item in self.items:
            for name, value in self.layout.row(item).items():
                values.setdefault(name, []).append(value)
        columns = (
            Column(name, "text" if name in self.header else _type(found), nullable=name not in key)
            for name, found in values.items()
        )
        return OpenTable(self.name, tuple(columns), key)

    @cached_property
    def fingerprints(self) -> Sequence[Hashable]:
        return [repr(item) for item in self.items] if self.digests is None else self.digests

    def _rows_not_in(self, other: "Collection | None") -> Iterator[Row]:
        shared = Counter(other.fingerprints if other and other.layout == self.layout else ())
        for mark, item in zip(self.fingerprints, self.items, strict=True):
            if shared[mark]:
                shared[mark] -= 1
            else:
                yield _copy(self.layout.row(item))


def differences(before: Collection | None, after: Collection | None) -> list[Change]:
    either = after or before
    if before is after or either is None:
        return []
    key = [either.layout.key] if either.layout.key else []
    return diff_rows(
        either.name, key, before._rows_not_in(after) if before else (), after._rows_not_in(before) if after else ()
    )
