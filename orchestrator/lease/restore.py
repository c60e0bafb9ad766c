"""Brings the worlds to the state that a list of changes describes.

Writing a row can fire a trigger or wait on a foreign key, so nothing is replayed in order. The worlds are compared with
what is wanted, the difference is written, and that is repeated until none is left.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from orchestrator.errors import WorldUsageError
from orchestrator.records.data import Change, Row, Table
from orchestrator.records.diff import with_rows
from orchestrator.values import frozen, jsonable

from .lease import Lease

_PASSES = 6


def restore(lease: Lease, wanted: Sequence[Change]) -> set[tuple[str, str]]:
    """Make `wanted` the changes since the set-up. Return each world and table in which that did not succeed."""
    to_write = _difference(lease.all_changes(), wanted)
    for _ in range(_PASSES):
        if not to_write:
            break
        for change in to_write:
            with suppress(WorldUsageError):
                _write(lease, change)
        tried = to_write
        to_write = _difference(lease.all_changes(), wanted)
        if to_write == tried:
            break
    return {(change.world, change.table) for change in to_write}


def _difference(present: Sequence[Change], wanted: Sequence[Change]) -> list[Change]:
    """Return the writes that lead from one list of changes to the other. Present ones are undone, last first."""
    present_by_row = _by_row(present)
    wanted_by_row = _by_row(wanted)
    writes = []
    for row in dict.fromkeys([*reversed(present_by_row), *wanted_by_row]):
        current = present_by_row.get(row)
        target = wanted_by_row.get(row)
        if _effect(current) != _effect(target):
            writes.append(_write_between(current, target))
    return writes


def _write_between(current: Change | None, target: Change | None) -> Change:
    if current is None:
        assert target
        return with_rows(target, target.before, target.after)
    if target is None:
        return with_rows(current, current.after, current.before)
    after = target.after
    if current.before and target.before and target.after:
        after = {**current.before, **{name: target.after.get(name) for name in target.columns}}
    return with_rows(current, current.after, after)


def _effect(change: Change | None) -> Hashable:
    """Return the values that a change set, as JSON has them. A baseline's other values may differ between builds."""
    if change is None:
        return None
    if change.after is None:
        return change.op
    return frozen(jsonable({name: change.after.get(name) for name in change.columns}))


def _by_row(changes: Sequence[Change]) -> dict[Hashable, Change]:
    """Equal rows of a table with no key are told apart by counting them."""
    seen: Counter[Hashable] = Counter()
    by_row: dict[Hashable, Change] = {}
    for change in changes:
        row = change.world, change.table, frozen(jsonable(change.key or [change.op, change.row]))
        seen[row] += 1
        by_row[row, seen[row]] = change
    return by_row


def _write(lease: Lease, change: Change) -> None:
    store = lease.stores[change.world]
    table = lease.world[change.world].table(change.table)
    before = change.before or {}
    where = _writable(table, before, change.key or before)
    if change.op == "insert":
        store.insert(table.name, [_writable(table, change.row, change.row)])
    elif change.op == "delete":
        removed = store.delete(table.name, where)
        if removed > 1:  # equal rows of a table with no key go together
            store.insert(table.name, [where] * (removed - 1))
    else:
        values = _writable(table, change.row, change.columns)
        if values:
            store.update(table.name, where, values)


def _writable(table: Table, row: Row, names: Iterable[str]) -> Row:
    """Return those columns of a stored row as the store takes them, without the ones that it computes."""
    columns = [table.column(name) for name in names]
    return {column.name: _from_json(row.get(column.name), column.type) for column in columns if not column.computed}


def _from_json(value: Any, column_type: str) -> Any:
    if isinstance(value, str) and value.startswith("\\x") and column_type in ("bytes", "other"):
        with suppress(ValueError):
            return bytes.fromhex(value[2:])
    return value
