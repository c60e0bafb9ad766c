"""A scenario's `cases`: rows of vars, each of which makes a scenario of its own."""

import re
from pathlib import Path
from typing import Any

from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.quoting import as_text
from orchestrator.values import NUMERAL

from .document import Fields, Place, Real
from .paths import on_disk
from .sheets import Sheet, read_sheet, refuse_damage, simplified

# Digits grouped by plain spaces, with no decimals, are more often a telephone number.
_NUMBER = re.compile(r"[-\u2212]?(0|0[.,]\d+|[1-9][\d.,\u00a0\u202f']*|[1-9][\d ]*[.,]\d+|\d[.,]\d+E[-+]\d\d)")


class CellInteger(int):
    """A CSV cannot say whether 10115 is a number or a postcode. A tool that wants text is given it as text."""


class CellReal(Real):
    """The same for a decimal."""


def case_file(source: Any, place: Place) -> Path | None:
    return place.file.parent / on_disk(place.file.parent, source) if isinstance(source, str) else None


def read_cases(source: Any, place: Place, used: set[str]) -> dict[str, dict[str, Any]]:
    """Each case's vars, by its name. `used` are the names that the scenario refers to."""
    file = case_file(source, place)
    if file and not file.is_file():
        raise place.error(f"there is no file {source}. Paths are relative to {place.file.name}.")
    rows = _from_sheet(read_sheet(file, {"name", *used}, MAX_BYTES), used) if file else source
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
