"""JSON, JSON Lines and CSV: read as data, and written back in the form that they had."""

import csv
import io
import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from orchestrator.plugin import WorldUsageError, encoding_of, jsonable, parse_data

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # rows
_MOST_COLUMNS = 2000


class Unparsable(Exception):
    pass


@dataclass(frozen=True)
class Document:
    data: Any
    text_of: Callable[[Any], str]
    header: tuple[str, ...] = ()
    encoding: str = "utf-8"


def _loads(text: str, line: int = 0) -> Any:
    try:
        return parse_data("its JSON", text, yaml=False)
    except json.JSONDecodeError as error:
        raise Unparsable(f"line {line + error.lineno} is not valid JSON: {error.msg}") from None
    except WorldUsageError as limit:
        raise Unparsable(str(limit)) from None
    except ValueError:
        raise Unparsable("it holds a number too long to read") from None


def _json(text: str, encoding: str) -> Document:
    indented = re.search(r"\n([ \t]+)\S", text)
    indent = indented[1] if indented else None

    def text_of(data: Any) -> str:
        return json.dumps(data, indent=indent, ensure_ascii=text.isascii()) + "\n"

    return Document(_loads(text) if text.strip() else [], text_of, encoding=encoding)


def _lines(text: str, encoding: str) -> Document:
    def text_of(data: Any) -> str:
        return "".join(json.dumps(item, ensure_ascii=text.isascii()) + "\n" for item in data)

    data = [_loads(line, number) for number, line in enumerate(re.split(r"\r\n?|\n", text)) if line.strip()]
    return Document(data, text_of, encoding=encoding)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _delimiter(text: str) -> str:
    """The one that gives most rows the same number of cells. Decimal commas do that too, but not for the header."""

    def fit(delimiter: str) -> tuple[int, int]:
        rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), _HEADER_WITHIN)
        widths = [len(cells) for cells in rows if _filled(cells)]
        counts = Counter(width for width in widths if width > 1)
        # Where no line above them has the delimiter, rows that have it are likelier to hold it as text.
        headed = len(counts) > 0 and (widths[0] > 1 or sum(counts.values()) > 1 + widths.count(1) // 2)
        return max(((rows, width) for width, rows in counts.items()), default=(0, 0)) if headed else (0, 0)

    return max(_DELIMITERS, key=fit)


def _header_index(rows: list[list[str]]) -> int:
    """Above the header there may be titles: one cell alone, or a few that a blank row sets off."""
    widest = max(map(_filled, rows[:_HEADER_WITHIN]), default=0)
    for index, cells in enumerate(rows[:_HEADER_WITHIN]):
        following = rows[index + 1 : index + 3]
        set_off = bool(following) and not _filled(following[0]) and _filled(cells) < widest - 1
        alone = _filled(cells) == 1 and widest > 1 and (bool(cells[0].strip()) or widest > 2)
        if _filled(cells) and not (alone or set_off or (cells[0].startswith("# ") and following)):
            return index
    return len(rows)


def _names(cells: list[str]) -> list[str]:
    names: list[str] = []
    for index, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{index}"
        names.append(f"{name}_{index}" if name in names else name)
    return names


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(jsonable(value))


def _csv(text: str, encoding: str, delimiter: str | None = None) -> Document:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = re.match(r"sep=(.)\r?\n", text)
    body = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else delimiter or _delimiter(body)
    reader = csv.reader(io.StringIO(body, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise Unparsable(f"line {reader.line_num} is not valid CSV ({error}); check its quotes") from None
    if any(len(cells) > _MOST_COLUMNS for cells in rows):
        raise Unparsable(f"it has more than {_MOST_COLUMNS:,} columns")
    start = _header_index(rows)
    written = rows[start] if start < len(rows) else []
    records = [cells for cells in rows[start + 1 :] if _filled(cells)]
    names = _names(written + [""] * (max(map(len, records), default=0) - len(written)))
    header = tuple(name for name, cell in zip(names, written, strict=False) if cell.strip())
    data = [
        {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if cell or name in header}
        for cells in records
    ]

    def text_of(data: Any) -> str:
        new = [name for name in {name: None for row in data for name in row} if name not in names[: len(written)]]
        if written and (unknown := [name for name in new if name not in names]):
            raise Unparsable(f"it has no column {unknown[0]}; it has {', '.join(header)}")
        out = io.StringIO(newline="")
        writer = csv.writer(out, delimiter=delimiter, lineterminator="\r\n" if "\r\n" in text else "\n")
        columns = names if written else new
        writer.writerows([*rows[:start], written or new, *([_cell(row.get(name)) for name in columns] for row in data)])
        return (declared[0] if declared else "") + out.getvalue()

    return Document(data, text_of, header, encoding)


_READERS: dict[str, Callable[[str, str], Document]] = {
    ".json": _json,
    ".jsonl": _lines,
    ".ndjson": _lines,
    ".csv": _csv,
    ".tsv": lambda text, encoding: _csv(text, encoding, "\t"),
}


def is_structured(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in _READERS


def _decoded(content: bytes) -> tuple[str, str] | None:
    """The text and its encoding."""
    encoding = encoding_of(content)
    return (text, encoding) if encoding and "\0" not in (text := content.decode(encoding)) else None


def text_in(content: bytes) -> str | None:
    """Of a file in no known format, where a few bytes that are not Unicode are as likely to be binary."""
    found = _decoded(content)
    return found[0] if found and (found[1].startswith("utf") or "".join(found[0].split()).isprintable()) else None


def parse(path: str, content: bytes) -> Document:
    if not (found := _decoded(content)):
        raise Unparsable("it is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
    return _READERS[posixpath.splitext(path)[1].lower()](*found)
