"""Values that suit a column's name and type, likeliest first."""

import json
import re
import uuid
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import cycle, islice
from typing import Any

from orchestrator.formats.names import words
from orchestrator.records.data import Column, ColumnType, Table

from .forms import form_of
from .hints import Hints

ROWS = 4
Series = tuple[Any, ...]
"""A value for each row. An empty one leaves the column to its default."""

_PAST, _FUTURE = date(2024, 3, 4), date(2036, 3, 3)
_ENDS = {"end", "ended", "out", "checkout", "until", "to", "due", "expire", "expiry", "expiration", "deadline"}
_ENDS |= {"arrival", "return", "updated", "modified"}
_RECORDS = {"created", "updated", "modified", "joined", "placed", "opened", "order", "timestamp", "last", "hire"}
_RECORDS |= {"sent", "paid"}
_UNDONE = {"deleted", "cancelled", "canceled", "archived", "closed", "returned", "resolved", "completed", "revoked"}
_UNDONE |= {"voided", "refunded"}
_CATEGORIES = {"status", "state", "type", "kind", "role", "priority", "category", "tier", "level", "plan", "method"}
_TEXTS: dict[str, str | Sequence[str]] = {
    "email": "{noun}{n}@example.com",
    "phone mobile telephone": "+1202555010{n}",
    "url website link image avatar": "https://example.com/{noun}/{n}",
    "ip inet cidr": "192.0.2.{n}",
    "address street": "{n} Example Street",
    "zip zipcode postcode postal": "1000{n}",
    "currency": ["USD", "EUR"],
    "country": ["US", "GB", "DE"],
    "language locale": ["en"],
    "timezone": ["UTC"],
    "status": ["active", "pending"],
    "priority severity": ["low", "medium", "high"],
    "username login slug handle": "{noun}{n}",
    "json metadata": ["{}"],
    "code sku ref reference number no id key": "{short}-100{n}",
}
_NUMBERS: dict[str, Sequence[float]] = {
    "cent": [1000, 2500, 4000, 12000],
    "price amount total cost balance fee salary rate budget subtotal": [10, 25.5, 40, 120],
    "stock inventory capacity available seat limit max": [10, 25, 5, 40],
    "year": [2021, 2022, 2023, 2024],
    "age minute duration": [30, 45, 20, 60],
}
_ELEMENTS: dict[str, ColumnType] = {
    "text|character": "text",
    "integer|smallint|bigint": "integer",
    "numeric|real|double": "number",
    "boolean": "boolean",
    "date$": "date",
    "timestamp": "timestamp",
}
_PATTERN_PART = re.compile(r"(\[[^\]]+\]|\\.|[^\^$()])(?:\{(\d+)(?:,\d*)?\}|([*?])|\+)?")


def _series(values: Iterable[Any]) -> Series:
    return tuple(islice(cycle(values), ROWS))


def _numbered(form: str, **names: str) -> Series:
    return tuple(form.format(n=row + 1, **names) for row in range(ROWS))


def candidates(table: Table, column: Column, hints: Hints) -> list[Series]:
    checks = " ".join(
        one for one in table.checks if re.search(rf"(?i)(?<!\w){re.escape(column.name)}(?!\w)", one.partition("(")[2])
    )
    is_key = column.unique or column.name in table.key
    unset: list[Series] = [()] * ((column.nullable or column.has_default) and column.name not in table.key)
    if members := column.choices or hints.members(table.name, column.name) or _listed(column, checks):
        return [_series(members), *(_series([one]) for one in members[:6]), *unset]
    found = _by_type(table, column, checks, hints)
    undone = column.nullable and column.type != "boolean" and not _UNDONE.isdisjoint(words(column.name)[:1])
    if not found or (undone and not is_key) or (column.type in ("json", "bytes") and column.has_default):
        return [*unset, *found, _numbered("{n}")]
    if is_key:
        found.sort(key=lambda one: len(set(map(repr, one))) < ROWS)
    return [*found[:2], *unset, *found[2:]]


def _listed(column: Column, checks: str) -> list[Any]:
    """The values of `status IN (…)`, which Postgres rewrites as `status = ANY (ARRAY[…])`."""
    name = rf"(?:(?:lower|upper)\(+)?[\"`\[]?{re.escape(column.name)}[\"`\]]?\)?(?:::[\w ]+\)?)?"
    start = rf"(?i)CHECK[\s(]*(?:\S+ IS NULL\)? OR [\s(]*)?{name}"
    found = re.search(rf"{start}\s*(?:IN\s*\(|= ANY \(+ARRAY\[)((?:'[^']*'|[^')\]])+)", checks)
    if not found or column.type == "boolean":
        return []
    numbers = [float(one) if "." in one else int(one) for one in re.findall(r"-?\d+(?:\.\d+)?", found[1])]
    return _quoted(found[1]) or ([] if numbers == [0, 1] and _is_flag(column) else numbers)


