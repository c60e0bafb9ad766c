"""A lease's tables and changes. They are asked for around every call, and are mostly as they were.

One prepared statement tells whether to look again. If the server's snapshot is the same, nothing has been committed
anywhere. Otherwise a digest tells whether the tables are still the baseline's, and the journal only ever grows.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from orchestrator.plugin import Change, Row, Table

from . import journal, schema
from .cluster import Connection
from .frozen import Frozen
from .values import adapt

Schema = tuple[dict[str, schema.Relation], dict[str, Table]]

_PREPARE = f"""
    PREPARE _orch_look (text) AS SELECT now, CASE WHEN now <> $1 THEN ({schema.DIGEST}) END,
        CASE WHEN now <> $1 THEN (SELECT count(*) FROM _orch.journal) END
    FROM CAST(pg_current_snapshot() AS text) AS now;
"""
# The plan for any value is as good as one for each, and planning is most of the cost.
_LOOK = "SET LOCAL plan_cache_mode = force_generic_plan; EXECUTE _orch_look ('{}')"


def prepare(connection: Connection, frozen: Frozen) -> None:
    adapt(connection, frozen.arrays)
    connection.execute(_PREPARE + _LOOK.format(""))  # run once, so that the lease finds it planned


def read_schema(connection: Connection, frozen: Frozen | None) -> Schema:
    live = schema.relations(connection)
    if frozen and live == frozen.relations:
        return live, frozen.tables
    adapt(connection)
    return live, schema.describe(connection, live)


class Looks:
    def __init__(self, frozen: Frozen, baseline_rows: Callable[[str], list[Row]]) -> None:
        self._frozen, self._baseline_rows = frozen, baseline_rows
        self._snapshot, self._digest, self._entries = "", frozen.digest, 0
        self._changes: list[Change] = []

    @property
    def saw_writes(self) -> bool:
        return self._entries > 0 or self._digest != self._frozen.digest

    def schema(self, connection: Connection) -> Schema:
        snapshot, digest, _ = _look(connection, self._snapshot)
        return self._schema(connection, self._digest if snapshot == self._snapshot else digest)

    def _schema(self, connection: Connection, digest: str) -> Schema:
        frozen = self._frozen
        return (frozen.relations, frozen.tables) if digest == frozen.digest else read_schema(connection, frozen)

    def changes(self, connection: Connection) -> list[Change]:
        snapshot, digest, entries = _look(connection, self._snapshot)
        if snapshot == self._snapshot or (digest == self._digest == self._frozen.digest and entries == self._entries):
            self._snapshot = snapshot
        else:
            self._read(connection)
        return [replace(one, before=_copied(one.before), after=_copied(one.after)) for one in self._changes]

    def _read(self, connection: Connection) -> None:
        frozen = self._frozen
        with connection.transaction():
            # A short wait for locks: the agent may hold one, and is itself waiting for this answer.
            first = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '200ms';"
            seen = _look(connection, "", first)
            live, tables = self._schema(connection, seen[1])
            found = journal.changes(connection, frozen.relations, live, frozen.tables | tables, self._baseline_rows)
            self._changes = list(found)
            self._snapshot, self._digest, self._entries = seen


def _look(connection: Connection, last: str, first: str = "") -> tuple[str, str, int]:
    cursor = connection.execute(first + _LOOK.format(last))
    while cursor.nextset():
        pass
    return cursor.fetchall()[0]


def _copied(row: Row | None) -> Row | None:
    """A caller may edit what it is given."""
    return row and {name: deepcopy(value) if isinstance(value, list | dict) else value for name, value in row.items()}
