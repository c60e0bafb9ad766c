"""Says which row a key means, where the key itself may be drawn anew with each build of the baseline."""

from collections.abc import Iterable
from typing import Any

from orchestrator.grading.comparison.atoms import instant
from orchestrator.grading.run import Run
from orchestrator.lease.testbed import SAMPLE_ROWS, Testbed
from orchestrator.records.data import Row
from orchestrator.values import jsonable

_SHORTEST_RANDOM_KEY = 12
_COLUMNS_THAT_TELL_A_ROW = 3
_LONGEST_TELLING_TEXT = 60


def may_be_random(key: Any) -> bool:
    """This goes by the form alone, so that it is the same for any value that is drawn."""
    text = jsonable(key)
    return isinstance(text, str) and len(text) >= _SHORTEST_RANDOM_KEY and " " not in text


def telling_columns(row: Row) -> Row:
    """A key that is drawn as the baseline is built gets a name, which would fit any other row as well."""
    telling = {}
    for name, value in row.items():
        is_short_text = isinstance(value, str) and len(value) <= _LONGEST_TELLING_TEXT
        is_short = isinstance(value, int | float) or is_short_text
        if is_short and not may_be_random(value) and not instant(value):
            telling[name] = value
    return dict(list(telling.items())[:_COLUMNS_THAT_TELL_A_ROW])


def rows_by_key(testbed: Testbed, plays: Iterable[Run]) -> dict[str, Row]:
    """Return what tells apart the baseline's rows that these plays may refer to."""
    written = [change.after or {} for run in plays for change in run.trial.changes]
    if not any(may_be_random(value) for row in written for value in row.values()):
        return {}
    found = {}
    for source in testbed.catalog.sources:
        name = source.column.name
        # A part of a larger table might be another part in the next build.
        if source.table.key == (name,) and not source.column.references and len(source.rows) < SAMPLE_ROWS:
            for row in map(jsonable, source.rows):
                if may_be_random(row.get(name)):
                    found[row[name]] = telling_columns(row)
    return found
