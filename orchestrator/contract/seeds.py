"""The rows of a `rows` step, typed by the table that they go into."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from orchestrator.plugin.data import Column, Row, Table
from orchestrator.plugin.errors import WorldUsageError
from orchestrator.plugin.text import read_text, suggest

from .document import Place, Real, place_of
from .sheets import Sheet, read_sheet, simplified

_TRUTH = {"true": True, "yes": True, "t": True, "y": True, "1": True, "wahr": True, "vrai": True}
_TRUTH |= {"false": False, "no": False, "f": False, "n": False, "0": False, "falsch": False, "faux": False}
_LOCAL_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{4}|\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))? ?([AP]M)?)?")


def _column(table: Table, name: str, place: Place) -> Column:
    found = [column for column in table.columns if column.name == name]
    found = found or [column for column in table.columns if simplified(column.name) == simplified(name)]
    if not found:
        with suppress(WorldUsageError):  # a table with no fixed columns takes any
            return table.column(name)
    if len(found) != 1:
        raise place.error(f"{table.name} has no column {name}. {suggest(name, [c.name for c in table.columns])}")
    return found[0]


def seed_rows(table: Table, source: str | list[Row], place: Place) -> list[Row]:
    if isinstance(source, list):
        return _named(table, source, place)
    file = place.file.parent / source
    if not file.is_file():
        raise place.error(f"there is no file {source}. Paths are relative to {place.file.name}.")
    if file.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return _named(table, _json_rows(file), Place(file))
    return _sheet_rows(table, read_sheet(file, [column.name for column in table.columns]))


def _named(table: Table, rows: Sequence[Row], place: Place) -> list[Row]:
    firsts = {name: row for row in reversed(rows) for name in row}
    columns = {name: _column(table, name, place_of(row, (name,), place)) for name, row in firsts.items()}

    def typed(column: Column, value: Any) -> Any:
        return str(value) if column.type == "text" and isinstance(value, Real) else value

    return [{columns[name].name: typed(columns[name], value) for name, value in row.items()} for row in rows]


def _json_rows(file: Path) -> list[Row]:
    text = read_text(file)
    whole = file.suffix.lower() == ".json"
    rows: list[Any] = []
    for offset, part in [(0, text)] if whole else [one for one in enumerate(text.split("\n")) if one[1].strip()]:
        try:
            value = json.loads(part, parse_float=Real)
        except json.JSONDecodeError as error:
            raise Place(file, offset + error.lineno).error(f"not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise Place(file, offset + 1).error("nested too deeply, or holds a number too long to read") from None
        rows += value if isinstance(value, list) else [None if whole else value]
    if not all(isinstance(row, dict) for row in rows):
        raise Place(file).error('should hold a list of rows, as in [{"id": 1, "name": "Ada"}]')
    return rows


def _sheet_rows(table: Table, sheet: Sheet) -> list[Row]:
    rows: list[Row] = [{} for _ in sheet.rows]
    for index, name in enumerate(sheet.header):
        column = _column(table, name, sheet.header_place)
        day_first = _day_first([cells[index] for _, cells in sheet.rows])
        for row, (place, cells) in zip(rows, sheet.rows, strict=True):
            cell = cells[index]
            if cell.strip():
                row[column.name] = _typed(column, cell, sheet, place, day_first)
            elif not column.has_default and not column.generated:
                row[column.name] = None if column.nullable or column.type != "text" else ""
    return rows


def _typed(column: Column, cell: str, sheet: Sheet, place: Place, day_first: bool | None) -> Any:
    text = cell.strip()
    if column.type == "text":
        return cell
    if text.upper() in ("NULL", "\\N"):
        return None
    if column.type in ("integer", "number"):
        number = sheet.number(text, place)
        if number is None and text.lower() in ("true", "false"):
            return int(text.lower() == "true")
        if number is None:
            raise place.error(f"{column.name} holds numbers, and {text!r} is not one. Write it without units or signs.")
        return int(number) if number == number.to_integral_value() else number
    if column.type == "boolean":
        if text.lower() not in _TRUTH:
            raise place.error(f"{column.name} is true or false, not {text!r}")
        return _TRUTH[text.lower()]
    if column.type in ("date", "timestamp") and re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise place.error(f"{column.name}: {text} looks like a spreadsheet's day number. Format it as YYYY-MM-DD.")
    if column.type in ("date", "timestamp") and not re.match(r"\d{4}-\d\d-\d\d|\d+$", text):
        return _iso_date(column, text, place, day_first)
    return cell


def _day_first(cells: list[str]) -> bool | None:
    """What the column as a whole says of 03/04/2026: one date like 25/04/2026 settles it."""
    dates = [match for cell in cells if (match := _LOCAL_DATE.fullmatch(cell.strip())) and len(match[1]) < 3]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    return day_first if day_first != month_first else None


def _iso_date(column: Column, text: str, place: Place, day_first: bool | None) -> str:
    unclear = place.error(
        f"{column.name}: {text!r} is not a date that can be read one way only. Write it as YYYY-MM-DD."
    )
    date = _LOCAL_DATE.fullmatch(text)
    if not date:
        raise unclear
    first, middle, last = int(date[1]), int(date[3]), int(date[4])
    if len(date[1]) == 4:
        year, month, day = first, middle, last
    elif len(date[4]) == 4 and (day_first is not None or first == middle):
        year, month, day = (last, middle, first) if day_first else (last, first, middle)
    else:
        raise unclear
    hour, minute, second = (int(part or 0) for part in date.group(5, 6, 7))
    if date[8]:
        hour = hour % 12 + (12 if date[8] == "PM" else 0)
    try:
        instant = datetime(year, month, day, hour, minute, second)
    except ValueError:
        raise unclear from None
    return instant.isoformat(" ") if date[5] else instant.date().isoformat()
