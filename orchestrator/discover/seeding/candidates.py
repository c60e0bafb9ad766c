"""The values that suit a column's type and name, likeliest first.

Most functions here take `checks`, which is the SQL of the table's CHECK constraints that mention the column.
"""

import json
import re
import uuid
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orchestrator.formats.names import words
from orchestrator.records.data import Column, ColumnType, Table

from .hints import Hints
from .series import ROWS, UNSET, Series, numbered, repeated
from .special_types import template_for
from .text_values import quoted_strings, text_candidates
from .time_values import date_candidates, epoch_candidates, time_candidates, timestamp_candidates

# A column that is named so records that a row was ended, which most rows should not be.
_ENDED = {
    *("deleted", "cancelled", "canceled", "archived", "closed", "returned"),
    *("resolved", "completed", "revoked", "voided", "refunded"),
}
_FLAG_WORDS = {"is", "has", "active", "enabled", *_ENDED}
_NUMBERS_BY_WORDS: dict[str, Sequence[float]] = {
    "cent": [1000, 2500, 4000, 12000],
    "price amount total cost balance fee salary rate budget subtotal": [10, 25.5, 40, 120],
    "stock inventory capacity available seat limit max": [10, 25, 5, 40],
    "year": [2021, 2022, 2023, 2024],
    "age minute duration": [30, 45, 20, 60],
}
_FRACTIONS = [0.1, 0.25, 0.5, 0.75]
_ELEMENT_TYPES: dict[str, ColumnType] = {
    "text|character": "text",
    "integer|smallint|bigint": "integer",
    "numeric|real|double": "number",
    "boolean": "boolean",
    "date$": "date",
    "timestamp": "timestamp",
}
_MAX_MEMBERS = 6
_MAX_ELEMENTS = 6
_MAX_BOUNDS = 4


def candidates(table: Table, column: Column, hints: Hints) -> list[Series]:
    """Return the series to try for a column that is no foreign key."""
    checks = _checks_on(table, column)
    is_key = column.unique or column.name in table.key
    unset = []
    if (column.nullable or column.has_default) and column.name not in table.key:
        unset = [UNSET]

    members = column.choices or hints.members(table.name, column.name) or _members_in_checks(column, checks)
    if members:
        constants = [repeated([member]) for member in members[:_MAX_MEMBERS]]
        return [repeated(members), *constants, *unset]

    options = _by_type(table, column, checks, hints)
    records_an_end = column.nullable and column.type != "boolean" and _name_words(column)[0] in _ENDED
    has_better_default = column.type in ("json", "bytes") and column.has_default
    if not options or (records_an_end and not is_key) or has_better_default:
        return [*unset, *options, numbered("{n}")]
    if is_key:
        options.sort(key=_has_duplicates)
    return [*options[:2], *unset, *options[2:]]


def _name_words(column: Column) -> Sequence[str]:
    return words(column.name) or [""]


def _has_duplicates(series: Series) -> bool:
    return len(set(map(repr, series))) < ROWS


def _checks_on(table: Table, column: Column) -> str:
    mention = re.compile(rf"(?i)(?<!\w){re.escape(column.name)}(?!\w)")
    return " ".join(check for check in table.checks if mention.search(check.partition("(")[2]))


def _members_in_checks(column: Column, checks: str) -> list[Any]:
    """Return the values of `status IN (…)`, which Postgres rewrites as `status = ANY (ARRAY[…])`."""
    start = r"(?i)CHECK[\s(]*(?:\S+ IS NULL\)? OR [\s(]*)?"
    subject = rf"(?:(?:lower|upper)\(+)?[\"`\[]?{re.escape(column.name)}[\"`\]]?\)?(?:::[\w ]+\)?)?"
    listed = re.search(rf"{start}{subject}\s*(?:IN\s*\(|= ANY \(+ARRAY\[)((?:'[^']*'|[^')\]])+)", checks)
    if listed is None or column.type == "boolean":
        return []
    strings = quoted_strings(listed[1])
    if strings:
        return strings
    numbers = [float(text) if "." in text else int(text) for text in re.findall(r"-?\d+(?:\.\d+)?", listed[1])]
    if numbers == [0, 1] and _is_flag(column):
        return []
    return numbers


def _is_flag(column: Column) -> bool:
    return column.type == "boolean" or (column.type == "integer" and _name_words(column)[0] in _FLAG_WORDS)


