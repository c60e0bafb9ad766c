"""Proposes rows for a database that has tables and nothing in them.

The catalog and the source only suggest values. The database decides: a row is proposed once it has been inserted.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from orchestrator.plugin.data import Row, Table
from orchestrator.plugin.errors import WorldUsageError
from orchestrator.plugin.kinds import Store

from .hints import Hints
from .links import in_order, linked
from .values import ROWS, Series, candidates

_MOST_TRIES = 200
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


def propose(store: Store, tables: Sequence[Table], hints: Hints) -> Proposal:
    """Leaves the rows in the store."""
    proposal, by_name = Proposal(), {table.name: table for table in tables}
    waiting = in_order([table for table in tables if not _is_bookkeeping(table.name)])
    while waiting:
        table = waiting.pop(0)
        if store.count(table.name):  # a trigger has filled it
            continue
        parents = {column.references[0] for column in table.columns if column.references} & by_name.keys()
        present = {name: proposal.rows.get(name) or list(islice(store.rows(name), ROWS)) for name in parents}
        try:
            options = {
                column.name: linked(table, column, by_name, present, [one.name for one in waiting], hints)
                or candidates(table, column, hints)
                for column in table.columns
                if not column.computed
            }
            proposal.rows[table.name] = _insert(store, table, options)
        except WorldUsageError as error:
            proposal.left_out[table.name] = str(error).partition("\n")[0]
    _drop_orphans(proposal, by_name)
    return proposal


def _drop_orphans(proposal: Proposal, tables: Mapping[str, Table]) -> None:
    """In a circle, rows name a table that is filled later. Not every engine objects if it never is."""
    for name, rows in list(proposal.rows.items()):
        for column in tables[name].columns:
            if column.references and column.references[0] in proposal.left_out and column.name in rows[0]:
                del proposal.rows[name]
                proposal.left_out[name] = f"{column.name} needs a row of {column.references[0]}, which has none"
                return _drop_orphans(proposal, tables)
    return None


def _insert(store: Store, table: Table, options: Mapping[str, Sequence[Series]]) -> list[Row]:
    """Varies the columns that a complaint points at until the complaint is a new one, and goes on from there."""
    tried: set[tuple[int, ...]] = set()
    heard: list[str] = []
    choices: Iterator[dict[str, int]] = iter([dict.fromkeys(options, 0)])
    while len(tried) < _MOST_TRIES and (choice := next(choices, None)) is not None:
        if tuple(choice.values()) in tried:
            continue
        tried.add(tuple(choice.values()))
        series = {name: options[name][index] for name, index in choice.items()}
        rows = [{name: one[row] for name, one in series.items() if one} for row in range(ROWS)]
        try:
            store.insert(table.name, rows)
        except WorldUsageError as error:
            complaint = re.sub(r"^row \d+: |\. (Failing row|Key \().*", "", str(error).partition("\n")[0])
            gist = re.sub(r': ".*"$', "", complaint)
            if gist not in heard:
                heard.append(gist)
                choices = _variations(choice, {name: len(options[name]) for name in _suspects(table, gist, options)})
        else:
            return rows
    raise WorldUsageError(f"no values that were tried got past this: {heard[-1]}")


def _suspects(table: Table, complaint: str, columns: Mapping[str, object]) -> list[str]:
    said = set(re.findall(r"\w+", complaint.lower()))
    for check in table.checks:
        name = re.findall(r"\w+", re.split(r"(?i)\bCHECK\s*\(", check)[0].lower())[-1:]
        if said.intersection(name):
            said = set(re.findall(r"\w+", check.lower()))
            break
    return [name for name in columns if name.lower() in said] or list(columns)


def _variations(choice: dict[str, int], sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """One column at a time, then all in step, then two at a time."""
    singles = sorted(((index, name) for name, size in sizes.items() for index in range(size)), key=lambda one: one[0])
    yield from ({**choice, name: index} for index, name in singles)
    for step in range(max(sizes.values(), default=0)):
        yield {**choice, **{name: min(step, size - 1) for name, size in sizes.items()}}
    for position, (index, name) in enumerate(singles):
        yield from ({**choice, name: index, other: at} for at, other in singles[:position] if other != name)
