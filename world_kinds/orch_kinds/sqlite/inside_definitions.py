"""Inside the sandbox: a database's schema, as rows of type, table, name and definition.

SQLite keeps each statement as it was typed. Spacing, comments, quotes and letter case are evened out here, so that two
ways to write one definition are no difference. A table is split into its columns and constraints.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator

from .inside_schema import shadow_tables

Definition = tuple[str, str, str, str]

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|$)|[xX]?'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^]]*]|[\w$.]+|[<>=!|]+|\S""", re.DOTALL
)
_CONSTRAINT_WORDS = ("constraint", "primary", "unique", "check", "foreign")


def differing_definitions(connection: sqlite3.Connection) -> list[list[Definition]]:
    """Return the definitions that only the baseline (`base`) has, those of the live file, and its counters set back."""
    before = _statements(connection, "base")
    after = _statements(connection, "main")
    gone = [definition for statement in sorted(before - after) for definition in _parts(*statement)]
    came = [definition for statement in sorted(after - before) for definition in _parts(*statement)]
    return [gone, came, _counters_set_back(connection)]


def _statements(connection: sqlite3.Connection, schema: str) -> set[Definition]:
    rows = connection.execute(f"SELECT type, tbl_name, name, sql FROM {schema}.sqlite_master WHERE sql NOT NULL")
    statements = [row for row in rows if not row[2].startswith("sqlite_")]
    tables = {name: sql for kind, _, name, sql in statements if kind == "table"}
    shadows = shadow_tables(tables)
    return {statement for statement in statements if statement[1] not in shadows}


def _counters_set_back(connection: sqlite3.Connection) -> list[Definition]:
    """A counter moves on with every insert, which is no change. One that goes back would give an old key again."""
    for schema in ("base", "main"):
        if not connection.execute(f"SELECT 1 FROM {schema}.sqlite_master WHERE name = 'sqlite_sequence'").fetchall():
            return []
    rows = connection.execute(
        "SELECT old.name FROM base.sqlite_sequence AS old JOIN main.sqlite_master USING (name) "
        "LEFT JOIN main.sqlite_sequence AS new USING (name) WHERE coalesce(new.seq, 0) < old.seq"
    )
    return [("counter", table, table, "set back") for (table,) in rows]


def _parts(kind: str, table: str, name: str, sql: str) -> Iterator[Definition]:
    tokens = [token for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))]
    if kind != "table" or tokens[1].lower() == "virtual":
        yield kind, table, name, _text(tokens)
        return
    items, options = _items(tokens[tokens.index("(") + 1 :])
    yield kind, table, name, _text(options)
    for item in items:
        if item[0].lower() in _CONSTRAINT_WORDS:
            yield "constraint", table, _text(item), _text(item)
        else:
            yield "column", table, item[0].strip("\"'`[]"), _text(item[1:])


def _items(tokens: list[str]) -> tuple[list[list[str]], list[str]]:
    """Split a list at its commas, up to the bracket that closes it. Return the items, and what follows the list."""
    items: list[list[str]] = [[]]
    depth = 0
    for position, token in enumerate(tokens):
        if token == ")" and depth == 0:
            return items, tokens[position + 1 :]
        if token == "," and depth == 0:
            items.append([])
        else:
            depth += (token == "(") - (token == ")")
            items[-1].append(token)
    return items, []


def _text(tokens: list[str]) -> str:
    words: list[str] = []
    for token in tokens:
        is_literal = token.endswith("'") or (token.startswith('"') and words[-1:] == ["default"])
        if is_literal:
            words.append(token)
        elif re.fullmatch(r'["`\[]\w+["`\]]', token):
            words.append(token[1:-1].lower())
        else:
            words.append(token.lower())
    return " ".join(words)
