"""Foreign keys: which table is filled first, and which rows its own rows name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from orchestrator.errors import WorldUsageError
from orchestrator.formats.names import words
from orchestrator.records.data import Column, Row, Table
from orchestrator.values import jsonable

from .hints import Hints
from .values import ROWS, Series, candidates

_UNEVEN = (0, 0, 1, 2)  # one parent has two children, and one has none


def _above(name: str, tables: Mapping[str, Table]) -> set[str]:
    """The table, and all among these that it leads to."""
    seen, waiting = {name}, [name]
    while waiting:
        parents = {one.references[0] for one in tables[waiting.pop()].columns if one.references} & tables.keys()
        waiting += parents - seen
        seen |= parents
    return seen


def with_implied_links(tables: Sequence[Table]) -> list[Table]:
    """Many schemas declare no foreign keys, yet their tools join `orders.customer_id` to `customers`."""
    found = {table.name: table for table in tables}

    def implied(table: Table, column: Column) -> Column:
        for other in tables if not column.references and not column.generated else ():
            for target in other.columns:
                if _names(column, other, target) and table.name not in _above(other.name, found):
                    return replace(column, references=(other.name, target.name))
        return column

    for table in tables:
        found[table.name] = replace(table, columns=tuple(implied(table, column) for column in table.columns))
    return list(found.values())


def _names(column: Column, table: Table, target: Column) -> bool:
    if column.type != target.type or not _is_whole_key(table, target.name):
        return False
    noun, name, key = ("".join(words(one)) for one in (table.name.rpartition(".")[2], column.name, target.name))
    return name == noun + key or (name == key and key.startswith(noun))


def in_order(tables: Sequence[Table]) -> list[Table]:
    """Parents first. A circle is broken where its keys may be null.

    A table with no links comes last, as it may be a log that a trigger fills.
    """
    waiting = {table.name: table for table in sorted(tables, key=lambda table: table.name)}
    wanted = {column.references[0] for table in tables for column in table.columns if column.references}
    ordered = []

    def unmet(table: Table) -> tuple[bool, ...]:
        links = [(column.references[0], column.nullable) for column in table.columns if column.references]
        open_links = [nullable for name, nullable in links if name in waiting and name != table.name]
        return not links and table.name not in wanted, bool(open_links), not all(open_links)

    while waiting:
        above = {name: _above(name, waiting) for name in waiting}
        # These wait for nothing, or only for each other.
        first = [table for name, table in waiting.items() if all(name in above[other] for other in above[name])]
        ordered.append(waiting.pop(min(first, key=unmet).name))
    return ordered


def linked(
    table: Table,
    column: Column,
    tables: Mapping[str, Table],
    present: Mapping[str, Sequence[Row]],
    later: Collection[str],
    hints: Hints,
) -> list[Series]:
    """What a foreign key may hold; nothing for any other column."""
    if not column.references:
        return []
    name, target = column.references
    unset: list[Series] = [()] * column.nullable
    held = [row[target] for row in present.get(name, ()) if row.get(target) is not None]
    keys = [key if isinstance(key, bytes) else jsonable(key) for key in held]
    if not keys and (name == table.name or (name in later and not column.nullable)):
        keys = list(candidates(tables[name], tables[name].column(target), hints)[0])  # the keys that it will have
    if not keys:
        if not unset:
            raise WorldUsageError(f"{column.name} needs a row of {name}, which has none")
        return unset

    def picked(rows: Sequence[int], shift: int = 0) -> Series:
        return tuple(keys[(row + shift) % len(keys)] for row in rows)

    in_step = range(ROWS)
    if name == table.name:
        if target not in [one.name for one in table.columns if one.unique] and (target,) != table.key:
            return [picked(in_step), *unset]
        return [*[(None, *picked(in_step)[:-1])] * column.nullable, picked(in_step), *unset]
    # The two accounts of a transfer differ.
    shift = [one for one in table.columns if one.references == column.references].index(column)
    # The parts of a compound key must come from one row, which they do if every table keeps in step.
    compound = any(
        one.references
        and one.references[0] in tables
        and not _is_whole_key(tables[one.references[0]], one.references[1])
        for other in tables.values()
        for one in other.columns
    )
    uneven = not (compound or column.unique or column.name in table.key)
    return [*[picked(_UNEVEN, shift)] * uneven, picked(in_step, shift), picked(in_step, shift + 1), *unset]


def _is_whole_key(table: Table, column: str) -> bool:
    return table.key == (column,) or table.column(column).unique
