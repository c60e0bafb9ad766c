"""The rows of a `rows` step, typed by the table that they go into."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUsageError
from orchestrator.formats.csv_table import simplified
from orchestrator.formats.documents import TOO_DEEP, too_deep
from orchestrator.formats.text import read_text
from orchestrator.records.data import Column, Row, Table
from orchestrator.wording import suggest

from .dates import as_iso, day_comes_first, is_iso, is_spelt_otherwise
from .document import Place, Real, place_of
from .sheets import Sheet, read_sheet, refuse_damage

_TRUTH = {"true": True, "yes": True, "t": True, "y": True, "1": True, "wahr": True, "vrai": True}
_TRUTH |= {"false": False, "no": False, "f": False, "n": False, "0": False, "falsch": False, "faux": False}
_TRUTH |= {"on": True, "off": False}
_DATED = ("date", "timestamp")
_MOST_BYTES = 100 << 20  # rows take many times their file's size in memory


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
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _named(table, _json_rows(file, suffix == ".json"), Place(file))
    if suffix in (".yaml", ".yml", ".sql"):
        raise place.error(f"rows reads CSV, JSON and JSON Lines, not {source}. SQL goes in a step of its own:  file: …")
    return _sheet_rows(table, read_sheet(file, [column.name for column in table.columns], _MOST_BYTES))


def _named(table: Table, rows: Sequence[Row], place: Place) -> list[Row]:
    firsts = {name: row for row in reversed(rows) for name in row}
    columns = {name: _column(table, name, place_of(row, (name,), place)) for name, row in firsts.items()}
    dated = (name for name, column in columns.items() if column.type in _DATED)
    day_first = {name: day_comes_first(row.get(name) for row in rows) for name in dated}

    def typed(row: Row, name: str) -> Any:
        """Text is changed only where a database would keep it as text, or guess at it."""
        column, value = columns[name], row[name]
        if column.type == "text" or not isinstance(value, str):
            return str(value) if column.type == "text" and isinstance(value, Real) else value
        if column.type in _DATED and is_spelt_otherwise(value):
            return _date(column, value, place_of(row, (name,), place), day_first[name])
        if column.type in ("integer", "number") and re.fullmatch(r"-?[\d.]+,[\d.,]+", value):
            raise place_of(row, (name,), place).error(f"{column.name}: write {value} with no comma, as in 1234.5.")
        return _TRUTH.get(value.lower(), value) if column.type == "boolean" else value

    return [{columns[name].name: typed(row, name) for name in row} for row in rows]


def _json_rows(file: Path, whole: bool) -> list[Row]:
    text = read_text(file, _MOST_BYTES)
    whole = whole or text.lstrip().startswith("[\n")
    rows: list[Any] = []
    for offset, part in [(0, text)] if whole else [one for one in enumerate(text.split("\n")) if one[1].strip()]:
        try:
            value = json.loads(part, parse_float=Real)
        except json.JSONDecodeError as error:
            raise Place(file, offset + error.lineno).error(f"not valid JSON: {error.msg}. {_fix(error)}") from None
        except RecursionError:
            raise Place(file, offset + 1).error(TOO_DEEP) from None
        except ValueError:
            raise Place(file, offset + 1).error("a number is too long to read. Put quotes around it.") from None
        rows += value if isinstance(value, list) else [None if whole else value]
    if not all(isinstance(row, dict) for row in rows):
        raise Place(file).error('should hold a list of rows, as in [{"id": 1, "name": "Ada"}]')
    if too_deep(rows):
        raise Place(file).error(TOO_DEEP)
    return rows


def _fix(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "The file is empty. For no rows, write []."
    if error.msg == "Extra data":
        return "Put the rows in a list, or one to a line in a .jsonl file."
    return "JSON takes straight double quotes, no comments, and no comma before ] or }."


def _sheet_rows(table: Table, sheet: Sheet) -> list[Row]:
    rows: list[Row] = [{} for _ in sheet.rows]
    for index, name in enumerate(sheet.header):
        column = _column(table, name, sheet.header_place)
        day_first = day_comes_first(cells[index] for _, cells in sheet.rows) if column.type in _DATED else None
        for row, (place, cells) in zip(rows, sheet.rows, strict=True):
            cell = cells[index]
            if cell.strip():
                row[column.name] = _typed(column, cell, sheet, place, day_first)
            elif not column.has_default and not column.generated:
                row[column.name] = None if column.nullable or column.type != "text" else ""
    return rows


def _typed(column: Column, cell: str, sheet: Sheet, place: Place, day_first: bool | None) -> Any:
    text = cell.strip()
    if column.type in ("text", "integer"):
        refuse_damage(text, place)
    if column.type == "text":
        return cell
    if text.upper() in ("NULL", "\\N"):
        return None
    if column.type in ("integer", "number"):
        number = sheet.number(text, place)
        if number is None and text.lower() in _TRUTH and len(text) > 1:  # SQLite keeps truth as 0 and 1
            return int(_TRUTH[text.lower()])
        if number is None:
            raise place.error(f"{column.name} holds numbers, and {text!r} is not one. Write it as in -1234.5.")
        return int(number) if number == number.to_integral_value() else number
    if column.type == "boolean":
        if text.lower() not in _TRUTH:
            raise place.error(f"{column.name} is true or false, not {text!r}")
        return _TRUTH[text.lower()]
    if column.type in _DATED and re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise place.error(f"{column.name}: {text} looks like a spreadsheet's day number. Format it as YYYY-MM-DD.")
    if column.type in _DATED:
        return text if is_iso(text) or text.isdigit() else _date(column, text, place, day_first)
    return cell


def _date(column: Column, text: str, place: Place, day_first: bool | None) -> str:
    if date := as_iso(text, day_first):
        return date
    raise place.error(f"{column.name}: {text!r} is not a date that can be read one way only. Write it as YYYY-MM-DD.")
