"""Keeps a sequence ahead of its column."""

from contextlib import suppress

import psycopg

from . import schema
from .cluster import Connection, quoted

_SEQUENCE_OF = """
    SELECT coalesce(pg_get_serial_sequence($1, $2), (
        SELECT d.refobjid::regclass::text FROM pg_attribute a
        JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
        JOIN pg_depend d ON d.objid = f.oid AND d.classid = 'pg_attrdef'::regclass
        JOIN pg_sequence s ON s.seqrelid = d.refobjid
        WHERE a.attrelid = $1::regclass AND a.attname = $2))
"""


def advance(connection: Connection, relation: schema.Relation, column: str) -> None:
    """Move a sequence past keys that were given by hand, so that the agent's next insert does not collide."""
    with suppress(psycopg.errors.NumericValueOutOfRange), connection.transaction():
        (sequence,) = connection.execute(_SEQUENCE_OF, [relation.sql, column]).fetchall()[0]
        if sequence:
            connection.execute(
                f"SELECT setval($1, highest) FROM (SELECT max({quoted(column)}) FROM {relation.sql}) "
                f"AS keys (highest), {sequence} WHERE highest >= last_value",
                [sequence],
            )
