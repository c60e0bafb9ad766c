"""The rows of a `rows` step, typed by the table that they go into."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUsageError
from orchestrator.formats.csv_table import simplified
from orchestrator.formats.documents import TOO_DEEP, too_deep
from orchestrator.formats.input_files import is_input
from orchestrator.formats.text import read_text
from orchestrator.records.data import Column, Row, Table
from orchestrator.wording import suggest

from .dates import as_iso, day_comes_first, is_iso, is_non_iso_date
from .document import Place, Real, place_of
from .sheets import Sheet, read_sheet, refuse_damage

_TRUE = ("true", "yes", "t", "y", "1", "on", "wahr", "vrai")
_FALSE = ("false", "no", "f", "n", "0", "off", "falsch", "faux")
_BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_NUMERIC = ("integer", "number")
_DATED = ("date", "timestamp")
_MOST_BYTES = 100 << 20  # rows take many times their file's size in memory


def _column(table: Table, name: str, place: Place) -> Column:
    """Return the column that has this name, or else the only one that is spelt much like it."""
    found = [column for column in table.columns if column.name == name]
    if not found:
        found = [column for column in table.columns if simplified(column.name) == simplified(name)]
    if not found:
        with suppress(WorldUsageError):  # a table with no fixed columns takes any
            return table.column(name)
    if len(found) != 1:
        names = [column.name for column in table.columns]
        raise place.error(f"{table.name} has no column {name}. {suggest(name, names)}")
    return found[0]


def seed_rows(table: Table, source: str | list[Row], place: Place) -> list[Row]:
    """Return the rows to insert into a table. `source` is the rows themselves, or the name of a CSV or JSON file."""
    if isinstance(source, list):
        return _mapping_rows(table, source, place)
    file = place.file.parent / source
    if not is_input(file):
        raise place.error(f"there is no file {source}. Paths are relative to {place.file.name}.")
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _mapping_rows(table, _json_rows(file, is_one_document=suffix == ".json"), Place(file))
    if suffix in (".yaml", ".yml", ".sql"):
        raise place.error(f"rows reads CSV, JSON and JSON Lines, not {source}. SQL goes in a step of its own:  file: …")
    return _sheet_rows(table, read_sheet(file, [column.name for column in table.columns], _MOST_BYTES))


def _mapping_rows(table: Table, rows: Sequence[Row], place: Place) -> list[Row]:
    """Fit rows from YAML or JSON to the table's column names and types."""
    first_row_with = {}
    for row in reversed(rows):
        for name in row:
            first_row_with[name] = row
    columns = {name: _column(table, name, place_of(row, (name,), place)) for name, row in first_row_with.items()}
    day_first = {}
    for name, column in columns.items():
        if column.type in _DATED:
            day_first[name] = day_comes_first(row.get(name) for row in rows)

    def typed(row: Row, name: str) -> Any:
        """Return a row's value. Text is changed only where a database would keep it as text, or guess at it."""
        column = columns[name]
        value = row[name]
        if column.type == "text" and isinstance(value, Real):
            return str(value)
        if not isinstance(value, str):
            return value
        if column.type in _DATED and is_non_iso_date(value):
            return _date(column, value, place_of(row, (name,), place), day_first[name])
        if column.type in _NUMERIC and re.fullmatch(r"-?[\d.]+,[\d.,]+", value):
            raise place_of(row, (name,), place).error(f"{column.name}: write {value} with no comma, as in 1234.5.")
        if column.type == "boolean":
            return _BOOLEANS.get(value.lower(), value)
        return value

    return [{columns[name].name: typed(row, name) for name in row} for row in rows]


def _parse_json(text: str, file: Path, lines_before: int) -> Any:
    try:
        return json.loads(text, parse_float=Real)
    except json.JSONDecodeError as error:
        place = Place(file, lines_before + error.lineno)
        raise place.error(f"not valid JSON: {error.msg}. {_json_hint(error)}") from None
    except RecursionError:
        raise Place(file, lines_before + 1).error(TOO_DEEP) from None
    except ValueError:
        raise Place(file, lines_before + 1).error("a number is too long to read. Put quotes around it.") from None


def _json_lines(text: str, file: Path) -> list[Any]:
    """Parse JSON Lines, in which a line holds a row or a list of rows."""
    rows = []
    for index, line in enumerate(text.split("\n")):
        if not line.strip():
            continue
        value = _parse_json(line, file, index)
        if isinstance(value, list):
            rows.extend(value)
        else:
            rows.append(value)
    return rows


def _json_rows(file: Path, *, is_one_document: bool) -> list[Row]:
    text = read_text(file, _MOST_BYTES)
    is_one_document = is_one_document or text.lstrip().startswith("[\n")
    rows = _parse_json(text, file, 0) if is_one_document else _json_lines(text, file)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise Place(file).error('should hold a list of rows, as in [{"id": 1, "name": "Ada"}]')
    if too_deep(rows):
        raise Place(file).error(TOO_DEEP)
    return rows


def _json_hint(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "The file is empty. For no rows, write []."
    if error.msg == "Extra data":
        return "Put the rows in a list, or one to a line in a .jsonl file."
    return "JSON takes straight double quotes, no comments, and no comma before ] or }."


def _sheet_rows(table: Table, sheet: Sheet) -> list[Row]:
    """Fit the rows of a CSV to the table's column names and types. An empty cell leaves a column to its default."""
    rows: list[Row] = [{} for _ in sheet.rows]
    for index, name in enumerate(sheet.header):
        column = _column(table, name, sheet.header_place)
        day_first = None
        if column.type in _DATED:
            day_first = day_comes_first(cells[index] for _, cells in sheet.rows)
        for row, (place, cells) in zip(rows, sheet.rows, strict=True):
            cell = cells[index]
            if cell.strip():
                row[column.name] = _cell_value(column, cell, sheet, place, day_first)
            elif not column.has_default and not column.generated:
                row[column.name] = _empty_value(column)
    return rows


def _empty_value(column: Column) -> str | None:
    if column.type == "text" and not column.nullable:
        return ""
    return None


def _cell_value(column: Column, cell: str, sheet: Sheet, place: Place, day_first: bool | None) -> Any:
    text = cell.strip()
    if column.type in ("text", "integer"):
        refuse_damage(text, place)
    if column.type == "text":
        return cell
    if text.upper() in ("NULL", "\\N"):
        return None
    if column.type in _NUMERIC:
        return _number(column, text, sheet, place)
    if column.type == "boolean":
        if text.lower() not in _BOOLEANS:
            raise place.error(f"{column.name} is true or false, not {text!r}")
        return _BOOLEANS[text.lower()]
    if column.type in _DATED:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            raise place.error(f"{column.name}: {text} looks like a spreadsheet's day number. Format it as YYYY-MM-DD.")
        if is_iso(text) or text.isdigit():
            return text
        return _date(column, text, place, day_first)
    return cell


def _number(column: Column, text: str, sheet: Sheet, place: Place) -> int | Decimal:
    number = sheet.number(text, place)
    if number is None:
        if text.lower() in _BOOLEANS and len(text) > 1:  # SQLite keeps booleans as 0 and 1
            return int(_BOOLEANS[text.lower()])
        raise place.error(f"{column.name} holds numbers, and {text!r} is not one. Write it as in -1234.5.")
    if number == number.to_integral_value():
        return int(number)
    return number


def _date(column: Column, text: str, place: Place, day_first: bool | None) -> str:
    date = as_iso(text, day_first)
    if date:
        return date
    raise place.error(f"{column.name}: {text!r} is not a date that can be read one way only. Write it as YYYY-MM-DD.")
