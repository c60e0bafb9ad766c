"""The database and the helpers that a generated repo's tools use."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any


class Database:
    def __init__(self, connection: Any, placeholder: str) -> None:
        self._connection = connection
        self._placeholder = placeholder

    def run(self, statement: str, *values: object) -> list[Any]:
        cursor = self._connection.execute(statement.replace("?", self._placeholder), values)
        return list(cursor.fetchall()) if cursor.description else []

    def one(self, statement: str, *values: object) -> Any:
        """Return the first value of the first row, as a number or as text."""
        rows = self.run(statement, *values)
        if not rows:
            raise LookupError("There is no such row.")
        value = rows[0][0]
        return value if isinstance(value, int | float) else str(value)

    def insert(self, table: str, row: dict[str, object], returning: str = "1") -> Any:
        marks = ", ".join("?" * len(row))
        return self.one(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) RETURNING {returning}", *row.values())

    def update(self, table: str, row: dict[str, object], column: str, key: object) -> None:
        settings = ", ".join(f"{name} = ?" for name in row)
        self.one(f"UPDATE {table} SET {settings} WHERE {column} = ? RETURNING 1", *row.values(), key)

    def count(self, name: str) -> int:
        """Take the next number of a counter."""
        return int(self.one("UPDATE counters SET value = value + 1 WHERE name = ? RETURNING value", name))


@contextmanager
def transaction() -> Iterator[Database]:
    """All of a call's writes are committed together, so a call that fails leaves no row behind."""
    address = os.environ["DB"]
    if address.startswith("postgres"):
        import psycopg

        with psycopg.connect(address) as server:
            yield Database(server, "%s")
    else:
        with closing(sqlite3.connect(address)) as file, file:
            file.execute("PRAGMA foreign_keys = ON")
            file.execute("PRAGMA synchronous = OFF")
            yield Database(file, "?")


def now() -> datetime:
    return datetime.now(UTC)


def seconds_since(moment: str) -> float:
    return (now() - datetime.fromisoformat(moment)).total_seconds()


def digest(*parts: object) -> str:
    return hashlib.sha256(":".join(map(str, parts)).encode()).hexdigest()


def salted(password: str, salt: str) -> str:
    """The salt is stored beside the hash, so the row does settle which password was given."""
    return f"pbkdf2${salt}${hashlib.pbkdf2_hmac('sha256', password.encode(), salt.encode(), 10).hex()}"
