"""Brings the worlds to the state that a list of changes describes.

Writing a row can fire a trigger or wait on a foreign key, so nothing is replayed in order. The worlds are compared with
what is wanted, the difference is written, and that is repeated until none is left.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from orchestrator.errors import WorldUsageError
from orchestrator.records.data import Change, Row
from orchestrator.values import frozen, jsonable

from .lease import Lease

_PASSES = 6


def _effect(change: Change | None) -> Hashable:
    """As JSON has it, and without the columns that it left alone: a baseline's own times differ between builds."""
    if change is None or change.after is None:
        return change and change.op
    return frozen(jsonable({name: change.after.get(name) for name in change.columns}))


def _by_row(changes: Sequence[Change]) -> dict[Hashable, Change]:
    seen: Counter[Hashable] = Counter()
    rows: dict[Hashable, Change] = {}
    for change in changes:
        row = change.world, change.table, frozen(jsonable(change.key or [change.op, change.row]))
        seen[row] += 1
        rows[row, seen[row]] = change
    return rows


def _to_write(have: Sequence[Change], wanted: Sequence[Change]) -> Iterator[Change]:
    now, then = _by_row(have), _by_row(wanted)
    for row in {**dict(reversed(now.items())), **then}:
        current, target = now.get(row), then.get(row)
        if _effect(current) == _effect(target):
            continue
        some = current or target
        assert some
        before = current.after if current else some.before
        after = target.after if target else some.before
        if current and current.before and target and target.before and target.after:
            after = {**current.before, **{name: target.after.get(name) for name in target.columns}}
        yield replace(
            some, before=before, after=after, op="update" if before and after else "delete" if before else "insert"
        )


def _write(lease: Lease, change: Change) -> None:
    store, table = lease.stores[change.world], lease.world[change.world].table(change.table)

    def typed(row: Row, names: Sequence[str]) -> Row:
        columns = [column for column in map(table.column, names) if not column.computed]
        return {column.name: _value(row.get(column.name), column.type) for column in columns}

    where = typed(change.before or {}, list(change.key or change.before or ()))
    if change.op == "insert":
        store.insert(table.name, [typed(change.row, list(change.row))])
    elif change.op == "delete":
        if (removed := store.delete(table.name, where)) > 1:  # equal rows of a table with no key go together
            store.insert(table.name, [where] * (removed - 1))
    elif values := typed(change.row, change.columns):
        store.update(table.name, where, values)


def _value(value: Any, kind: str) -> Any:
    if isinstance(value, str) and value.startswith("\\x") and kind in ("bytes", "other"):
        with suppress(ValueError):
            return bytes.fromhex(value[2:])
    return value


def restore(lease: Lease, wanted: Sequence[Change]) -> set[tuple[str, str]]:
    """`wanted` are counted from the end of the set-up. Gives each world and table in which this did not succeed."""
    left = list(_to_write(lease.all_changes(), wanted))
    for _ in range(_PASSES):
        for change in left:
            with suppress(WorldUsageError):
                _write(lease, change)
        earlier, left = left, list(_to_write(lease.all_changes(), wanted)) if left else []
        if left == earlier:
            break
    return {(change.world, change.table) for change in left}
