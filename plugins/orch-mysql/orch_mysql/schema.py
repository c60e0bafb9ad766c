"""A database's tables, their rows, and which rows differ between two databases.

To find the changes, the server sorts each table's rows into buckets by a hash of their values, and sums the hashes.
Only the buckets whose sums differ from the baseline's are fetched. No trigger is needed, so TRUNCATE, cascades and
changes of schema show like any other write.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from orchestrator.plugin import Column, ColumnType, Row, Table

from .server import Session
from .values import from_json, literal, quoted

_TYPES: dict[ColumnType, str] = {
    "integer": "tinyint smallint mediumint int bigint year bit",
    "number": "decimal float double",
    "text": "char varchar tinytext text mediumtext longtext enum set uuid",
    "date": "date",
    "timestamp": "datetime timestamp",
    "json": "json",
    "bytes": "binary varbinary tinyblob blob mediumblob longblob",
}
_TYPE_OF = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_TABLES = """SELECT table_name FROM information_schema.tables
    WHERE table_schema = '{}' AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"""
_COLUMNS = """SELECT table_name, column_name, data_type, column_type, is_nullable, column_default, extra, column_key
    FROM information_schema.columns WHERE table_schema = '{}' ORDER BY BINARY table_name, ordinal_position"""
_KEYS = """SELECT table_name, column_name, constraint_name, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage WHERE table_schema = '{}' ORDER BY ordinal_position"""
# MariaDB's JSON is text with a check.
_CHECKS = "SELECT table_name, check_clause FROM information_schema.check_constraints WHERE constraint_schema = '{}'"

Buckets = dict[str, Any]


@dataclass(frozen=True)
class Relation:
    table: Table
    source: str
    exact: tuple[str, ...]
    """For each column, SQL that gives the whole of its value. A FLOAT by itself is cut to six digits."""

    @property
    def _hash(self) -> str:
        names = literal(repr([column.name for column in self.table.columns]))
        values = ", ".join(f"IFNULL(MD5({value}), 0)" for value in self.exact)
        return f"MD5(CONCAT_WS(',', MD5({names}), {values}))"

    def buckets(self, session: Session) -> Buckets:
        hashes = f"SELECT {self._hash} AS h FROM {self.source} LIMIT {2**62}"  # a limit has each computed only once
        total = "SUM(CAST(CONV(RIGHT(h, 15), 16, 10) AS UNSIGNED))"
        return dict(session.run(f"SELECT LEFT(h, 3), {total} FROM ({hashes}) AS hashes GROUP BY 1"))

    def rows(self, session: Session, buckets: Iterable[str] | None = None, limit: str = "") -> list[Row]:
        columns = self.table.columns
        where = "" if buckets is None else f"WHERE LEFT({self._hash}, 3) IN ({', '.join(map(literal, buckets))})"
        order = f"ORDER BY {', '.join(map(quoted, self.table.key))}" if self.table.key else ""
        found = session.run(
            f"SELECT {', '.join(quoted(column.name) for column in columns)} FROM {self.source} {where} {order} {limit}"
        )
        return [
            {c.name: from_json(v) if c.type == "json" else v for c, v in zip(columns, row, strict=True)}
            for row in found
        ]


def relations(session: Session, database: str) -> dict[str, Relation]:
    names = {name for (name,) in session.run(_TABLES.format(database))}
    keys = session.run(_KEYS.format(database))
    references = {(table, column): (other, target) for table, column, _, other, target in keys if other}
    checks = session.run(_CHECKS.format(database)) if session.is_mariadb else []
    found = {}
    for table, described in groupby(session.run(_COLUMNS.format(database)), lambda row: row[0]):
        if table not in names:
            continue
        columns = []
        exact = []
        for _, name, base, full, nullable, default, extra, index in described:
            column_type = _TYPE_OF.get(base, "other")
            if (table, f"json_valid({quoted(name)})") in checks:
                column_type = "json"
            elif full == "tinyint(1)":
                column_type = "boolean"
            columns.append(
                Column(
                    name,
                    column_type,
                    nullable=nullable == "YES",
                    has_default=default not in (None, "NULL"),
                    generated="auto_increment" in extra or str(default).startswith("nextval("),
                    computed="VIRTUAL GENERATED" in extra or "STORED GENERATED" in extra,
                    unique=index == "UNI",
                    references=references.get((table, name)),
                )
            )
            exact.append(quoted(name) + {"float": " + 0e0", "bit": " + 0"}.get(base, ""))
        if columns:
            primary = [column for owner, column, constraint, *_ in keys if (owner, constraint) == (table, "PRIMARY")]
            key = tuple(name for name in primary if name in [column.name for column in columns])
            found[table] = Relation(Table(table, tuple(columns), key), f"{database}.{quoted(table)}", tuple(exact))
    return found