def _by_type(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    """Go by the column's type. Where that is only text or an integer, go by its name too."""
    declared = column.declared.lower()
    name = _name_words(column)
    is_text = column.type == "text" or not declared
    # On SQLite, SQLAlchemy compares times as text, so they must be in its own form. SQLite's types are in capitals.
    needs_fraction = hints.uses_sqlalchemy and column.declared in ("DATETIME", "TIMESTAMP", "TIME")
    fraction = ".000000" if needs_fraction else ""

    if declared.endswith("[]"):
        return _arrays(table, column, checks, hints)
    if column.type == "bytes":
        return [tuple(text.encode() for text in numbered("data {n}"))]
    if column.type == "integer" and name[-1] in ("at", "timestamp"):
        return epoch_candidates(name)
    if _is_flag(column):
        return _flags(column)
    if column.type in ("integer", "number"):
        return _numbers(table, column, checks)
    if column.type == "json" or (is_text and "json_" in checks.lower()):
        return _json_documents(table, column, checks, hints)
    if "uuid" in declared or declared == "char(32)" or (is_text and _holds_uuids(table, column, hints)):
        return [_uuids(table, column)]
    if column.type == "timestamp" or (is_text and name[-1] in ("at", "timestamp", "datetime")):
        return timestamp_candidates(name, fraction)
    if column.type == "date" or (is_text and ("date" in name or name[-1] in ("on", "dob"))):
        return date_candidates(name)
    if declared.startswith("time") or (is_text and name[-1] == "time"):
        return time_candidates(name, seconds="" if is_text else f":00{fraction}")

    template = template_for(declared)
    if template and column.nullable and "vec" in declared:
        return []
    if template:
        return [numbered(template)]
    if is_text or declared in ("citext", "string"):
        return text_candidates(table, column, checks, hints)
    return []


def _arrays(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    declared = column.declared.removesuffix("[]")
    element = replace(column, type=_element_type(declared), declared=declared, default="")
    element_options = _by_type(table, element, checks, hints)[:_MAX_ELEMENTS]
    filled = []
    for length in (1, 2):
        for series in element_options:
            filled.append(tuple([value] * length for value in series))
    # The catalog does not list the members of an enum in an array. An empty array suits any type.
    return [*filled[:1], repeated(["{}"]), *filled[1:]]


def _element_type(declared: str) -> ColumnType:
    for pattern, element_type in _ELEMENT_TYPES.items():
        if re.match(pattern, declared):
            return element_type
    return "other"


def _flags(column: Column) -> list[Series]:
    name = _name_words(column)
    usual = _ENDED.isdisjoint(name) and "admin" not in name
    options = [repeated([usual, usual, not usual, usual]), repeated([True]), repeated([False])]
    if column.type == "boolean":
        return options
    return [tuple(map(int, series)) for series in options]


def _json_documents(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    is_list = hints.mentions(table.name, column.name, {"list", "List"}) or column.name.endswith(("tags", "items"))
    empty = ["[]", "{}"] if is_list else ["{}", "[]"]
    with_checked_keys = json.dumps({path.removeprefix("$."): "1" for path in quoted_strings(checks)})
    return [repeated([document]) for document in (*empty, with_checked_keys, '["1"]')]


def _holds_uuids(table: Table, column: Column, hints: Hints) -> bool:
    if "uuid" in column.name.lower() or "(36)" in column.declared:
        return True
    return hints.mentions(table.name, column.name, {"uuid4", "UUID", "Uuid"})


def _uuids(table: Table, column: Column) -> Series:
    prefix = zlib.crc32(f"{table.name}.{column.name}".encode())
    ids = [uuid.UUID(f"{prefix:08x}-0000-4000-a000-{row + 1:012}") for row in range(ROWS)]
    if "(32)" in column.declared:
        return tuple(value.hex for value in ids)
    return tuple(map(str, ids))


def _numbers(table: Table, column: Column, checks: str) -> list[Series]:
    options = [*_numbers_for_name(table, column), range(1, ROWS + 1)]
    bounds = sorted({float(text) for text in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", checks)})[:_MAX_BOUNDS]
    for bound in bounds:
        options.append([bound + step for step in range(1, ROWS + 1)])
        options.append([bound - step for step in range(1, ROWS + 1)])
    options += [[bound] for bound in bounds]
    options += [[0], [1], [200, 300, 400, 500]]
    if column.type == "number" and bounds == [0, 1]:
        options.insert(0, _FRACTIONS)
    elif column.type == "number":
        options.append(_FRACTIONS)

    precision = re.search(r"\((\d+), ?(\d+)\)", column.declared)
    if precision:
        whole_digits = int(precision[1]) - int(precision[2])
        options = [numbers for numbers in options if max(map(abs, numbers)) < 10**whole_digits]
        options.sort(key=lambda numbers: len(set(numbers)) == 1)
    return list(dict.fromkeys(_number_series(column, numbers) for numbers in options))


def _numbers_for_name(table: Table, column: Column) -> list[Sequence[float]]:
    name = set(words(column.name))
    if column.name in table.key or "id" in name:
        return []
    for known_words, numbers in _NUMBERS_BY_WORDS.items():
        if name.intersection(known_words.split()):
            return [numbers]
    return []


def _number_series(column: Column, numbers: Sequence[float]) -> Series:
    if column.type == "integer":
        return repeated(map(int, numbers))
    return repeated(int(number) if number == int(number) else number for number in numbers)
