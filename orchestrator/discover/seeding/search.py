"""Finds rows that a table takes, guided by what the database says of those that it does not."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.errors import WorldUsageError
from orchestrator.plugin.kinds import Store
from orchestrator.records.data import Row, Table

from .series import ROWS, Series
from .sums import with_sums

Options = Mapping[str, Sequence[Series]]
"""The series that each column may have, likeliest first."""
_Choice = dict[str, int]
"""Which of its options each column has."""

_MAX_TRIES = 200
# The parts of an error that change with the values that were tried.
_ROW_DETAILS = re.compile(r"^row \d+: |\. (Failing row|Key \().*")
_QUOTED_VALUE = re.compile(r': ".*"$')


def insert(store: Store, table: Table, options: Options) -> list[Row]:
    """Insert and return as many rows as fit.

    A key with two allowed values has no room for all the rows, and neither have pairs that must be in order.
    """
    targets = [column.references for column in table.columns if column.references]
    may_have_ordered_pairs = bool(table.checks) and len(set(targets)) < len(targets)
    for size in range(ROWS, 0, -1):
        rows, complaints = _search(store, table, options, size)
        if rows:
            return rows
        lacks_room = any(re.search(r"(?i)unique|exclusion", complaint) for complaint in complaints)
        if not lacks_room and not may_have_ordered_pairs:
            break
    commonest, _ = complaints.most_common(1)[0]
    raise WorldUsageError(f"no values that were tried got past this: {commonest}")


def _search(store: Store, table: Table, options: Options, size: int) -> tuple[list[Row], Counter[str]]:
    """Return the rows that were inserted, if any were, and how often the database made each complaint.

    The columns that a complaint points at are varied until the complaint is a new one, which counts as progress.
    """
    complaints: Counter[str] = Counter()
    tried: set[tuple[int, ...]] = set()
    choices: Iterator[_Choice] = iter([dict.fromkeys(options, 0)])
    while len(tried) < _MAX_TRIES:
        choice = next(choices, None)
        if choice is None:
            break
        if tuple(choice.values()) in tried:
            continue
        tried.add(tuple(choice.values()))
        rows = [_row(table, options, choice, position) for position in range(size)]
        try:
            store.insert(table.name, rows)
        except WorldUsageError as error:
            complaint = _complaint(str(error))
            if complaint not in complaints:
                suspects = _suspects(table, complaint, str(error), options)
                choices = _variations(choice, {name: len(options[name]) for name in suspects})
            complaints[complaint] += 1
        else:
            return rows, complaints
    return [], complaints


def _row(table: Table, options: Options, choice: _Choice, position: int) -> Row:
    row = {}
    for name, index in choice.items():
        series = options[name][index]
        if series:
            row[name] = series[position]
    return with_sums(table, row)


def _complaint(error: str) -> str:
    """Return the part of an error that is the same whichever values caused it."""
    first_line = error.partition("\n")[0]
    return _QUOTED_VALUE.sub("", _ROW_DETAILS.sub("", first_line))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _suspects(table: Table, complaint: str, error: str, columns: Options) -> list[str]:
    """Return the columns that an error names, itself or through a CHECK; else those of a type it names; else all."""
    key = re.search(r"Key \((.*?)\)=", error)
    mentioned = set(_words(key[1] if key else complaint))
    for check in table.checks:
        before_condition = _words(re.split(r"(?i)\bCHECK\s*\(", check)[0])
        if before_condition and before_condition[-1] in mentioned:  # The last word is the constraint's name.
            mentioned = set(_words(check))
            break
    by_name = [name for name in columns if name.lower() in mentioned]
    by_type = [name for name in columns if table.column(name).declared.partition("(")[0] in mentioned]
    return by_name or by_type or list(columns)


def _variations(choice: _Choice, option_counts: Mapping[str, int]) -> Iterator[_Choice]:
    """Yield changes to these columns of a choice: one column at a time, then all in step, then two at a time."""
    indexes = range(max(option_counts.values(), default=0))
    changes = []
    for index in indexes:
        changes += [(name, index) for name, count in option_counts.items() if index < count]

    for name, index in changes:
        yield {**choice, name: index}
    for index in indexes:
        in_step = {name: min(index, count - 1) for name, count in option_counts.items()}
        yield {**choice, **in_step}
    for position, (name, index) in enumerate(changes):
        for other, other_index in changes[:position]:
            if other != name:
                yield {**choice, name: index, other: other_index}
