"""Proposes rows for a database that has tables and nothing in them.

The catalog and the source only suggest values. The database decides: a row is proposed once it has been inserted.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from orchestrator.errors import WorldUsageError
from orchestrator.plugin.kinds import Store
from orchestrator.records.data import Column, Row, Table
from orchestrator.values import jsonable, matches

from .hints import Hints
from .links import in_order, linked, with_implied_links
from .search import insert
from .values import ROWS, Series, candidates

_BOOKKEEPING = re.compile(
    r"alembic_version.*|django_.*|auth_(permission|group.*|user_.*)|.*migrations?(_lock|_history|_log)?|_?yoyo_.*"
    r"|aerich|flyway_schema_history|databasechangelog.*|schema_versions?|goose_db_version|checkpoint(s|_.*)"
)


@dataclass
class Proposal:
    rows: dict[str, list[Row]] = field(default_factory=dict)
    """In the order in which they can be inserted."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The tables that could not be filled, each with the reason."""


def _is_bookkeeping(table: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(table.rpartition(".")[2].lower()))


def is_empty(counts: Mapping[str, int]) -> bool:
    """Whether there are tables of the repo's own, and no row in any of them."""
    return {rows for table, rows in counts.items() if not _is_bookkeeping(table)} == {0}


def propose(store: Store, tables: Sequence[Table], hints: Hints, known: Mapping[str, object] | None = None) -> Proposal:
    """Leaves the rows in the store. `known` has the contract's vars."""
    proposal, by_name = Proposal(), {table.name: table for table in tables}
    waiting = in_order(with_implied_links([table for table in tables if not _is_bookkeeping(table.name)]))
    while waiting:
        table = waiting.pop(0)
        if store.count(table.name):  # a trigger has filled it
            continue
        table = _without_dead_links(table, by_name[table.name], proposal.left_out)
        later = [one.name for one in waiting]
        parents = {column.references[0] for column in table.columns if column.references} & by_name.keys()
        present = {name: proposal.rows.get(name) or list(islice(store.rows(name), ROWS)) for name in parents}
        try:
            options = {
                column.name: linked(table, column, by_name, present, later, hints)
                or _with_var(table, column, candidates(table, column, hints), (known or {}).get(column.name))
                for column in table.columns
                if not column.computed
            }
            proposal.rows[table.name] = insert(store, table, options)
        except WorldUsageError as error:
            proposal.left_out[table.name] = _reason(table, later, error)
    _drop_orphans(store, proposal, by_name)
    return proposal


def _with_var(table: Table, column: Column, found: list[Series], value: object) -> list[Series]:
    """A var such as `user_id` is whom the agent acts for. Some rows are to be theirs, and some another's."""
    if not isinstance(value, str | int) or "${" in str(value) or not found[0] or value in found[0]:
        return found
    own = 1 if column.unique or column.name in table.key else 2
    return [(*[value] * own, *found[0][own:]), *found]


def _without_dead_links(table: Table, declared: Table, left_out: Collection[str]) -> Table:
    """A link that only a name implies is no reason to stay empty."""
    pairs = zip(table.columns, declared.columns, strict=True)
    return replace(table, columns=tuple(b if a.references and a.references[0] in left_out else a for a, b in pairs))


def _drop_orphans(store: Store, proposal: Proposal, tables: Mapping[str, Table]) -> None:
    """In a circle, rows name those of a table that is filled later. Not every engine objects if they never come."""
    for name, rows in list(proposal.rows.items()):
        for column in tables[name].columns:
            if not (column.references and column.references[0] in tables and column.name in rows[0]):
                continue
            parent, target = column.references
            keys = [None] + [jsonable(row.get(target)) for row in store.rows(parent) if parent not in proposal.left_out]
            if not all(any(matches(jsonable(row[column.name]), key) for key in keys) for row in rows):
                del proposal.rows[name]
                proposal.left_out[name] = f"{column.name} needs rows of {parent} that could not be made"
                return _drop_orphans(store, proposal, tables)
    return None


def _reason(table: Table, later: Collection[str], error: WorldUsageError) -> str:
    for column in table.columns if "foreign key" in str(error) else ():
        if column.references and column.references[0] in later and not column.nullable:
            circle = f"it and {column.references[0]} each need a row of the other first"
            return f"{circle}. Insert both in one transaction, in a `sql` step"
    return str(error).partition("\n")[0]
