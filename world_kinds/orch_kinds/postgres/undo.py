"""Implements `reset: journal`, which puts back the rows that the journal says have changed.

A clone costs as much as the database is large, while an undo costs only as much as the lease wrote. But an undo is
ordinary SQL, and a trigger, a rule, a cascade or a constraint may make something else of it.

Nothing here tries to foresee that. The journal also notes the undo's own writes, so the undo is right exactly if the
journal then sums to nothing. If it does not, the copy is dropped and the next lease gets a clone.
"""

from typing import NamedTuple

from . import journal
from .cluster import Connection, literal, quoted
from .frozen import Frozen
from .traces import Sequences

_LARGEST_WITHOUT_KEY = 2_000_000
"""In bytes. A row of such a table is found by reading all of it."""


class _Statements(NamedTuple):
    """What undoes the changes to one table, in the order in which it runs. A statement that is not needed is empty."""

    delete: str
    update: str
    insert: str


def undo_rows(connection: Connection, frozen: Frozen) -> bool:
    """Put the baseline's rows back, and return whether that worked. If not, the database is of no more use."""
    noted = journal.net(connection)
    came = {oid: [row for times, row in entries for _ in range(times)] for oid, entries in noted.items()}
    gone = {oid: [row for times, row in entries for _ in range(-times)] for oid, entries in noted.items()}
    tables = [(frozen.marks, journal.MARKS)]
    tables += [(relation.leaves, frozen.tables[relation.name]) for relation in frozen.relations.values()]
    steps = []
    for leaves, table in tables:
        columns = [quoted(column.name) for column in table.columns if not column.computed]
        for oid in leaves.keys() & noted.keys():
            leaf = leaves[oid]
            if table.key:
                steps.append(_by_key(leaf, columns, list(map(quoted, table.key)), came[oid], gone[oid]))
            elif came[oid] and _size(connection, oid) > _LARGEST_WITHOUT_KEY:
                return False
            else:
                steps.append(_by_content(leaf, columns, came[oid], gone[oid]))
    script = ["BEGIN", "SET LOCAL statement_timeout = '2s'", "SET CONSTRAINTS ALL DEFERRED"]
    if frozen.database.server.mutes_triggers:
        script.append("SET LOCAL session_replication_role = replica")
    # One statement for all tables, as a foreign key is checked when its statement ends.
    for of_one_verb in zip(*steps, strict=True):
        parts = [f"step{number} AS ({sql})" for number, sql in enumerate(of_one_verb) if sql]
        if parts:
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


def _by_key(leaf: str, columns: list[str], key: list[str], came: list[str], gone: list[str]) -> _Statements:
    """Undo the changes to a table with a key. An edited row is updated, so that rows which refer to it stay."""

    def same(left: str, right: str) -> str:
        return " AND ".join(f"{left}.{name} = {right}.{name}" for name in key)

    new = f"{_typed(leaf, came)} c"
    old = f"{_typed(leaf, gone)} g"
    values = ", ".join(f"{name} = g.{name}" for name in columns if name not in key)
    delete = update = insert = ""
    if came:
        unpaired = f"NOT EXISTS (SELECT FROM {old} WHERE {same('g', 'c')})"
        delete = f"DELETE FROM ONLY {leaf} t USING {new} WHERE {same('t', 'c')} AND {unpaired}"
    if came and gone and values:
        update = f"UPDATE ONLY {leaf} t SET {values} FROM {old} WHERE {same('t', 'g')}"
    if gone:
        insert = f"{_insert(leaf, columns, gone)} WHERE NOT EXISTS (SELECT FROM {new} WHERE {same('g', 'c')})"
    return _Statements(delete, update, insert)


def _by_content(leaf: str, columns: list[str], came: list[str], gone: list[str]) -> _Statements:
    """Undo the changes to a table with no key. Of rows that are alike, only as many are deleted as came."""
    alike = f"""SELECT ctid, ROW(t.*)::text, row_number() OVER (PARTITION BY ROW(t.*)::text ORDER BY ctid DESC)
        FROM ONLY {leaf} t WHERE ROW(t.*)::text = ANY({_texts(came)})"""
    extra = f"""SELECT place FROM ({alike}) AS alike (place, content, n)
        WHERE n <= cardinality(array_positions({_texts(came)}, content))"""
    delete = insert = ""
    if came:
        delete = f"DELETE FROM ONLY {leaf} WHERE ctid = ANY(ARRAY({extra}))"
    if gone:
        insert = _insert(leaf, columns, gone)
    return _Statements(delete, "", insert)
