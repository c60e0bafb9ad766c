"""A scenario's `cases`: rows of vars, each of which makes a scenario of its own."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from orchestrator.errors import InputError
from orchestrator.formats.csv_table import simplified
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.quoting import as_text
from orchestrator.formats.text import Encoding, WrongEncoding, checked_encoding, reading_as
from orchestrator.values import NUMERAL

from .document import Fields, Place, Real
from .fields import Section
from .paths import on_disk
from .sheets import Sheet, read_sheet, refuse_damage

# Digits grouped by plain spaces, with no decimals, are more often a telephone number.
_NUMBER = re.compile(r"[-\u2212]?(0|0[.,]\d+|[1-9][\d.,\u00a0\u202f']*|[1-9][\d ]*[.,]\d+|\d[.,]\d+E[-+]\d\d)")


class CellInteger(int):
    """A CSV cannot say whether 10115 is a number or a postcode. A tool that wants text is given it as text."""


class CellReal(Real):
    """The same for a decimal."""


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
    name = source.get("file") if isinstance(source, dict) else source
    return name if isinstance(name, str) else None


def case_file(source: Any, place: Place) -> Path | None:
    name = _file_name(source)
    return None if name is None else place.file.parent / on_disk(place.file.parent, name)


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
    if not file.is_file():
        raise place.error(f"there is no file {name}. Paths are relative to {place.file.name}.")
    encoding = _named_encoding(source)
    try:
        with reading_as(encoding):
            return _from_sheet(read_sheet(file, {"name", *used}, MAX_BYTES), used)
    except WrongEncoding as error:
        line = f"cases: {{file: {name}, encoding: {{}}}}"
        raise InputError(error.advice(encoding, f"at {place}", line)) from None


def read_cases(source: Any, place: Place, used: set[str]) -> dict[str, dict[str, Any]]:
    """Each case's vars, by its name. `used` are the names that the scenario refers to."""
    file = case_file(source, place)
    rows = _file_rows(file, source, place, used) if file else source
    if file and not rows:
        raise Place(file).error("there is a header, but no case under it")
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise place.error("cases should be a list of mappings, or a CSV file, with at least one case")
    cases: dict[str, dict[str, Any]] = {}
    named = any(row.get("name") not in (None, "") for row in rows)
    for number, row in enumerate(rows, 1):
        name = "" if row.get("name") is None else as_text("", row["name"]).strip()
        if not name and named:
            at = next(iter(getattr(row, "places", {}).values()), place)
            raise at.error("this case has no name, though others do. Name it, or remove it if it is not a case.")
        name = name or str(number)
        if name in cases:
            raise getattr(row, "places", {}).get("name", place).error(f"two cases are named {name}. Rename one.")
        cases[name] = row
    return cases


def _from_sheet(sheet: Sheet, used: set[str]) -> list[Fields]:
    spelling = {simplified(name): name for name in ("name", *sorted(used))}
    names = [spelling.get(simplified(name), re.sub(r"\s+", "_", name.lower())) for name in sheet.header]
    rows = []
    for place, cells in sheet.rows:
        row = Fields({name: _value(cell, sheet, place) for name, cell in zip(names, cells, strict=True)})
        row.places = dict.fromkeys(row, place)
        rows.append(row)
    return rows


def _value(cell: str, sheet: Sheet, place: Place) -> Any:
    text = cell.strip()
    refuse_damage(text, place)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text) and len(text) < 100:
        number = sheet.number(text, place)
        if number is not None and NUMERAL.fullmatch(plain := f"{number:f}"):
            return CellReal(plain) if "." in plain else CellInteger(plain)
    return text.replace("${", "$${")
