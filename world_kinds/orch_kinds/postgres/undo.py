"""`reset: journal`: put back the rows that the journal says have changed.

The journal also notes the undo's own writes. So the undo is right exactly if the journal then sums to nothing, and
nothing here has to foresee what a trigger, a rule, a cascade or a constraint will make of it.
"""

from collections.abc import Iterator

from . import journal
from .cluster import Connection, literal, quoted
from .frozen import Frozen
from .traces import Sequences

_LARGEST_WITHOUT_KEY = 2_000_000
"""In bytes. A row of such a table is found by reading all of it."""


def undo_rows(connection: Connection, frozen: Frozen) -> bool:
    """After False or an error, the database is of no more use."""
    noted = journal.net(connection)
    came = {oid: [row for times, row in entries for _ in range(times)] for oid, entries in noted.items()}
    gone = {oid: [row for times, row in entries for _ in range(-times)] for oid, entries in noted.items()}
    steps = []
    for leaves, table in [
        (frozen.marks, journal.MARKS),
        *((r.leaves, frozen.tables[r.name]) for r in frozen.relations.values()),
    ]:
        columns = [quoted(column.name) for column in table.columns if not column.computed]
        for oid in leaves.keys() & noted.keys():
            leaf = leaves[oid]
            if table.key:
                steps.append(_by_key(leaf, columns, list(map(quoted, table.key)), came[oid], gone[oid]))
            elif came[oid] and _size(connection, oid) > _LARGEST_WITHOUT_KEY:
                return False
            else:
                steps.append(_by_content(leaf, columns, came[oid], gone[oid]))
    server = frozen.database.server
    script = ["BEGIN", "SET LOCAL statement_timeout = '2s'", "SET CONSTRAINTS ALL DEFERRED"]
    script += ["SET LOCAL session_replication_role = replica"] * server.mutes_triggers
    # One statement for all tables, as a foreign key is checked when its statement ends.
    for alike in zip(*steps, strict=True):
        if parts := [f"step{number} AS ({sql})" for number, sql in enumerate(alike) if sql]:
            script.append(f"WITH {', '.join(parts)} SELECT")
    connection.execute("; ".join([*script, "COMMIT"]))
    if journal.net(connection):
        return False
    connection.execute("DELETE FROM _orch.journal")
    return True


def undo_sequences(connection: Connection, now: Sequences, then: Sequences) -> None:
    moved = [(name, *then[name]) for name in then if now[name] != then[name]]
    if moved:
        connection.execute("; ".join(f"SELECT setval({literal(name)}, {to}, {called})" for name, to, called in moved))


def _size(connection: Connection, oid: int) -> int:
    return int(connection.execute(f"SELECT pg_relation_size({oid})").fetchall()[0][0])


def _texts(rows: list[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, rows))}]::text[]"


def _typed(leaf: str, rows: list[str]) -> str:
    return f"(SELECT (r).* FROM (SELECT unnest({_texts(rows)})::{leaf} AS r OFFSET 0) AS rows)"


def _insert(leaf: str, columns: list[str], gone: list[str]) -> str:
    names = ", ".join(columns)
    return f"INSERT INTO {leaf} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {_typed(leaf, gone)} g"


def _by_key(leaf: str, columns: list[str], key: list[str], came: list[str], gone: list[str]) -> Iterator[str]:
    """A delete, an update and an insert. An edited row is updated, so that rows which refer to it stay."""

    def same(one: str, other: str) -> str:
        return " AND ".join(f"{one}.{name} = {other}.{name}" for name in key)

    new, old = f"{_typed(leaf, came)} c", f"{_typed(leaf, gone)} g"
    values = ", ".join(f"{name} = g.{name}" for name in columns if name not in key)
    unpaired = f"NOT EXISTS (SELECT FROM {old} WHERE {same('g', 'c')})"
    yield f"DELETE FROM ONLY {leaf} t USING {new} WHERE {same('t', 'c')} AND {unpaired}" if came else ""
    yield f"UPDATE ONLY {leaf} t SET {values} FROM {old} WHERE {same('t', 'g')}" if came and gone and values else ""
    yield f"{_insert(leaf, columns, gone)} WHERE NOT EXISTS (SELECT FROM {new} WHERE {same('g', 'c')})" if gone else ""


def _by_content(leaf: str, columns: list[str], came: list[str], gone: list[str]) -> Iterator[str]:
    """Of rows that are alike, only as many go as came."""
    alike = f"""SELECT ctid, ROW(t.*)::text, row_number() OVER (PARTITION BY ROW(t.*)::text ORDER BY ctid DESC)
        FROM ONLY {leaf} t WHERE ROW(t.*)::text = ANY({_texts(came)})"""
    extra = f"""SELECT place FROM ({alike}) AS alike (place, content, n)
        WHERE n <= cardinality(array_positions({_texts(came)}, content))"""
    yield f"DELETE FROM ONLY {leaf} WHERE ctid = ANY(ARRAY({extra}))" if came else ""
    yield ""
    yield _insert(leaf, columns, gone) if gone else ""
