"""Foreign keys: which table is filled first, and which rows its own rows name."""

from collections.abc import Collection, Mapping, Sequence

from orchestrator.plugin.data import Column, Row, Table
from orchestrator.plugin.errors import WorldUsageError
from orchestrator.plugin.values import jsonable

from .hints import Hints
from .values import ROWS, Series, candidates

_UNEVEN = (0, 0, 1, 2)  # one parent has two children, and one has none


def in_order(tables: Sequence[Table]) -> list[Table]:
    """Parents first. A circle is broken where its keys may be null."""
    waiting, ordered = sorted(tables, key=lambda table: table.name), []

    def unmet(table: Table) -> tuple[bool, bool, bool]:
        others = {one.name for one in waiting} - {table.name}
        columns = [column for column in table.columns if column.references and column.references[0] in others]
        wanted = any(c.references and c.references[0] == table.name for one in waiting for c in one.columns)
        return any(not column.nullable for column in columns), bool(columns), bool(columns) and not wanted

    while waiting:
        ordered.append(min(waiting, key=unmet))
        waiting.remove(ordered[-1])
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
    keys = [jsonable(row[target]) for row in present.get(name, ()) if row.get(target) is not None]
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
