"""Tells what a tool creates for itself from what the agent had it create.

Many tools begin with `CREATE TABLE IF NOT EXISTS`. That is a late part of the repo's start-up, and an agent must not
fail for calling such a tool where the solution does not. A tool that creates what it is told to, such as one that runs
SQL, has the name in its arguments.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.records.data import Change

_CREATE_STATEMENT = re.compile(r"\bcreate\s+(\w+\s+){0,2}(table|index)\b|\bselect\b.*\binto\b", re.DOTALL)
_PARTS_OF_A_TABLE = ("table", "column", "constraint", "index", "sequence", "trigger", "comment")


def made_on_first_use(definitions: Sequence[Change], calls: Sequence[Mapping[str, Any]]) -> list[Change]:
    """Return those of some calls' changes to the schema that add a table or a plain index of the tool's own accord."""
    values = [value.lower() for value in _values(calls)]
    if any(change.op != "insert" for change in definitions) or any(map(_CREATE_STATEMENT.search, values)):
        return []
    new_tables = {(change.world, change.row["table"]) for change in definitions if change.row["type"] == "table"}
    own = []
    for change in definitions:
        row = change.row
        is_of_new_table = (change.world, row["table"]) in new_tables and row["type"] in _PARTS_OF_A_TABLE
        is_plain_index = row["type"] == "index" and "unique" not in row["definition"].lower().split()
        if (is_of_new_table or is_plain_index) and not _is_named(row["table"].lower(), values):
            own.append(change)
    return own


def _is_named(table: str, values: Sequence[str]) -> bool:
    """Whether a value is the table's name or a part of it, as 2024 is of `orders_2024`."""
    name = _words(table)
    return any(value.strip() and _words(value) in name for value in values)


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", text)) + " "


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _values(item)
    else:
        yield str(value)
