"""Whatever a lease can leave behind in its database, so that one which left nothing needs no reset.

The journal is not enough: a write that was rolled back still takes a place in its page, and so moves later rows. The
server's statistics count every attempt, in the catalog too, which covers DDL, TRUNCATE, large objects and ANALYZE.
From PostgreSQL 15 a session hands in its counts before it leaves `pg_stat_activity`, and a clone's start at zero.
They do not cover sequences, or the catalogs that all databases share, so those are read.
"""

from dataclasses import dataclass

import psycopg

from .cluster import Connection, literal
from .database import Database

Sequences = dict[str, tuple[int, bool]]
EXACT_COUNTS_FROM = 15

_SEQUENCES = """
    SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'S' AND relpersistence <> 't'
"""
_WRITES = "pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid)"
_COUNTS = f"""
    SELECT coalesce(sum(writes) FILTER (WHERE noted), 0)::bigint,
        sum(writes) FILTER (WHERE NOT noted) + sum(vacuums) > 0 OR NOT current_setting('track_counts')::boolean
    FROM (SELECT {_WRITES}, pg_stat_get_vacuum_count(oid) + pg_stat_get_autovacuum_count(oid),
                 oid IN (SELECT tgrelid FROM pg_trigger WHERE tgname = '_orch_journal')
          FROM pg_class WHERE relkind IN ('r', 'm') AND NOT relisshared AND oid <> '_orch.journal'::regclass
    ) AS tables (writes, vacuums, noted)
"""
_SHARED = """
    SELECT concat(d.xmin, r,
        ARRAY(SELECT s::text FROM pg_db_role_setting s WHERE setdatabase = d.oid OR setrole = r.oid ORDER BY 1),
        ARRAY(SELECT m::text FROM pg_auth_members m WHERE r.oid IN (member, roleid) ORDER BY 1),
        ARRAY(SELECT description FROM pg_shdescription WHERE objoid IN (d.oid, r.oid) ORDER BY 1),
        ARRAY(SELECT gid FROM pg_prepared_xact() WHERE dbid = d.oid))
    FROM pg_database d, pg_roles r WHERE datname = $1 AND rolname = $1
"""
_WITH_DEAD_ROWS = """
    SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'm') AND relpersistence <> 't'
    AND pg_stat_get_dead_tuples(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid) > 0
"""


@dataclass(frozen=True)
class Writes:
    """The writes since the database was cloned, committed or not."""

    noted: int
    """How many rows, in the tables that have a journal."""
    others: bool
    """Whether there may have been any other write, or a vacuum."""


def writes(connection: Connection) -> Writes:
    """Count the writes to a database. Every other session must have ended."""
    connection.execute("SELECT pg_stat_force_next_flush()")
    return Writes(*connection.execute(_COUNTS).fetchall()[0])


def shared(database: Database) -> list[tuple[str]]:
    """Return the settings, rights and comments of the database and its role."""
    with database.server.admin() as admin:
        return admin.execute(_SHARED, [database.name]).fetchall()


def sequences(connection: Connection, names: list[str]) -> Sequences:
    """Read each sequence itself, as `pg_sequences` hides the value of one that has yet to be called."""
    found: Sequences = {}
    for start in range(0, len(names), 100):
        reads = (f"SELECT {literal(name)}, last_value, is_called FROM {name}" for name in names[start : start + 100])
        found |= {name: (value, called) for name, value, called in connection.execute(" UNION ALL ".join(reads))}
    return found


def all_sequences(connection: Connection) -> Sequences | None:
    try:
        return sequences(connection, [name for (name,) in connection.execute(_SEQUENCES).fetchall()])
    except psycopg.errors.InsufficientPrivilege:
        return None


def compact(connection: Connection) -> None:
    """Rewrite the tables with dead rows. A mere read would clear those, and the next insert would land elsewhere."""
    for (table,) in connection.execute(_WITH_DEAD_ROWS).fetchall():
        connection.execute(f"VACUUM FULL {table}")
