"""Read JSON, JSON Lines and CSV files as data, and write them back in the form that they had."""

import json
import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from orchestrator.formats.csv_table import MOST_COLUMNS, BadCsv, CsvTable, read_csv
from orchestrator.formats.text import NotText, WrongEncoding, decode_exactly, encode_like, encoding_of, reading_as
from orchestrator.plugin import Row, WorldUsageError, jsonable, parse_data

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")


class Unparsable(Exception):
    """A file does not have the format that its suffix promises. The message leaves out the file's name."""


@dataclass(frozen=True)
class Document:
    data: Any
    text_of: Callable[[Any], str]
    """Writes changed data in the form that the file had."""
    header: tuple[str, ...] = ()
    rows_above_header: int = 0
    """How many rows were skipped as titles, though they could be data."""


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def is_structured(path: str) -> bool:
    """Return whether a file's suffix names a format that is read as data."""
    return _suffix(path) in _SUFFIXES


def parse(path: str, content: bytes, encoding: str | None = None, header: Collection[str] = ()) -> Document:
    """Parse a structured file. Raises `Unparsable` or `WrongEncoding`.

    `encoding` is the one that the user names for it, and `header` has the columns that it had earlier.
    """
    try:
        with reading_as(encoding):
            text = decode_exactly(path, content)
    except NotText:
        raise Unparsable("it is not a text file; save it as UTF-8") from None
    suffix = _suffix(path)
    if suffix == ".json":
        return _json(text)
    if suffix == ".csv":
        return _csv(text, header, None)
    if suffix == ".tsv":
        return _csv(text, header, "\t")
    return _json_lines(text)


def encoded(text: str, original: bytes, encoding: str | None) -> bytes:
    """Return the bytes for a file's new text, in the encoding that it had. Raises `UnicodeEncodeError`."""
    with reading_as(encoding):
        return encode_like(original, text)


def text_in(content: bytes, encoding: str | None) -> str | None:
    """Return the text of a file in no known format, or None if it seems to be binary."""
    with reading_as(encoding):
        try:
            text = decode_exactly("", content)
        except (NotText, WrongEncoding):
            return None
        is_unicode = str(encoding_of(content)).startswith("utf")
    # Nearly any bytes fit a code page, so only control characters give a binary file away.
    if is_unicode or "".join(text.split()).isprintable():
        return text
    return None


def why_not_text(path: str, content: bytes, encoding: str | None) -> str:
    """Return the advice for a file that seems to be text in another encoding, which is empty for a binary one."""
    if not b"".join(content.split()).translate(None, bytes(range(128, 256))).decode().isprintable():
        return ""
    try:
        with reading_as(encoding):
            decode_exactly(path, content)
    except WrongEncoding as error:
        return encoding_advice(error, path, encoding)
    return ""


def encoding_advice(error: WrongEncoding, path: str, encoding: str | None) -> str:
    return error.advice(encoding, "on the world", f"encoding: {{{path}: {{}}}}")


def _loads(text: str, lines_above: int = 0) -> Any:
    try:
        return parse_data("its JSON", text, yaml=False)
    except json.JSONDecodeError as error:
        raise Unparsable(f"line {lines_above + error.lineno} is not valid JSON: {error.msg}") from None
    except WorldUsageError as limit:
        raise Unparsable(str(limit)) from None
    except ValueError:
        raise Unparsable("it holds a number too long to read") from None


def _json(text: str) -> Document:
    indented_line = re.search(r"\n([ \t]+)\S", text)
    indent = indented_line[1] if indented_line else None

    def text_of(data: Any) -> str:
        return json.dumps(data, indent=indent, ensure_ascii=text.isascii()) + "\n"

    if not text.strip():
        return Document([], text_of)
    return Document(_loads(text), text_of)


def _json_lines(text: str) -> Document:
    def text_of(data: Any) -> str:
        return "".join(json.dumps(item, ensure_ascii=text.isascii()) + "\n" for item in data)

    lines = re.split(r"\r\n?|\n", text)
    data = [_loads(line, index) for index, line in enumerate(lines) if line.strip()]
    return Document(data, text_of)


def _csv(text: str, expected: Collection[str], delimiter: str | None) -> Document:
    try:
        table = read_csv(text, expected, delimiter)
    except BadCsv as error:
        raise Unparsable(f"line {error.line} is not valid CSV ({error}); check its quotes") from None
    if table.header is None:
        return Document([], lambda rows: _new_csv_text(table, rows))

    written = table.header.cells
    width = max(len(record.cells) for record in (table.header, *table.rows))
    if width > MOST_COLUMNS:
        raise Unparsable(f"it has more than {MOST_COLUMNS:,} columns")
    columns = _column_names(written + [""] * (width - len(written)))
    header = tuple(name for name, cell in zip(columns, written, strict=False) if cell.strip())

    def row_of(cells: list[str]) -> Row:
        # A column that has no header shows only in the rows that fill it.
        return {name: cell for name, cell in zip_longest(columns, cells, fillvalue="") if cell or name in header}

    def text_of(rows: list[Row]) -> str:
        for name in _names_in(rows):
            if name not in columns:
                raise Unparsable(f"it has no column {name}; it has {', '.join(header)}")
        return table.text_with([written, *_cells(rows, columns)])

    data = [row_of(record.cells) for record in table.rows]
    return Document(data, text_of, header, table.count_rows_above_header())


def _new_csv_text(table: CsvTable, rows: list[Row]) -> str:
    """Return the text for a file that had no header, which takes its columns from the rows."""
    columns = _names_in(rows)
    return table.text_with([columns, *_cells(rows, columns)])


def _column_names(cells: list[str]) -> list[str]:
    """Name each column. One whose header is blank or repeated takes its number."""
    names: list[str] = []
    for number, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{number}"
        if name in names:
            name = f"{name}_{number}"
        names.append(name)
    return names


def _names_in(rows: list[Row]) -> list[str]:
    names: dict[str, None] = {}
    for row in rows:
        names.update(dict.fromkeys(row))
    return list(names)


def _cells(rows: list[Row], columns: list[str]) -> list[list[str]]:
    records = []
    for row in rows:
        records.append([_cell(row.get(name)) for name in columns])
    return records


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return json.dumps(jsonable(value))
