"""Draws arguments that belong together: from deep within one row, and from the rows that it refers to.

Where data is nested, an argument such as `seat_id` may match no column. So a row is flattened into its leaves, and an
argument matches a leaf if the words of its name end the words of the keys that lead to that leaf.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from orchestrator.plugin import Catalog, Row, Source, jsonable

_MOST_LINKS = 6
_MOST_STATES = 6
_ROWS_OF_A_STATE = 3


class _Leaf(NamedTuple):
    """A scalar within a row."""

    path: list[str]
    """The words of the keys that lead to it."""
    value: Any

    def is_named(self, words: list[str]) -> bool:
        return self.path[-len(words) :] == words


def _words(name: str) -> list[str]:
    """Split a name in snake case or camel case into singular, lower-case words."""
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", name)]


def _leaves(value: Any, path: list[str]) -> Iterator[_Leaf]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            is_filed_under_own_id = isinstance(item, Mapping) and key in item.values()
            if is_filed_under_own_id:
                yield from _leaves(item, path)
            else:
                yield from _leaves(item, [*path, *_words(str(key))])
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    elif value is not None:
        yield _Leaf(path, value)


def _row_leaves(row: Row) -> list[_Leaf]:
    return list(_leaves(jsonable(row), []))


def _linked_rows(leaves: Sequence[_Leaf], key: Source) -> Iterator[Row]:
    """Yield the rows of the key's table that the leaves refer to."""
    words = _words(key.column.name)
    if words == ["id"]:
        words = [*_words(key.table.name), "id"]
    references = [leaf.value for leaf in leaves if leaf.is_named(words)]
    for reference in references[:_MOST_LINKS]:
        for row in key.rows:
            if row.get(key.column.name) == reference:
                yield row
                break


def _leaves_with_links(row: Row, home: Source, catalog: Catalog) -> list[_Leaf]:
    """Return the leaves of a row in the `home` table, followed by those of the rows that it refers to."""
    own = _row_leaves(row)
    leaves = list(own)
    for source in catalog.sources:
        if source.table.key == (source.column.name,) and source.table is not home.table:
            for linked in _linked_rows(own, source):
                leaves += _row_leaves(linked)
    return leaves


def _in_each_state(rows: Sequence[Row]) -> list[Row]:
    """Return a few rows of each status, taking the statuses in turn. A tool often acts only on rows of one status."""
    by_state: dict[str, list[Row]] = {}
    for row in rows:
        state = [value for name, value in row.items() if _words(name)[-1:] in (_words("status"), ["state"])]
        by_state.setdefault(repr(state), []).append(row)
    groups = sorted(by_state.values(), key=len, reverse=True)[:_MOST_STATES]
    chosen = []
    for index in range(_ROWS_OF_A_STATE):
        chosen += [group[index] for group in groups if index < len(group)]
    return chosen


def _values(argument: str, leaves: Sequence[_Leaf]) -> list[Any]:
    """Return the distinct values among the leaves that suit an argument's name."""
    words = _words(argument)
    if not words:
        return []
    if words[0] == "new" and len(words) > 1:
        return _replacements(words[1:], leaves)
    return list(dict.fromkeys(leaf.value for leaf in leaves if leaf.is_named(words)))


def _replacements(words: list[str], leaves: Sequence[_Leaf]) -> list[Any]:
    """Return values for an argument such as `new_seat_id`: those beside the present one, where that is last listed."""
    named = [leaf for leaf in leaves if leaf.is_named(words)]
    if not named:
        return []
    present = named[0].value
    paths = [leaf.path for leaf in named if leaf.value == present]
    return list(dict.fromkeys(leaf.value for leaf in leaves if leaf.path in paths[-1:] and leaf.value != present))


def _is_nested(source: Source) -> bool:
    return any(isinstance(row.get(source.column.name), dict | list) for row in source.rows[:5])


def _home(tool: str, names: Sequence[str], catalog: Catalog) -> Source | None:
    """Choose the column from whose table to draw.

    That is the first key that an argument names, or else the nested column whose table suits the most arguments.
    """
    nested = [source for source in catalog.sources if _is_nested(source)]
    if not nested:
        return None
    keys = []
    for name in names:
        keys += [key for key in catalog.keys(tool, name) if key in catalog.columns(tool, name)]
    candidates = [source for source in keys[:1] or nested if source.rows]

    def arguments_found(source: Source) -> int:
        leaves = _row_leaves(source.rows[0])
        return len([name for name in names if _values(name, leaves)])

    return max(candidates, key=arguments_found, default=None)


def nested_draws(tool: str, names: Sequence[str], catalog: Catalog) -> list[dict[str, Any]]:
    """Return values for those of the arguments that can be found. There are none unless the baseline is nested."""
    home = _home(tool, names, catalog)
    without_column = [name for name in names if not catalog.columns(tool, name)]
    if home is None or not without_column:
        return []
    present_draws = []
    changed_draws = []
    for row in _in_each_state(home.rows):
        leaves = _leaves_with_links(row, home, catalog)
        present = {}
        changed = {}
        for name in names:
            values = _values(name, leaves)
            if not values:
                continue
            present[name] = values[0]
            changed[name] = values[0]
            if name in without_column and len(values) > 1:
                changed[name] = values[1]  # a tool that changes a row wants a value other than the one that it has
        if any(name in present for name in without_column):
            present_draws.append(present)
            changed_draws.append(changed)
    return list({repr(draw): draw for draw in (*present_draws, *changed_draws)}.values())
