"""Row-level differences. Rows are a multiset, so order never matters and a duplicate counts."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from orchestrator.values import exact, frozen

from .data import Change, Row


def _content(row: Row) -> Hashable:
    """A column that is absent equals one that is null, so adding an empty column changes no row."""
    return frozenset((name, exact(value)) for name, value in row.items() if value is not None)


def diff_rows(table: str, key: Sequence[str], before: Iterable[Row], after: Iterable[Row]) -> list[Change]:
    """The changes that lead from some rows of a table to others. Rows on both sides cancel out."""
    unmatched: defaultdict[Hashable, list[Row]] = defaultdict(list)
    for row in before:
        unmatched[_content(row)].append(row)
    added = []
    for row in after:
        twins = unmatched.get(_content(row))
        if twins:
            twins.pop()
        else:
            added.append(row)

    def key_of(row: Row) -> Row:
        return {name: row.get(name) for name in key}

    removed: defaultdict[Hashable, list[Row]] = defaultdict(list)
    for rows in unmatched.values():
        for row in rows:
            removed[frozen(key_of(row))].append(row)
    changes = []
    for row in added:
        earlier = removed.get(frozen(key_of(row))) if key else None
        if earlier:
            changes.append(Change(table, "update", earlier.pop(), row, key_of(row)))
        else:
            changes.append(Change(table, "insert", None, row, key_of(row)))
    return changes + [Change(table, "delete", row, None, key_of(row)) for rows in removed.values() for row in rows]


def between(earlier: Sequence[Change], later: Sequence[Change]) -> Iterator[Change]:
    """Yield what happened between two moments, given the net changes from the baseline to each.

    It is as if the earlier changes were undone and the later ones made. Rows that both have then cancel out.
    """
    if not earlier:
        yield from later
        return
    removed: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    added: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    keys = {}

    def note(change: Change, removed_row: Row | None, added_row: Row | None) -> None:
        where = change.world, change.table
        keys[where] = list(change.key)
        if removed_row is not None:
            removed[where].append(removed_row)
        if added_row is not None:
            added[where].append(added_row)

    for change in earlier:
        note(change, change.after, change.before)
    for change in later:
        note(change, change.before, change.after)
    for (world, table), key in keys.items():
        for change in diff_rows(table, key, removed[world, table], added[world, table]):
            yield replace(change, world=world)


def with_rows(change: Change, before: Row | None, after: Row | None) -> Change:
    """Return a change of the same row between two other states, with the `op` that those call for."""
    if before and after:
        return replace(change, op="update", before=before, after=after)
    if before:
        return replace(change, op="delete", before=before, after=after)
    return replace(change, op="insert", before=before, after=after)
