"""Inside the sandbox: which tables a database has."""

from __future__ import annotations

import re
import sqlite3
from typing import Any

_FTS = ("content", "docsize", "stat", "segments", "segdir", "data", "idx", "config")
_RTREE = ("node", "parent", "rowid")
_SHADOWS = {"fts3": _FTS, "fts4": _FTS, "fts5": _FTS, "rtree": _RTREE, "rtree_i32": _RTREE, "geopoly": _RTREE}
_VIEWS_OF_OTHERS = ("fts5vocab", "fts4aux", "fts3tokenize", "dbstat")
_VIRTUAL = re.compile(r"CREATE\s+VIRTUAL\s+TABLE\b.*?\bUSING\s+(\w+)", re.IGNORECASE | re.DOTALL)
_OPTION = r"""[(,]\s*{}\s*=\s*(['"]?)(\w+)\1\s*[,)]"""
_CHECK_PARTS = re.compile(
    r"""((?:\bCONSTRAINT\s+\S+\s+)?\bCHECK\s*\()|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|[()]""", re.IGNORECASE | re.DOTALL
)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def definitions(connection: sqlite3.Connection, schema: str = "main") -> dict[str, str]:
    """Return the SQL of each table that holds the user's data.

    A virtual table of a module that is not loaded cannot be read, so its shadow tables stand for it.
    """
    rows = connection.execute(f"SELECT name, sql FROM {schema}.sqlite_master WHERE type = 'table'")
    found = {name: sql for name, sql in rows if not name.startswith("sqlite_")}
    for name in shadow_tables(found):
        del found[name]
    for name, sql in list(found.items()):
        virtual = _VIRTUAL.match(sql)
        if virtual and (virtual[1].lower() in _VIEWS_OF_OTHERS or not _readable(connection, schema, name)):
            del found[name]
    return found


def shadow_tables(tables: dict[str, str]) -> set[str]:
    """Return those of the tables, each given with its SQL, in which FTS and R-tree keep a virtual table's data."""
    shadows = set()
    for name, sql in tables.items():
        virtual = _VIRTUAL.match(sql)
        for suffix in _SHADOWS.get(virtual[1].lower(), ()) if virtual else ():
            if re.match(r"""CREATE TABLE ['"]""", tables.get(f"{name}_{suffix}", "")):
                shadows.add(f"{name}_{suffix}")
    return shadows


def _readable(connection: sqlite3.Connection, schema: str, table: str) -> bool:
    try:
        connection.execute(f"SELECT * FROM {schema}.{quoted(table)} LIMIT 1").fetchall()
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise
        return False
    return True


def _pragma(connection: sqlite3.Connection, schema: str, name: str, subject: str) -> list[Any]:
    return connection.execute(f"PRAGMA {schema}.{name}({quoted(subject)})").fetchall()


def primary_key(connection: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    columns = _pragma(connection, schema, "table_info", table)
    return [name for _, name in sorted((position, name) for _, name, _, _, _, position in columns if position)]


def stored_key(connection: sqlite3.Connection, table: str) -> list[tuple[str, str]]:
    """Return the key columns of a WITHOUT ROWID table, with their collations. Other tables have none."""
    for index in _pragma(connection, "main", "index_list", table):
        if index[3] == "pk":
            columns = _pragma(connection, "main", "index_xinfo", index[1])
            if all(column[1] >= 0 for column in columns):  # -1 is the rowid
                return [(name, collation) for _, _, name, _, collation, is_key in columns if is_key]
    return []


def backing(connection: sqlite3.Connection, table: str, sql: str) -> tuple[str | None, bool]:
    """Return the table from which a virtual one reads all its rows, if known, and whether they share rowids."""
    virtual = _VIRTUAL.match(sql)
    module, options = (virtual[1].lower(), sql[virtual.end() :]) if virtual else ("", "")
    if _SHADOWS.get(module) is _RTREE:
        if "+" in options or module == "geopoly":  # + marks a column that is kept apart
            return None, False
        return f"{table}_node", False
    if module not in _SHADOWS or "/*" in options or "--" in options:
        return None, False
    named = re.findall(r"(\w+)\s*=", options.lower())
    if not set(named) <= {"content", "content_rowid", "tokenize", "prefix", "detail", "columnsize"}:
        return None, False
    if "content" not in named:
        return f"{table}_content", True
    source, rowid = (re.search(_OPTION.format(name), options, re.IGNORECASE) for name in ("content", "content_rowid"))
    if module != "fts5" or not source or named.count("content") > 1:
        return None, False
    columns = _pragma(connection, "main", "table_xinfo", source[2])
    key = primary_key(connection, source[2])
    indexed = any(index[3] == "pk" for index in _pragma(connection, "main", "index_list", source[2]))
    if "content_rowid" in named:
        return source[2], bool(rowid and key == [rowid[2]] and not indexed)
    return source[2], all(column[1].lower() != "rowid" for column in columns)


def _checks(connection: sqlite3.Connection, table: str) -> list[str]:
    """Return a table's CHECK constraints, which SQLite keeps only in the table's SQL."""
    (sql,) = connection.execute("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?", [table]).fetchone()
    found, start, depth = [], 0, 0
    for part in _CHECK_PARTS.finditer(sql):
        if part[1] and not depth:
            start, depth = part.start(), 1
        elif depth and part[0] in ("(", ")"):
            depth += 1 if part[0] == "(" else -1
            if not depth:
                found.append(sql[start : part.end()])
    return found


def describe(connection: sqlite3.Connection, table: str, names: list[str]) -> dict[str, Any]:
    key = primary_key(connection, table)
    indexes = _pragma(connection, "main", "index_list", table)
    indexed = [_pragma(connection, "main", "index_info", index[1]) for index in indexes if index[2] and not index[4]]
    unique = {columns[0][2] for columns in indexed if len(columns) == 1}
    # Only a key that is the rowid has no index of its own.
    is_rowid = len(key) == 1 and not any(index[3] == "pk" for index in indexes)
    references = {}
    for _, position, target, column, to, *_ in _pragma(connection, "main", "foreign_key_list", table):
        target = next((name for name in names if name.lower() == target.lower()), target)
        known = [
            row[1] for row in _pragma(connection, "main", "table_info", target) if row[1].lower() == (to or "").lower()
        ]
        known = known or primary_key(connection, target)[position:]
        if known:
            references[column.lower()] = (target, known[0])
    columns = [
        {
            "name": name,
            "declared": declared,
            "nullable": not not_null and not position,
            "has_default": default is not None,
            "default": default or "",
            "generated": is_rowid and key == [name] and name.lower() not in references,
            "computed": hidden > 1,
            "unique": name in unique,
            "references": references.get(name.lower()),
        }
        for _, name, declared, not_null, default, position, hidden in _pragma(connection, "main", "table_xinfo", table)
        if hidden != 1
    ]
    return {"name": table, "key": key, "columns": columns, "checks": _checks(connection, table)}
