"""Reads a CSV of seed rows or of cases: its header is checked, and its cells are read as spreadsheets write them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from orchestrator.formats.csv_table import MOST_COLUMNS, BadCsv, read_csv, simplified
from orchestrator.formats.text import read_text

from .document import Place

_KEPT_AS_TEXT = re.compile(r'="(\d+)"')  # how an export keeps a spreadsheet from dropping leading zeros
_DECIMAL_COMMA = re.compile(r"-?\d[\d.]*,\d\d?")
_ROUNDED = re.compile(r"[1-9]([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
_FAILED_FORMULAS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    header_place: Place
    rows: list[tuple[Place, list[str]]]
    decimal_comma: bool

    def number(self, cell: str, place: Place) -> Decimal | None:
        """The number that a cell shows, if it shows one."""
        text = re.sub(r"(?<=\d)[ \u00a0\u202f'](?=\d{3})", "", cell.strip()).replace("\u2212", "-")
        point, group = (",", ".") if self.decimal_comma else (".", ",")
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{group}]\d{{3}}", text):
            plain = text.replace(group, "")
            raise place.error(
                f"{cell} could be {plain} or a decimal. Write {plain}, or {text.replace(group, point)} for the decimal."
            )
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{point}]\d+)?", text):
            text = text.replace(group, "")
        text = text.replace(",", ".")
        return Decimal(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text) else None


def refuse_damage(cell: str, place: Place) -> None:
    """For a cell whose every character counts, as an id's do."""
    if _ROUNDED.fullmatch(cell):
        raise place.error(f"{cell} is a long number that a spreadsheet has rounded. Format its column as text.")
    if cell in _FAILED_FORMULAS:
        raise place.error(f"{cell} is what a failed formula leaves. Mend it in the spreadsheet.")


def read_sheet(file: Path, expected: Collection[str], limit: int) -> Sheet:
    """The header is the early row, and the delimiter the one, that give most of the `expected` names."""
    text = read_text(file, limit)
    try:
        table = read_csv(text, expected)
    except BadCsv as error:
        raise Place(file, error.line).error(f"not valid CSV ({error}). Check the quotes in this row.") from None
    if not text.strip():
        raise Place(file).error("the file is empty. It needs a header row.")
    if not table.header:
        raise Place(file).error("the file has only empty cells. It needs a header row.")
    line, header = table.header
    delimiter = table.delimiter
    used = {index: cell.strip() for index, cell in enumerate(header) if cell.strip()}
    if len(used) > MOST_COLUMNS:
        raise Place(file, line).error(f"the header has more than {MOST_COLUMNS:,} columns")
    seen = set()
    for name in used.values():
        if simplified(name) in seen:
            raise Place(file, line).error(f"the header has {name} twice")
        seen.add(simplified(name))
    rows = []
    for number, cells in table.rows:
        place = Place(file, number)
        stray = next((cell for index, cell in enumerate(cells) if cell.strip() and index not in used), None)
        if stray is not None:
            raise place.error(f"{stray!r} is under no header. Put quotes around a value that holds {delimiter!r}.")
        rows.append((place, [_unwrapped(cells[index]) if index < len(cells) else "" for index in used]))
    shows_one = delimiter != "," and any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells)
    return Sheet(list(used.values()), Place(file, line), rows, decimal_comma=delimiter == ";" or shows_one)


def _unwrapped(cell: str) -> str:
    return kept[1] if cell.startswith("=") and (kept := _KEPT_AS_TEXT.fullmatch(cell)) else cell
