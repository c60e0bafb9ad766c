"""Tracks a lease's tables and changes. They are asked for around every call, and are mostly as they were.

One prepared statement tells whether to read them again. If the server's snapshot is the same, nothing has been
committed anywhere. Otherwise a digest tells whether the tables are still the baseline's. The journal only ever grows,
so its length tells whether any row has been written. The statement also reads what neither of those covers.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import psycopg

from orchestrator.plugin import Change, Row, Table, WorldWrecked, schema_changes

from . import definitions, journal, schema
from .cluster import Connection
from .frozen import Frozen
from .values import adapt

Schema = tuple[dict[str, schema.Relation], dict[str, Table]]

_PREPARE = f"""
    PREPARE _orch_look (text) AS SELECT now, CASE WHEN now <> $1 THEN ({schema.DIGEST}) END,
        CASE WHEN now <> $1 THEN (SELECT count(*) FROM _orch.journal) END,
        CASE WHEN now <> $1 THEN ({definitions.OUTSIDE_CATALOG}) END,
        CASE WHEN now <> $1 THEN coalesce(({definitions.POSITIONS}), '{{}}') END
    FROM CAST(pg_current_snapshot() AS text) AS now;
"""
# The plan for any value is as good as one for each, and planning is most of the cost.
_STATUS = "SET LOCAL plan_cache_mode = force_generic_plan; EXECUTE _orch_look ('{}')"


class Status(NamedTuple):
    """What the prepared statement gives. If the snapshot is the one that it was told, the rest is not computed."""

    snapshot: str
    digest: str
    journal_entries: int
    outside_catalog: list[list[str]]
    positions: dict[str, int | None]


def prepare(connection: Connection, frozen: Frozen) -> Status:
    adapt(connection, frozen.arrays)
    return _status(connection, "", _PREPARE)  # run once, so that the lease finds it planned


def read_schema(connection: Connection, frozen: Frozen | None) -> Schema:
    live = schema.relations(connection)
    if frozen and live == frozen.relations:
        return live, frozen.tables
    adapt(connection)
    return live, schema.describe(connection, live)


class ChangeTracker:
    def __init__(self, frozen: Frozen, first_status: Status, baseline_rows: Callable[[str], list[Row]]) -> None:
        self._first_status = first_status
        self._frozen = frozen
        self._baseline_rows = baseline_rows
        self._snapshot = ""
        self._digest = frozen.digest
        self._entries = 0
        self._set_back: set[definitions.Definition] = set()
        """A counter stays among these, or the insert that takes it past its old place would look like a change."""
        self._of_rows: list[Change] = []
        self._of_catalog: list[Change] = []
        self._of_the_rest: list[Change] = []

    @property
    def saw_writes(self) -> bool:
        return self._entries > 0 or self._digest != self._frozen.digest

    def schema(self, connection: Connection) -> Schema:
        status = _status(connection, self._snapshot)
        if status.snapshot == self._snapshot:
            return self._schema(connection, self._digest)
        return self._schema(connection, status.digest)

    def _schema(self, connection: Connection, digest: str) -> Schema:
        if digest == self._frozen.digest:
            return self._frozen.relations, self._frozen.tables
        return read_schema(connection, self._frozen)

    def changes(self, connection: Connection) -> list[Change]:
        try:
            self._refresh(connection)
        except psycopg.errors.InsufficientPrivilege as error:
            if "row-level security" in str(error):  # that is a right which the server never gave orch
                raise
            raise WorldWrecked(f"the owner has lost its rights: {error.diag.message_primary}") from None
        changes = self._of_rows + self._of_catalog + self._of_the_rest
        return [replace(change, before=_copied(change.before), after=_copied(change.after)) for change in changes]

    def _refresh(self, connection: Connection) -> None:
        status = _status(connection, self._snapshot)
        if status.snapshot == self._snapshot:
            return
        if not self._has_same_rows(status):
            status = self._read(connection)
        before = definitions.evened(self._first_status.outside_catalog)
        self._set_back.update(definitions.counters_set_back(connection, self._first_status.positions, status.positions))
        after = definitions.evened(status.outside_catalog) + sorted(self._set_back)
        self._of_the_rest = schema_changes(before, after)
        self._snapshot = status.snapshot

    def _has_same_rows(self, status: Status) -> bool:
        has_baseline_tables = status.digest == self._digest == self._frozen.digest
        return has_baseline_tables and status.journal_entries == self._entries

    def _read(self, connection: Connection) -> Status:
        frozen = self._frozen
        with connection.transaction():
            # A short wait for locks: the agent may hold one, and is itself waiting for this answer.
            first = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '200ms';"
            status = _status(connection, "", first)
            live, tables = self._schema(connection, status.digest)
            found = journal.changes(connection, frozen.relations, live, frozen.tables | tables, self._baseline_rows)
            self._of_rows = list(found)
            if status.digest != self._digest:
                views = definitions.refreshed(frozen.view_contents, definitions.view_contents(connection))
                self._of_catalog = schema_changes(frozen.definitions, definitions.in_catalog(connection) + views)
            self._digest = status.digest
            self._entries = status.journal_entries
        return status


def _status(connection: Connection, last_snapshot: str, first: str = "") -> Status:
    cursor = connection.execute(first + _STATUS.format(last_snapshot))
    while cursor.nextset():
        pass
    return Status(*cursor.fetchall()[0])


def _copied(row: Row | None) -> Row | None:
    """Copy a row, as a caller may edit what it is given."""
    return row and {name: deepcopy(value) if isinstance(value, list | dict) else value for name, value in row.items()}
