"""Read a CSV as spreadsheets save it: with any delimiter, and perhaps with titles above the header and blank rows.

`csv.Sniffer` takes the first row for the header, so the header is found here. A caller that knows which columns to
expect gets the early row that names most of them. Otherwise the shape of the rows decides. That errs towards the first
row: taking a row of data for the header of a clean file would be worse than missing a title.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

MOST_COLUMNS = 2000
_DELIMITERS = ",;\t|"  # In order of preference.
_HEADER_WITHIN = 30  # rows
_SEP_LINE = re.compile(r"sep=([^\r\n\"])(\r\n|\r|\n)")
_FENCE = "```"
_COMMENT = "# "
_KEY_NAME = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z](Id|ID)")


class BadCsv(ValueError):
    """A row that cannot be parsed, most often for its quotes."""

    def __init__(self, line: int, cause: csv.Error) -> None:
        super().__init__(str(cause))
        self.line = line


class Record(NamedTuple):
    """A row of cells, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not blank, without the spaces around them."""
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class CsvTable:
    preamble: str
    """The text above the header, as it was written."""
    header: Record | None
    """None if every cell of the file is blank."""
    rows: list[Record]
    """The rows below the header, without the blank ones."""
    delimiter: str
    line_end: str
    epilogue: str = ""
    """The text below the last row, as it was written."""

    def count_rows_above_header(self) -> int:
        """Count the rows above the header that could be data: all but comments and, in a wider table, lone cells."""
        if self.header is None:
            return 0
        fewest_cells = min(len(self.header.filled), 2)
        lines = io.StringIO(self.preamble, newline="").readlines()
        count = 0
        for index, line in enumerate(lines):
            is_comment = line.startswith(_COMMENT)
            if not is_comment and len(_record_at(lines, index, self.delimiter).filled) >= fewest_cells:
                count += 1
        return count

    def text_with(self, rows: Iterable[Sequence[str]]) -> str:
        """Return the text of a file in the same form that has these rows, of which the first is the header."""
        output = io.StringIO(newline="")
        output.write(self.preamble)
        for row in rows:
            # The writer quotes a line break in a cell only if it is part of the writer's own line end.
            line = io.StringIO(newline="")
            csv.writer(line, delimiter=self.delimiter, lineterminator="\r\n").writerow(row)
            output.write(line.getvalue().removesuffix("\r\n") + self.line_end)
        output.write(self.epilogue)
        return output.getvalue()


def simplified(name: str) -> str:
    """Return the form in which `Order ID`, `order_id` and `OrderId` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def read_csv(text: str, expected: Collection[str] = (), delimiter: str | None = None) -> CsvTable:
    """Split a CSV into its titles, its header and its rows. Raises `BadCsv`.

    `expected` are names that the header is likely to have. `delimiter` is given if the file's suffix settles it.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline="").readlines()
    start = 0
    epilogue = ""
    sep_line = _SEP_LINE.match(text)
    if sep_line:
        delimiter = sep_line[1]
        start = 1
    elif text.startswith(_FENCE) and text.rstrip().endswith((f"\n{_FENCE}", f"\r{_FENCE}")):
        # The table was copied out of Markdown, and the closing fence would pass for a row.
        start = 1
        while not epilogue.startswith(_FENCE):
            epilogue = lines.pop() + epilogue

    delimiters = delimiter or _DELIMITERS
    found = _header_by_names(lines, start, delimiters, expected) or _header_by_shape(lines, start, delimiters)
    records = [record for record in _records(lines, found.index, found.delimiter, strict=True) if record.filled]
    if not records:
        preamble = "".join(lines[:start])
        return CsvTable(preamble, None, [], found.delimiter, _line_end(text), epilogue)
    preamble = "".join(lines[: found.index])
    line_end = _line_end(lines[found.index] + preamble)
    return CsvTable(preamble, records[0], records[1:], found.delimiter, line_end, epilogue)


def _line_end(text: str) -> str:
    # Python's csv module writes \r\r\n on Windows if the file is opened as text.
    first = re.search(r"\r+\n|\r|\n", text)
    if not first:
        return "\n"
    return first[0][-2:]


def _records(lines: list[str], start: int, delimiter: str, *, strict: bool) -> Iterator[Record]:
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = start + 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise BadCsv(line, error) from None


@dataclass(frozen=True)
class _HeaderPosition:
    index: int
    """The index of its first line."""
    delimiter: str


def _header_by_names(
    lines: list[str], start: int, delimiters: str, expected: Collection[str]
) -> _HeaderPosition | None:
    """Find the early line, and the delimiter, that give most of the expected names. Of equals, the widest wins."""
    wanted = {simplified(name) for name in expected}
    if not wanted:
        return None
    best = None
    best_score = (0, 0)
    filled_lines = (index for index in range(start, len(lines)) if lines[index].strip())
    for index in islice(filled_lines, _HEADER_WITHIN):
        for delimiter in delimiters:
            record = _record_at(lines, index, delimiter)
            names = [simplified(cell) for cell in record.filled[: MOST_COLUMNS + 1]]
            matches = len(wanted.intersection(names))
            if matches and (matches, len(names)) > best_score:
                best = _HeaderPosition(index, delimiter)
                best_score = (matches, len(names))
    return best


def _record_at(lines: list[str], index: int, delimiter: str) -> Record:
    """Return the row that starts at a line. A cell may hold line breaks, but a stray quote ends with its line."""
    try:
        return next(_records(lines[: index + _HEADER_WITHIN], index, delimiter, strict=True))
    except BadCsv:
        return next(_records(lines[: index + 1], index, delimiter, strict=False))


def _header_by_shape(lines: list[str], start: int, delimiters: str) -> _HeaderPosition:
    early = {delimiter: _early_records(lines, start, delimiter) for delimiter in delimiters}
    delimiter = max(delimiters, key=lambda candidate: _regularity(early[candidate]))
    records = early[delimiter]
    widest = max((len(record.filled) for record in records), default=0)
    for position, record in enumerate(records):
        if record.filled and not _is_title(record, records[position + 1 :], widest):
            return _HeaderPosition(record.line - 1, delimiter)
    return _HeaderPosition(start, delimiter)


def _early_records(lines: list[str], start: int, delimiter: str) -> list[Record]:
    return list(islice(_records(lines, start, delimiter, strict=False), _HEADER_WITHIN))


def _regularity(records: list[Record]) -> tuple[int, int]:
    """Score a delimiter by how many rows it gives the same width, and then by that width.

    Decimal commas give rows of one width too, but not the header, so the true delimiter scores one more.
    """
    widths = [len(record.cells) for record in records if record.filled]
    split_rows = Counter(width for width in widths if width > 1)
    if not split_rows:
        return 0, 0
    # Where the first line lacks the delimiter, a few rows that have it are likelier to hold it as text.
    if widths[0] == 1 and split_rows.total() <= 1 + widths.count(1) // 2:
        return 0, 0
    return max((count, width) for width, count in split_rows.items())


def _is_title(record: Record, below: list[Record], widest: int) -> bool:
    filled = len(record.filled)
    starts_at_the_left = bool(record.cells[0].strip())
    # One cell after a blank one may be the header of a table that has an unnamed index column.
    if filled == 1 and widest > 1 and (starts_at_the_left or widest > 2):
        return True
    if not below:
        return False
    if record.cells[0].startswith(_COMMENT):
        return True
    is_set_off = not below[0].filled
    if is_set_off and filled < widest - 1:
        return True
    return starts_at_the_left and _has_a_header_below(record, [row for row in below if row.filled])


def _has_a_header_below(record: Record, below: list[Record]) -> bool:
    """Return whether a row of several cells, such as `Report for,March`, clearly stands above the real header."""
    if any(_KEY_NAME.fullmatch(cell) for cell in record.filled):
        return False
    is_label = record.filled[0].endswith(":")
    for position, candidate in enumerate(below):
        names = _names_over_numbers(candidate, below[position + 1 :])
        if names:
            # A header may end in one unnamed column, as `name,phone,` does.
            is_wider = len(candidate.filled) > min(len(record.cells), len(record.filled) + 1)
            return is_label or is_wider or any(_KEY_NAME.fullmatch(name) for name in names)
        if len(candidate.filled) > len(record.filled) or position >= 3:
            break  # These are rows of data rather than more titles.
    return False


def _names_over_numbers(candidate: Record, rows: list[Record]) -> list[str]:
    """If no cell of a row has a digit, return those under which every value has one, as ids, dates and prices do."""
    if any(_has_digit(cell) for cell in candidate.cells):
        return []
    names = []
    for column, name in enumerate(candidate.cells):
        values = [row.cells[column] for row in rows if column < len(row.cells)]
        if name.strip() and values and all(_has_digit(value) for value in values):
            names.append(name.strip())
    return names


def _has_digit(cell: str) -> bool:
    return any(char.isdigit() for char in cell)
