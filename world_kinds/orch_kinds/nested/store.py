"""Reads, diffs and writes for any store that can show itself as collections."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.plugin import POSITION, Change, Row, Store, Table, WorldUsageError, jsonable, matches, show

from .collection import VALUE, Collection, Item, differences
from .order import ListOrders


@dataclass(frozen=True)
class Edit:
    """One write to a collection. Items are named by their position in it."""

    removed: Sequence[int] = ()
    patched: Mapping[int, Row] = field(default_factory=dict)
    """Fields to set on a record."""
    replaced: Mapping[int, object] = field(default_factory=dict)
    added: Sequence[Item] = ()


class NestedStore(Store):
    def __init__(self, baseline: Mapping[str, Collection] | None) -> None:
        self._baseline = baseline
        self._orders = ListOrders(baseline or {})

    @abstractmethod
    def _collections(self) -> Mapping[str, Collection]:
        """Return the collections as they are now. One that has not changed should be the same object as before."""

    @abstractmethod
    def _apply(self, collection: Collection, edit: Edit) -> None: ...

    def _to_write(self, table: str) -> Collection:
        found = self._collections().get(table)
        if found is None:
            raise WorldUsageError(f"{table} has been removed, so it cannot be written to")
        return found

    def tables(self) -> list[Table]:
        """A table or a column of the baseline stays known when it is gone, so that a check on it fails, not breaks."""
        tables = {name: collection.table for name, collection in (self._baseline or {}).items()}
        for name, collection in self._collections().items():
            known = tables[name].columns if name in tables else ()
            columns = {column.name: column for column in (*known, *collection.table.columns)}
            tables[name] = replace(collection.table, columns=tuple(columns.values()))
        return list(tables.values())

    def rows(self, table: str) -> Iterator[Row]:
        found = self._collections().get(table)
        return found.rows() if found else iter(())

    def count(self, table: str) -> int:
        found = self._collections().get(table)
        return len(found.items) if found else 0

    def changes(self) -> list[Change]:
        if self._baseline is None:
            return []
        before = self._baseline
        after = {name: self._orders.with_positions(collection) for name, collection in self._collections().items()}
        return [change for name in {**before, **after} for change in differences(before.get(name), after.get(name))]

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        collection, rows = self._to_write(table), jsonable(rows)
        _require_no_position(collection, rows)
        _require_free_keys(collection, rows)
        self._apply(collection, Edit(added=[collection.layout.item(row) for row in rows]))

    def delete(self, table: str, where: Row) -> int:
        collection = self._to_write(table)
        found = _matching(collection, where)
        if found:
            self._apply(collection, Edit(removed=list(found)))
        return len(found)

    def update(self, table: str, where: Row, values: Row) -> int:
        collection, values = self._to_write(table), jsonable(values)
        _require_no_position(collection, [values])
        layout, found = collection.layout, _matching(collection, where)
        if (
            layout.key
            and layout.key in values
            and not all(matches(values[layout.key], row.get(layout.key)) for row in found.values())
        ):
            moved = [{**row, **values} for row in found.values()]
            _require_free_keys(collection, moved)
            if layout.shape != "list":
                self._apply(collection, Edit(list(found), added=[layout.item(row) for row in moved]))
                return len(found)
        else:
            values = {name: value for name, value in values.items() if name != layout.key}
        bare = [index for index in found if not isinstance(collection.items[index][1], dict)]
        if bare and values.keys() - {VALUE}:
            raise WorldUsageError(f"the rows of {table} are plain values, so only `{VALUE}` can be set")
        if found and values:
            patched = dict.fromkeys(found.keys() - bare, values)
            self._apply(collection, Edit(patched=patched, replaced=dict.fromkeys(bare, values.get(VALUE))))
        return len(found)


def _matching(collection: Collection, where: Row) -> dict[int, Row]:
    rows = enumerate(map(collection.layout.row, collection.items))
    return {index: row for index, row in rows if all(matches(value, row.get(name)) for name, value in where.items())}


def _require_no_position(collection: Collection, rows: Sequence[Row]) -> None:
    if collection.layout.shape == "list" and any(POSITION in row for row in rows):
        raise WorldUsageError(f"{POSITION} only shows where a tool put a row of {collection.name}. Use that tool.")


def _require_free_keys(collection: Collection, rows: Sequence[Row]) -> None:
    layout = collection.layout
    if layout.shape == "single":
        raise WorldUsageError(f"{collection.name} is one value, not a collection. Set it with change().")
    if layout.key is None:
        return
    taken = {str(layout.row(item).get(layout.key)) for item in collection.items}
    for row in rows:
        if row.get(layout.key) is None:
            raise WorldUsageError(f"a row of {collection.name} needs its key, {layout.key}: {show(row)}")
        if str(row[layout.key]) in taken:
            raise WorldUsageError(f"{collection.name} already has a row with {layout.key} {show(row[layout.key])}")
        taken.add(str(row[layout.key]))
