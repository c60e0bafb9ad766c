"""A scenario's `cases`: rows of vars, each of which makes a scenario of its own."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from orchestrator.errors import InputError
from orchestrator.formats.csv_table import simplified
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.input_files import is_input
from orchestrator.formats.quoting import as_text
from orchestrator.formats.text import Encoding, WrongEncoding, checked_encoding, reading_as
from orchestrator.values import NUMERAL

from .document import Fields, Place, Real, first_place, place_of
from .fields import Section
from .paths import on_disk
from .sheets import Sheet, read_sheet, refuse_damage

# Digits grouped by plain spaces, with no decimals, are more often a telephone number.
_NUMBER = re.compile(r"[-\u2212]?(0|0[.,]\d+|[1-9][\d.,\u00a0\u202f']*|[1-9][\d ]*[.,]\d+|\d[.,]\d+E[-+]\d\d)")


class CellInteger(int):
    """A whole number from a CSV, which cannot say whether 10115 is a number or a postcode.

    A tool that wants text is given it as text.
    """


class CellReal(Real):
    """A decimal from a CSV. Like a `CellInteger`, it is given as text to a tool that wants text."""


class CasesFile(Section):
    file: str
    """A CSV file."""
    encoding: Encoding | None = None
    """The file's encoding, if it is not Unicode."""


# `read_cases` checks the value before the rest of the scenario is read, so only its schema is given here.
Cases = Annotated[
    Any, BeforeValidator(lambda value: value, json_schema_input_type=str | list[dict[str, Any]] | CasesFile)
]


def _file_name(source: Any) -> str | None:
    if isinstance(source, dict):
        source = source.get("file")
    return source if isinstance(source, str) else None


def case_file(source: Any, place: Place) -> Path | None:
    """Return the CSV file that the value of `cases` names, if it names one."""
    name = _file_name(source)
    if name is None:
        return None
    folder = place.file.parent
    return folder / on_disk(folder, name)


def _named_encoding(source: Any) -> str | None:
    if not isinstance(source, Fields):
        return None
    for key in source:
        if key not in CasesFile.model_fields:
            raise source.places[key].error(f"cases has no key {key}. It takes file and encoding.")
    if source.get("encoding") is None:
        return None
    try:
        return checked_encoding(str(source["encoding"]))
    except ValueError as error:
        raise source.places["encoding"].error(f"encoding: {error}") from None


def _file_rows(file: Path, source: Any, place: Place, used: set[str]) -> list[Fields]:
    name = _file_name(source)
    if not is_input(file):
        raise place.error(f"there is no file {name}. Paths are relative to {place.file.name}.")
    encoding = _named_encoding(source)
    try:
        with reading_as(encoding):
            return _from_sheet(read_sheet(file, {"name", *used}, MAX_BYTES), used)
    except WrongEncoding as error:
        line = f"cases: {{file: {name}, encoding: {{}}}}"
        raise InputError(error.advice(encoding, f"at {place}", line)) from None


def read_cases(source: Any, place: Place, used: set[str]) -> dict[str, dict[str, Any]]:
    """Return each case's vars, by the case's name. `used` are the names that the scenario refers to."""
    rows = source
    file = case_file(source, place)
    if file:
        rows = _file_rows(file, source, place, used)
        if not rows:
            raise Place(file).error("there is a header, but no case under it")
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise place.error("cases should be a list of mappings, or a CSV file, with at least one case")
    return _by_name(rows, place)


def _by_name(rows: list[dict[str, Any]], place: Place) -> dict[str, dict[str, Any]]:
    """Key the rows by their `name`, or by their number if none has a name."""
    cases: dict[str, dict[str, Any]] = {}
    some_are_named = any(row.get("name") not in (None, "") for row in rows)
    for number, row in enumerate(rows, 1):
        name = ""
        if row.get("name") is not None:
            name = as_text("", row["name"]).strip()
        if not name and some_are_named:
            row_place = first_place(row) or place
            raise row_place.error("this case has no name, though others do. Name it, or remove it if it is not a case.")
        name = name or str(number)
        if name in cases:
            raise place_of(row, ("name",), place).error(f"two cases are named {name}. Rename one.")
        cases[name] = row
    return cases


def _from_sheet(sheet: Sheet, used: set[str]) -> list[Fields]:
    # A header such as "Order ID" gives the var that the scenario refers to, however the scenario spells it.
    spellings = {simplified(name): name for name in ("name", *sorted(used))}
    names = []
    for header in sheet.header:
        snake_case = re.sub(r"\s+", "_", header.lower())
        names.append(spellings.get(simplified(header), snake_case))
    rows = []
    for place, cells in sheet.rows:
        values = {name: _cell_value(cell, sheet, place) for name, cell in zip(names, cells, strict=True)}
        rows.append(Fields(values, dict.fromkeys(values, place)))
    return rows


def _cell_value(cell: str, sheet: Sheet, place: Place) -> Any:
    """Return a cell as a boolean, a number or text. A `${` in text is escaped, as a cell holds no references."""
    text = cell.strip()
    refuse_damage(text, place)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text) and len(text) < 100:
        number = sheet.number(text, place)
        if number is not None:
            numeral = f"{number:f}"
            if NUMERAL.fullmatch(numeral):
                return CellReal(numeral) if "." in numeral else CellInteger(numeral)
    return text.replace("${", "$${")
