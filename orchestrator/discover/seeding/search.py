"""Finds rows that a table takes, guided by what the database says of those that it does not."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.errors import WorldUsageError
from orchestrator.plugin.kinds import Store
from orchestrator.records.data import Row, Table

from .sums import with_sums
from .values import ROWS, Series

_MOST_TRIES = 200
Options = Mapping[str, Sequence[Series]]


def insert(store: Store, table: Table, options: Options) -> list[Row]:
    """As many rows as fit: a key with two allowed values has no room for all, nor have pairs that must be in order."""
    parents = [column.references for column in table.columns if column.references]
    pairs = bool(table.checks) and len(set(parents)) < len(parents)
    heard: Counter[str] = Counter()
    for size in range(ROWS, 0, -1):
        heard = Counter()
        if rows := _search(store, table, options, size, heard):
            return rows
        if not pairs and not any(re.search(r"(?i)unique|exclusion", complaint) for complaint in heard):
            break
    raise WorldUsageError(f"no values that were tried got past this: {heard.most_common(1)[0][0]}")


def _search(store: Store, table: Table, options: Options, size: int, heard: Counter[str]) -> list[Row]:
    """Varies the columns that a complaint points at until the complaint is a new one, and goes on from there."""
    tried: set[tuple[int, ...]] = set()
    choices: Iterator[dict[str, int]] = iter([dict.fromkeys(options, 0)])
    while len(tried) < _MOST_TRIES and (choice := next(choices, None)) is not None:
        if tuple(choice.values()) in tried:
            continue
        tried.add(tuple(choice.values()))
        series = {name: options[name][index] for name, index in choice.items()}
        rows = [with_sums(table, {name: one[row] for name, one in series.items() if one}) for row in range(size)]
        try:
            store.insert(table.name, rows)
        except WorldUsageError as error:
            complaint = re.sub(r"^row \d+: |\. (Failing row|Key \().*", "", str(error).partition("\n")[0])
            gist = re.sub(r': ".*"$', "", complaint)
            if gist not in heard:
                suspects = _suspects(table, gist, str(error), options)
                choices = _variations(choice, {name: len(options[name]) for name in suspects})
            heard[gist] += 1
        else:
            return rows
    return []


def _suspects(table: Table, gist: str, complaint: str, columns: Options) -> list[str]:
    key = re.search(r"Key \((.*?)\)=", complaint)
    said = set(re.findall(r"\w+", (key[1] if key else gist).lower()))
    for check in table.checks:
        name = re.findall(r"\w+", re.split(r"(?i)\bCHECK\s*\(", check)[0].lower())[-1:]
        if said.intersection(name):
            said = set(re.findall(r"\w+", check.lower()))
            break
    of_its_type = [name for name in columns if table.column(name).declared.partition("(")[0] in said]
    return [name for name in columns if name.lower() in said] or of_its_type or list(columns)


def _variations(choice: dict[str, int], sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """One column at a time, then all in step, then two at a time."""
    singles = sorted(((index, name) for name, size in sizes.items() for index in range(size)), key=lambda one: one[0])
    yield from ({**choice, name: index} for index, name in singles)
    for step in range(max(sizes.values(), default=0)):
        yield {**choice, **{name: min(step, size - 1) for name, size in sizes.items()}}
    for position, (index, name) in enumerate(singles):
        yield from ({**choice, name: index, other: at} for at, other in singles[:position] if other != name)
