"""One column's values in the rows that are proposed for a table."""

from collections.abc import Iterable
from itertools import cycle, islice
from typing import Any

ROWS = 4
"""How many rows a table gets, if they fit."""

Series = tuple[Any, ...]
"""A value for each row."""

UNSET: Series = ()
"""The series that leaves the column to its default."""


def repeated(values: Iterable[Any]) -> Series:
    """Return the series that goes through these values, as often as it takes."""
    return tuple(islice(cycle(values), ROWS))


def numbered(template: str, **names: str) -> Series:
    """Return the series that has each row's number, from 1, for `{n}` in the template."""
    return tuple(template.format(n=row + 1, **names) for row in range(ROWS))
