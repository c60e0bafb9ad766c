"""Foreign keys: which table is filled first, and which rows its own rows name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.errors import WorldUsageError
from orchestrator.formats.names import words
from orchestrator.records.data import Column, Row, Table
from orchestrator.values import jsonable

from .candidates import candidates
from .hints import Hints
from .series import ROWS, UNSET, Series

# The parent row that each row names.
_IN_STEP = tuple(range(ROWS))
_UNEVEN = (0, 0, 1, 2)  # One parent has two children, and one has none.


def parents_of(table: Table) -> set[str]:
    """Return the names of the tables that a table has foreign keys to."""
    return {column.references[0] for column in table.columns if column.references}


def with_implied_links(tables: Sequence[Table]) -> list[Table]:
    """Return the tables with the foreign keys that their columns' names imply.

    Many schemas declare none, yet their tools join `orders.customer_id` to `customers`.
    """
    linked = {table.name: table for table in tables}
    for table in tables:
        columns = tuple(_with_implied_link(table, column, linked) for column in table.columns)
        linked[table.name] = replace(table, columns=columns)
    return list(linked.values())


def fill_order(tables: Sequence[Table]) -> list[Table]:
    """Return the tables with parents first. A circle is broken where its keys may be null."""
    waiting = {table.name: table for table in sorted(tables, key=lambda table: table.name)}
    all_parents: set[str] = set()
    for table in tables:
        all_parents |= parents_of(table)
    ordered = []
    while waiting:
        chosen = min(_ready(waiting), key=lambda table: _reluctance(table, waiting, all_parents))
        ordered.append(waiting.pop(chosen.name))
    return ordered


def link_candidates(
    table: Table,
    column: Column,
    tables: Mapping[str, Table],
    parent_rows: Mapping[str, Sequence[Row]],
    later: Collection[str],
    hints: Hints,
) -> list[Series]:
    """Return what a foreign key may hold, likeliest first. `later` has the tables that are still to be filled."""
    assert column.references
    parent, target = column.references
    keys = _keys_in(parent_rows.get(parent, ()), target)
    if not keys and (parent == table.name or (parent in later and not column.nullable)):
        # These are the keys that the parent is likeliest to get.
        keys = list(candidates(tables[parent], tables[parent].column(target), hints)[0])
    if not keys and not column.nullable:
        raise WorldUsageError(f"{column.name} needs a row of {parent}, which has none")

    options: list[Series] = []
    if keys and parent == table.name:
        options = _links_to_own_table(table, column, target, keys)
    elif keys:
        options = _links_to_other_table(table, column, keys, tables)
    if column.nullable:
        options.append(UNSET)
    return options


def _ancestors(name: str, tables: Mapping[str, Table]) -> set[str]:
    """Return the table, and all among these that its keys lead to."""
    seen = {name}
    waiting = [name]
    while waiting:
        parents = parents_of(tables[waiting.pop()]) & tables.keys()
        waiting += parents - seen
        seen |= parents
    return seen


def _with_implied_link(table: Table, column: Column, tables: Mapping[str, Table]) -> Column:
    if column.references or column.generated:
        return column
    for parent in tables.values():
        for target in parent.columns:
            # An implied link must not close a circle.
            if _is_named_after(column, parent, target) and table.name not in _ancestors(parent.name, tables):
                return replace(column, references=(parent.name, target.name))
    return column


def _is_named_after(column: Column, parent: Table, target: Column) -> bool:
    """Say whether a column such as `customer_id` is named after `customers.id` or `customers.customer_id`."""
    if column.type != target.type or not _is_whole_key(parent, target.name):
        return False
    noun = "".join(words(parent.name.rpartition(".")[2]))
    name = "".join(words(column.name))
    key = "".join(words(target.name))
    return name == noun + key or (name == key and key.startswith(noun))


def _is_whole_key(table: Table, column: str) -> bool:
    return table.key == (column,) or table.column(column).unique


def _ready(waiting: Mapping[str, Table]) -> list[Table]:
    """Return the tables that wait for nothing, or only for each other."""
    ancestors = {name: _ancestors(name, waiting) for name in waiting}
    ready = []
    for name, table in waiting.items():
        if all(name in ancestors[ancestor] for ancestor in ancestors[name]):
            ready.append(table)
    return ready


def _reluctance(table: Table, waiting: Collection[str], all_parents: Collection[str]) -> int:
    """Return a number that is lowest for the table that is best filled next."""
    if not parents_of(table) and table.name not in all_parents:
        return 3  # A table with no links comes last, because it may be a log that a trigger fills.
    others = set(waiting) - {table.name}
    open_links = [column for column in table.columns if column.references and column.references[0] in others]
    if not open_links:
        return 0
    if all(column.nullable for column in open_links):
        return 1
    return 2


def _keys_in(rows: Sequence[Row], column: str) -> list[Any]:
    keys = []
    for row in rows:
        key = row.get(column)
        if isinstance(key, bytes):
            keys.append(key)
        elif key is not None:
            keys.append(jsonable(key))
    return keys


def _picked(keys: Sequence[Any], positions: Sequence[int], shift: int = 0) -> Series:
    return tuple(keys[(position + shift) % len(keys)] for position in positions)


def _links_to_own_table(table: Table, column: Column, target: str, keys: Sequence[Any]) -> list[Series]:
    each_names_itself = _picked(keys, _IN_STEP)
    if column.nullable and _is_whole_key(table, target):
        each_names_the_one_before = (None, *each_names_itself[:-1])
        return [each_names_the_one_before, each_names_itself]
    return [each_names_itself]


def _links_to_other_table(
    table: Table, column: Column, keys: Sequence[Any], tables: Mapping[str, Table]
) -> list[Series]:
    # Two columns with the same target, such as the accounts of a transfer, name different rows.
    same_target = [other for other in table.columns if other.references == column.references]
    shift = same_target.index(column)
    options = [_picked(keys, _IN_STEP, shift), _picked(keys, _IN_STEP, shift + 1)]
    # The parts of a compound key must come from one row, which they do if every table keeps in step.
    if not (column.unique or column.name in table.key or _has_compound_link(tables)):
        options.insert(0, _picked(keys, _UNEVEN, shift))
    return options


def _has_compound_link(tables: Mapping[str, Table]) -> bool:
    for table in tables.values():
        for column in table.columns:
            if column.references:
                parent, target = column.references
                if parent in tables and not _is_whole_key(tables[parent], target):
                    return True
    return False