def _is_flag(column: Column) -> bool:
    first = (words(column.name) or [""])[0]
    return column.type == "boolean" or (
        column.type == "integer" and first in {"is", "has", "active", "enabled", *_UNDONE}
    )


def _quoted(sql: str) -> list[str]:
    return [one.replace("''", "'") for one in re.findall(r"'((?:[^']|'')*)'", sql)]


def _by_type(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    declared, name = column.declared.lower(), words(column.name) or [""]
    # On SQLite, SQLAlchemy compares these as text, so they must be in its own form. SQLite's types are in capitals.
    fraction = ".000000" * (hints.sqlalchemy and column.declared in ("DATETIME", "TIMESTAMP", "TIME"))
    is_text = column.type == "text" or not declared
    if declared.endswith("[]"):
        return _arrays(table, column, checks, hints)
    if column.type == "bytes":
        return [tuple(one.encode() for one in _numbered("data {n}"))]
    if column.type == "integer" and name[-1] in ("at", "timestamp"):
        return [tuple((day - date(1970, 1, 1)).days * 86400 for day in days) for days in _days(name)]
    if _is_flag(column):
        usual = _UNDONE.isdisjoint(name) and "admin" not in name
        flags = [usual, usual, not usual, usual], [True], [False]
        return [_series(one if column.type == "boolean" else map(int, one)) for one in flags]
    if column.type in ("integer", "number"):
        return _numbers(table, column, checks)
    if column.type == "json" or (is_text and "json_" in checks.lower()):
        is_list = hints.mentions(table.name, column.name, {"list", "List"}) or column.name.endswith(("tags", "items"))
        keys = json.dumps({one.removeprefix("$."): "1" for one in _quoted(checks)})
        return [_series([one]) for one in (*(("[]", "{}") if is_list else ("{}", "[]")), keys, '["1"]')]
    if "uuid" in declared or declared == "char(32)" or (is_text and _holds_uuids(table, column, hints)):
        seed = zlib.crc32(f"{table.name}.{column.name}".encode())
        ids = [uuid.UUID(f"{seed:08x}-0000-4000-a000-{row + 1:012}") for row in range(ROWS)]
        return [tuple(one.hex if "(32)" in declared else str(one) for one in ids)]
    if column.type == "timestamp" or (is_text and name[-1] in ("at", "timestamp", "datetime")):
        return [tuple(f"{day} 10:00:00{fraction}" for day in days) for days in _days(name)]
    if column.type == "date" or (is_text and ("date" in name or name[-1] in ("on", "dob"))):
        return [tuple(map(str, days)) for days in _days(name)]
    if declared.startswith("time") or (is_text and name[-1] == "time"):
        hours = (10, 9) if _ENDS.intersection(name) else (9, 14)
        seconds = f":00{fraction}" * (not is_text)
        return [tuple(f"{hour + row:02}:00{seconds}" for row in range(ROWS)) for hour in hours]
    if form := form_of(declared):
        return [] if column.nullable and "vec" in declared else [_numbered(form)]
    return _texts(table, column, checks, hints) if is_text or declared in ("citext", "string") else []


def _arrays(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    declared = column.declared.removesuffix("[]")
    kind: ColumnType = next((kind for start, kind in _ELEMENTS.items() if re.match(start, declared)), "other")
    found = _by_type(table, replace(column, type=kind, declared=declared, default=""), checks, hints)[:6]
    # The catalog does not list the members of an enum in an array. An empty array suits any type.
    filled = [tuple([one] * size for one in series) for size in (1, 2) for series in found]
    return [*filled[:1], _series(["{}"]), *filled[1:]]


def _holds_uuids(table: Table, column: Column, hints: Hints) -> bool:
    named = "uuid" in column.name.lower() or "(36)" in column.declared
    return named or hints.mentions(table.name, column.name, {"uuid4", "UUID", "Uuid"})


def _days(name: Sequence[str]) -> list[list[date]]:
    """What records an event is past. What is planned is far enough ahead to stay so."""
    is_past = name[0] == "at" or not _RECORDS.isdisjoint(name) or (name[0].endswith("ed") and name[0] != "scheduled")
    first = date(1990, 3, 5) if {"birth", "dob", "birthday"}.intersection(name) else _PAST if is_past else _FUTURE
    first += timedelta(2 * bool(_ENDS.intersection(name)))
    starts = first, first + timedelta(3), _PAST - timedelta(30), _FUTURE + timedelta(30)
    return [[start + timedelta(7 * row) for row in range(ROWS)] for start in starts]


def _numbers(table: Table, column: Column, checks: str) -> list[Series]:
    name = set(words(column.name))
    suited = [values for names, values in _NUMBERS.items() if name.intersection(names.split())]
    found: list[Sequence[float]] = [*(suited[:1] if column.name not in table.key and "id" not in name else ())]
    found.append(range(1, ROWS + 1))
    bounds = sorted({float(one) for one in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", checks)})[:4]
    found += [[bound + way * (row + 1) for row in range(ROWS)] for bound in bounds for way in (1, -1)]
    found += [*([bound] for bound in bounds), [0], [1], [200, 300, 400, 500]]
    if column.type == "number":
        found.insert(0 if bounds == [0, 1] else len(found), [0.1, 0.25, 0.5, 0.75])
    if digits := re.search(r"\((\d+), ?(\d+)\)", column.declared):
        found = [one for one in found if max(map(abs, one)) < 10 ** (int(digits[1]) - int(digits[2]))]
        found.sort(key=lambda one: len(set(one)) == 1)
    whole = column.type == "integer"
    return list(dict.fromkeys(_series(int(n) if whole or n == int(n) else n for n in one) for one in found))


def _texts(table: Table, column: Column, checks: str, hints: Hints) -> list[Series]:
    name, noun = words(column.name) or ["value"], words(table.name) or ["row"]
    names = {"noun": noun[-1], "short": noun[-1][:3].upper()}
    if name[-1] == "id" and name[1:]:
        names["short"] = name[-2][:3].upper()
    label = (name[:-1] or noun) if name[-1] in ("name", "title") else name
    label = noun if label == ["full"] else name if label in (["first"], ["last"]) else label
    plain = _numbered(" ".join(label).capitalize() + " {n}")
    forms = [form for keys, form in _TEXTS.items() if name[-1] in keys.split() or keys.split()[0] in name[:-1][:1]]
    found = [_numbered(form, **names) if isinstance(form, str) else _series(form) for form in forms[:1]]
    known = _quoted(column.default)[:1] if column.default.startswith("'") else []
    known += hints.literals(table.name, column.name) if name[-1] in _CATEGORIES else []
    if any(known) and not column.unique:
        found.insert(0, _series(dict.fromkeys(filter(None, known))))
    found.append(plain)
    for text in _quoted(checks)[:6]:
        found += [_series([text]), _numbered(_like(text)), tuple(_matching(text, row + 1) for row in range(ROWS))]
    for size in [int(one) for one in re.findall(r"\b\d{1,3}\b", checks)][:3]:
        if size > 15:
            found.append(tuple(one + " and so on" * (size // 10 + 1) for one in plain))
        found += [tuple(str(row + 1).rjust(size + more, "0") for row in range(ROWS)) for more in (0, 1)]
    found += [tuple(one.lower() for one in found[0]), tuple(one.upper() for one in found[0]), tuple("ABCD")]
    size_of = re.search(r"\((\d+)\)", column.declared)
    most = int(size_of[1]) if size_of else 1000
    # The end is kept, as the number there tells the rows apart.
    fitted = (tuple(one if len(one) <= most else one[: most - 1] + one[-1] for one in series) for series in found)
    return list(dict.fromkeys(fitted))


def _like(pattern: str) -> str:
    return re.sub(r"[%*_]", "{n}", pattern.replace("{", "{{").replace("}", "}}"))


def _matching(pattern: str, number: int) -> str:
    """Text for a plain regular expression or GLOB, such as ^[A-Z]{2}-[0-9]+$."""
    text = ""
    for atom, times, optional in _PATTERN_PART.findall(pattern.partition("|")[0]):
        sample = atom[-1]
        if atom[0] == "[" or atom in (r"\d", r"\w", r"\S", "."):
            options = [str(number), "ABCD"[number - 1], "abcd"[number - 1], atom[1:2]]
            try:
                sample = next((one for one in options if re.fullmatch(atom, one)), "x")
            except re.error:
                return pattern
        text += sample * (0 if optional else min(int(times or 1), 100))
    return text
