"""What a server holds besides its keys' values, as rows of type, table, name and definition."""

from collections.abc import Mapping
from typing import Any

from .keyspace import Entry, Name
from .server import Session
from .tables import decoded


def definitions(admin: Session, tables: Mapping[str, Mapping[Name, Entry]]) -> list[tuple[str, ...]]:
    """Return the libraries of functions, and each consumer group with how far it has come."""
    found: list[tuple[str, ...]] = []
    for library in map(_fields, admin.run("FUNCTION", "LIST", "WITHCODE")):
        found.append(("function", "", str(library["library_name"]), str(library["library_code"])))
    for table, entries in tables.items():
        for db, key in (name for name, entry in entries.items() if entry.type == "stream"):
            if not admin.run_all([["SELECT", db], ["EXISTS", key]])[1]:  # it has run out
                continue
            for group in map(_fields, admin.run("XINFO", "GROUPS", key)):
                progress = f"{group['entries-read'] or 0} read, {group['pending']} pending"
                found.append(("consumer group", table, f"{decoded(key)} {group['name']}", progress))
    return found


def _fields(reply: list[Any]) -> dict[str, Any]:
    return dict(zip(decoded(reply[::2]), decoded(reply[1::2]), strict=True))
