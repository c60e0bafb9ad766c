"""Reads a CSV as spreadsheets save it: any delimiter, title and blank rows, headers in any case."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from orchestrator.formats.text import read_text

from .document import Place

_Record = tuple[int, list[str]]
_HEADER_WITHIN = 30  # rows
_MOST_COLUMNS = 2000
_KEPT_AS_TEXT = re.compile(r'="(\d+)"')  # how an export keeps a spreadsheet from dropping leading zeros
_DECIMAL_COMMA = re.compile(r"-?\d[\d.]*,\d\d?")
_ROUNDED = re.compile(r"[1-9]([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
_FAILED_FORMULAS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


def simplified(name: str) -> str:
    """`Order ID`, `order_id` and `OrderId` are one header."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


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


def _records(file: Path, text: str, delimiter: str) -> Iterator[_Record]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Place(file, line).error(f"not valid CSV ({error}). Check the quotes in this row.") from None


def _fit(line: str, delimiter: str, expected: Collection[str]) -> tuple[int, int]:
    cells = next(csv.reader([line.replace("\r", "")], delimiter=delimiter, skipinitialspace=True))
    names = [simplified(cell) for cell in cells[: _MOST_COLUMNS + 1] if cell.strip()]
    return sum(name in expected for name in set(names)), len(names)


def read_sheet(file: Path, expected: Collection[str], limit: int) -> Sheet:
    """The header is the early row, and the delimiter the one, that give most of the `expected` names."""
    text = read_text(file, limit)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = re.sub(r"\Asep=.\n", "\n", text)
    wanted = {simplified(name) for name in expected}
    lines = text.split("\n")
    candidates = [
        (_fit(line, delimiter, wanted), -index, delimiter)
        for index, line in [(index, line) for index, line in enumerate(lines) if line.strip()][:_HEADER_WITHIN]
        for delimiter in "|\t;,"
    ]
    if not candidates:
        raise Place(file).error("the file is empty. It needs a header row.")
    (_, width), start, delimiter = max(candidates, key=lambda c: (c[0], c[1], "|\t;,".index(c[2])))
    if not width:
        raise Place(file).error("the file has only empty cells. It needs a header row.")
    (line, header), *records = _records(file, "\n" * -start + "\n".join(lines[-start:]), delimiter)
    used = {index: cell.strip() for index, cell in enumerate(header) if cell.strip()}
    if len(used) > _MOST_COLUMNS:
        raise Place(file, line).error(f"the header has more than {_MOST_COLUMNS:,} columns")
    seen = set()
    for name in used.values():
        if simplified(name) in seen:
            raise Place(file, line).error(f"the header has {name} twice")
        seen.add(simplified(name))
    rows = []
    for number, cells in records:
        place = Place(file, number)
        stray = next((cell for index, cell in enumerate(cells) if cell.strip() and index not in used), None)
        if stray is not None:
            raise place.error(f"{stray!r} is under no header. Put quotes around a value that holds {delimiter!r}.")
        rows.append((place, [_unwrapped(cells[index]) if index < len(cells) else "" for index in used]))
    shows_one = delimiter != "," and any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells)
    return Sheet(list(used.values()), Place(file, line), rows, decimal_comma=delimiter == ";" or shows_one)


def _unwrapped(cell: str) -> str:
    return kept[1] if cell.startswith("=") and (kept := _KEPT_AS_TEXT.fullmatch(cell)) else cell
