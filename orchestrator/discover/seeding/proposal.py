"""Fills an empty database table by table, and records the rows that it took."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from orchestrator.errors import WorldUsageError
from orchestrator.plugin.kinds import Store
from orchestrator.records.data import Column, Row, Table
from orchestrator.values import jsonable, matches

from .candidates import candidates
from .hints import Hints
from .links import fill_order, link_candidates, parents_of, with_implied_links
from .search import insert
from .series import ROWS, Series

_BOOKKEEPING = re.compile(
    r"alembic_version.*|django_.*|auth_(permission|group.*|user_.*)|.*migrations?(_lock|_history|_log)?|_?yoyo_.*"
    r"|aerich|flyway_schema_history|databasechangelog.*|schema_versions?|goose_db_version|checkpoint(s|_.*)"
)


@dataclass
class Proposal:
    """The rows that are proposed for one database."""

    rows: dict[str, list[Row]] = field(default_factory=dict)
    """The rows of each table, with the tables in the order in which they can be inserted."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The tables that could not be filled, each with the reason."""


def is_empty(counts: Mapping[str, int]) -> bool:
    """Say whether there are tables of the repo's own, and no row in any of them."""
    own_counts = [count for table, count in counts.items() if not _is_bookkeeping(table)]
    return bool(own_counts) and not any(own_counts)


def propose(store: Store, tables: Sequence[Table], hints: Hints, known: Mapping[str, object] | None = None) -> Proposal:
    """Return rows for the tables, and leave them in the store. `known` has the contract's vars."""
    proposal = Proposal()
    declared = {table.name: table for table in tables}
    own_tables = [table for table in tables if not _is_bookkeeping(table.name)]
    waiting = fill_order(with_implied_links(own_tables))
    while waiting:
        table = waiting.pop(0)
        if store.count(table.name):  # A trigger has filled it.
            continue
        table = _without_dead_links(table, declared[table.name], proposal.left_out)
        later = [other.name for other in waiting]
        parent_rows = {
            parent: proposal.rows.get(parent) or list(islice(store.rows(parent), ROWS))
            for parent in parents_of(table) & declared.keys()
        }
        try:
            options = {}
            for column in table.columns:
                if column.computed:
                    continue
                if column.references:
                    options[column.name] = link_candidates(table, column, declared, parent_rows, later, hints)
                else:
                    options[column.name] = _with_var(table, column, candidates(table, column, hints), known or {})
            proposal.rows[table.name] = insert(store, table, options)
        except WorldUsageError as error:
            proposal.left_out[table.name] = _reason(table, later, error)
    while _drop_an_orphaned_table(store, proposal, declared):
        pass  # Dropping one table may orphan another.
    return proposal


def _is_bookkeeping(table: str) -> bool:
    unqualified = table.rpartition(".")[2]
    return bool(_BOOKKEEPING.fullmatch(unqualified.lower()))


def _with_var(table: Table, column: Column, options: list[Series], known: Mapping[str, object]) -> list[Series]:
    """A var such as `user_id` is whom the agent acts for. Some rows are to be theirs, and some another's."""
    value = known.get(column.name)
    likeliest = options[0]
    if not isinstance(value, str | int) or "${" in str(value) or not likeliest or value in likeliest:
        return options
    if column.unique or column.name in table.key:
        return [(value, *likeliest[1:]), *options]
    return [(value, value, *likeliest[2:]), *options]


def _without_dead_links(table: Table, declared: Table, left_out: Collection[str]) -> Table:
    """Drop the implied links to tables that stay empty. A link that only a name implies is no reason to stay so too."""
    columns = []
    for column, as_declared in zip(table.columns, declared.columns, strict=True):
        is_dead = column.references and column.references[0] in left_out
        columns.append(as_declared if is_dead else column)
    return replace(table, columns=tuple(columns))


def _drop_an_orphaned_table(store: Store, proposal: Proposal, tables: Mapping[str, Table]) -> bool:
    """Leave out one table whose rows name rows that never came, and return whether there was one.

    In a circle of keys, rows name those of a table that is filled later. Not every engine objects if that fails.
    """
    for name, rows in proposal.rows.items():
        for column in tables[name].columns:
            if not column.references or column.name not in rows[0]:
                continue
            parent, target = column.references
            if parent not in tables:
                continue
            keys = [None]
            if parent not in proposal.left_out:
                keys += [jsonable(row.get(target)) for row in store.rows(parent)]
            if not all(_is_among(row[column.name], keys) for row in rows):
                del proposal.rows[name]
                proposal.left_out[name] = f"{column.name} needs rows of {parent} that could not be made"
                return True
    return False


def _is_among(value: object, keys: Sequence[object]) -> bool:
    return any(matches(jsonable(value), key) for key in keys)


def _reason(table: Table, later: Collection[str], error: WorldUsageError) -> str:
    """Return why a table could not be filled, which is the database's error unless a circle of keys explains it."""
    if "foreign key" in str(error):
        for column in table.columns:
            if column.references and column.references[0] in later and not column.nullable:
                circle = f"it and {column.references[0]} each need a row of the other first"
                return f"{circle}. Insert both in one transaction, in a `sql` step"
    return str(error).partition("\n")[0]
