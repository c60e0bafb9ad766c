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
_SPACE_BETWEEN_GROUPS = re.compile(r"(?<=\d)[ \u00a0\u202f'](?=\d{3})")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_ROUNDED = re.compile(r"[1-9]([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
_FAILED_FORMULAS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


@dataclass(frozen=True)
class Sheet:
    """The named columns of a CSV file, with the line of each row."""

    header: list[str]
    header_place: Place
    rows: list[tuple[Place, list[str]]]
    decimal_comma: bool

    def number(self, cell: str, place: Place) -> Decimal | None:
        """Return the number that a cell shows, if it shows one. Raise an error if it could be either of two."""
        text = _SPACE_BETWEEN_GROUPS.sub("", cell.strip()).replace("\u2212", "-")
        point = "," if self.decimal_comma else "."
        group = "." if self.decimal_comma else ","
        has_one_separator = re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{group}]\d{{3}}", text)
        if has_one_separator:
            plain = text.replace(group, "")
            raise place.error(
                f"{cell} could be {plain} or a decimal. Write {plain}, or {text.replace(group, point)} for the decimal."
            )
        is_grouped = re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{point}]\d+)?", text)
        if is_grouped:
            text = text.replace(group, "")
        text = text.replace(",", ".")
        if not _PLAIN_NUMBER.fullmatch(text):
            return None
        return Decimal(text)


def refuse_damage(cell: str, place: Place) -> None:
    """Raise an error if a spreadsheet has damaged a cell whose every character counts, as an id's do."""
    if _ROUNDED.fullmatch(cell):
        raise place.error(f"{cell} is a long number that a spreadsheet has rounded. Format its column as text.")
    if cell in _FAILED_FORMULAS:
        raise place.error(f"{cell} is what a failed formula leaves. Mend it in the spreadsheet.")


def read_sheet(file: Path, expected: Collection[str], limit: int) -> Sheet:
    """Read a CSV file of at most `limit` bytes.

    The header row and the delimiter are those that give the most of the `expected` column names.
    """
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
    header_place = Place(file, line)
    names = {index: cell.strip() for index, cell in enumerate(header) if cell.strip()}
    _check_header(names.values(), header_place)
    rows = []
    for number, cells in table.rows:
        place = Place(file, number)
        rows.append((place, _cells_under(names, cells, place, table.delimiter)))
    return Sheet(list(names.values()), header_place, rows, _has_decimal_comma(rows, table.delimiter))


def _check_header(names: Collection[str], place: Place) -> None:
    if len(names) > MOST_COLUMNS:
        raise place.error(f"the header has more than {MOST_COLUMNS:,} columns")
    seen = set()
    for name in names:
        if simplified(name) in seen:
            raise place.error(f"the header has {name} twice")
        seen.add(simplified(name))


def _cells_under(names: dict[int, str], cells: list[str], place: Place, delimiter: str) -> list[str]:
    """Return a row's cell for each named column. A short row is filled with empty cells."""
    for index, cell in enumerate(cells):
        if index not in names and cell.strip():
            raise place.error(f"{cell!r} is under no header. Put quotes around a value that holds {delimiter!r}.")
    return [_unwrapped(cells[index]) if index < len(cells) else "" for index in names]


def _unwrapped(cell: str) -> str:
    if cell.startswith("="):
        kept = _KEPT_AS_TEXT.fullmatch(cell)
        if kept:
            return kept[1]
    return cell


def _has_decimal_comma(rows: list[tuple[Place, list[str]]], delimiter: str) -> bool:
    if delimiter == ";":
        return True
    if delimiter == ",":
        return False
    return any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells)
