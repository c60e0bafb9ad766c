"""What has changed in a lease's worlds, as far as it is graded."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.plugin.kinds import Store
from orchestrator.records.data import RESERVED, Change, Row
from orchestrator.records.definitions import SCHEMA
from orchestrator.records.diff import diff_rows
from orchestrator.records.json_paths import patterns_in, without
from orchestrator.values import exact


@dataclass(frozen=True)
class _TableContents:
    key: Sequence[str] = ()
    rows: Sequence[Row] = ()


def names_cover(names: Iterable[str], table: str, column: str | None = None) -> bool:
    """Whether a list of `table` and `table.column` entries has this one, in any letter case."""
    wanted = f"{table}.{column}" if column else table
    return any(name.lower() == wanted.lower() for name in names)


def graded(change: Change, ignore: Sequence[str]) -> bool:
    """Whether a change counts, given its world's `ignore`."""
    if change.table.lower().startswith(RESERVED) or names_cover(ignore, change.table):
        return False
    if change.table == SCHEMA.name:
        table, name = change.row.get("table", ""), change.row.get("name", "")
        return not (names_cover(ignore, table) or (table or name).lower().startswith(RESERVED))
    if change.op != "update" or not ignore:
        return True
    for column in change.columns:
        patterns = patterns_in(ignore, change.table, column)
        before, after = (exact(without((row or {}).get(column), patterns)) for row in (change.before, change.after))
        if before != after:
            return True
    return False


class Differ:
    """Asks each store for its changes. For a store that has no way of its own, it compares every row."""

    def __init__(self) -> None:
        self._baselines: dict[str, dict[str, _TableContents] | None] = {}
        """Each world's rows as it was first opened; None if its store finds its own changes."""
        self._lock = threading.Lock()

    def opened(self, world: str, store: Store) -> None:
        with self._lock:
            if world not in self._baselines:
                self._baselines[world] = _contents(store) if store.changes() is None else None

    def changes(self, stores: Mapping[str, Store]) -> list[Change]:
        return [replace(change, world=world) for world, store in stores.items() for change in self._of(world, store)]

    def _of(self, world: str, store: Store) -> Sequence[Change]:
        before = self._baselines[world]
        if before is None:
            return store.changes() or ()
        after = _contents(store)
        absent = _TableContents()
        changes = []
        for name, latest in {**before, **after}.items():
            changes += diff_rows(name, latest.key, before.get(name, absent).rows, after.get(name, absent).rows)
        return changes


def _contents(store: Store) -> dict[str, _TableContents]:
    return {table.name: _TableContents(table.key, list(store.rows(table.name))) for table in store.tables()}
