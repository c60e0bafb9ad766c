"""What has changed in a lease's worlds, as far as it is graded."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from orchestrator.plugin.kinds import Store
from orchestrator.records.data import RESERVED, Change, Row
from orchestrator.records.diff import diff_rows

Contents = dict[str, tuple[tuple[str, ...], list[Row]]]


def names_cover(names: Iterable[str], table: str, column: str | None = None) -> bool:
    """Whether a list of `table` and `table.column` entries has this one, in any letter case."""
    return (f"{table}.{column}" if column else table).lower() in map(str.lower, names)


def graded(change: Change, ignore: Sequence[str]) -> bool:
    if change.table.lower().startswith(RESERVED) or names_cover(ignore, change.table):
        return False
    only_ignored = ignore and all(names_cover(ignore, change.table, column) for column in change.columns)
    return change.op != "update" or not only_ignored


def _contents(store: Store) -> Contents:
    return {table.name: (table.key, list(store.rows(table.name))) for table in store.tables()}


class Differ:
    """Asks each store for its changes. For a store that has no way of its own, it compares every row."""

    def __init__(self) -> None:
        self._baselines: dict[str, Contents | None] = {}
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
        return [
            change
            for table, (key, _) in {**before, **after}.items()
            for change in diff_rows(table, key, before.get(table, ((), []))[1], after.get(table, ((), []))[1])
        ]
