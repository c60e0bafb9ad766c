"""The diff of a Postgres world, at a cost that follows the change and not the table.

A trigger on each table notes every row that goes (-1) and comes (+1), in the agent's own transaction, so only what
was committed is there. Summing by row leaves the net change, whatever the order of events. Rows are kept as their
text, the one form that loses nothing. The journal has no sequence, as one would become the agent's `lastval()`.

Triggers do not see TRUNCATE or DDL. A table that `schema.py` finds touched by either is compared in full instead.
"""

from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.plugin import Change, Column, Row, Table, diff_rows

from .cluster import Connection, literal
from .schema import Relation
from .values import PINNED

MARKS = Table("_orch.marks", (Column("token", "text"),), ("token",))
"""The canary's table. It is journalled like any table, so that a mark is reset in the same way as an agent's write."""
_INSTALL = f"""
    CREATE SCHEMA _orch;
    CREATE TABLE _orch.marks (token name PRIMARY KEY);
    CREATE FUNCTION _orch.erase() RETURNS void LANGUAGE sql AS 'DELETE FROM _orch.marks';
    CREATE UNLOGGED TABLE _orch.journal (relation oid, sign smallint, content text COLLATE "C");
    CREATE FUNCTION _orch.note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog
    {" ".join(f"SET {name} = {literal(value)}" for name, value in PINNED.items())} AS $$
    BEGIN
        IF TG_OP <> 'INSERT' THEN INSERT INTO _orch.journal VALUES (TG_RELID, -1, OLD::text); END IF;
        IF TG_OP <> 'DELETE' THEN INSERT INTO _orch.journal VALUES (TG_RELID, 1, NEW::text); END IF;
        RETURN NULL;
    END $$;
"""
_NET = """
    SELECT relation, sum(sign)::int, content FROM _orch.journal
    GROUP BY relation, content HAVING sum(sign) <> 0 ORDER BY min(ctid)
"""
_VIRTUAL_COLUMNS_FROM = 180000
# A virtual column is null in the row that a trigger is given, so it is computed as the row is read.
_READ_COLUMNS = """
    SELECT coalesce(string_agg(CASE attgenerated
        WHEN 'v' THEN format('(%s)::%s AS %I', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), attname)
        ELSE quote_ident(attname) END, ', ' ORDER BY attnum), '')
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
"""


def install(connection: Connection, relations: dict[str, Relation]) -> dict[int, str]:
    """Create the journal and put its trigger on every table. Return the table of marks, by its oid."""
    connection.execute(_INSTALL)
    for leaf in (MARKS.name, *(sql for relation in relations.values() for sql in relation.leaves.values())):
        connection.execute(
            f"CREATE TRIGGER _orch_journal AFTER INSERT OR UPDATE OR DELETE ON {leaf} "
            f"FOR EACH ROW EXECUTE FUNCTION _orch.note(); ALTER TABLE {leaf} ENABLE ALWAYS TRIGGER _orch_journal"
        )
    return {connection.execute("SELECT $1::regclass::oid", [MARKS.name]).fetchall()[0][0]: MARKS.name}


def net(connection: Connection) -> dict[int, list[tuple[int, str]]]:
    """Return each table's changed rows as text, with how many more of each there are than in the baseline."""
    noted: dict[int, list[tuple[int, str]]] = {}
    for oid, times, content in connection.execute(_NET):
        noted.setdefault(oid, []).append((times, content))
    return noted


def read_rows(connection: Connection, sql: str, params: list[Any] | None = None) -> list[Row]:
    cursor = connection.execute(sql, params)
    names = [column.name for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def _journalled_rows(
    connection: Connection, relation: Relation, noted: dict[int, list[tuple[int, str]]]
) -> tuple[list[Row], list[Row]]:
    """Return the rows that have gone from a table and those that have come, parsed from the journal's text."""
    gone: list[Row] = []
    came: list[Row] = []
    for oid, leaf in relation.leaves.items():
        entries = noted.get(oid)
        if not entries:
            continue
        # The cast is to the partition's own row type, whose columns may be in another order.
        sql = f"SELECT (r).* FROM (SELECT unnest($1::text[])::{leaf} AS r OFFSET 0) AS rows"
        if connection.info.server_version >= _VIRTUAL_COLUMNS_FROM:
            columns = connection.execute(_READ_COLUMNS, [oid]).fetchall()[0][0]
            sql = f"SELECT {columns} FROM (SELECT *, {oid}::oid AS tableoid FROM ({sql}) AS stored) AS rows"
        rows = read_rows(connection, sql, [[content for _, content in entries]])
        for (times, _), row in zip(entries, rows, strict=True):
            side = came if times > 0 else gone
            side.extend([row] * abs(times))
    return gone, came


def changes(
    connection: Connection,
    frozen: dict[str, Relation],
    live: dict[str, Relation],
    tables: dict[str, Table],
    baseline_rows: Callable[[str], list[Row]],
) -> Iterator[Change]:
    """Yield the changes since the baseline. Call it within one snapshot.

    `tables` describes the tables of both `frozen` and `live`.
    """
    noted = net(connection)
    for name in {**frozen, **live}:
        before: list[Row] = []
        after: list[Row] = []
        if name in frozen and name in live and frozen[name].stamp == live[name].stamp:
            before, after = _journalled_rows(connection, live[name], noted)
        else:
            if name in frozen:
                before = baseline_rows(name)
            if name in live:
                after = read_rows(connection, f"SELECT * FROM {live[name].source}")
        if before or after:
            yield from diff_rows(name, tables[name].key, before, after)
