"""Arguments that belong together: from deep within one row, and from the rows that it names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.plugin import Catalog, Row, Source, jsonable

_Leaf = tuple[list[str], Any]
"""A value, after the words of the keys that lead to it."""
_MOST_LINKS = 6
_MOST_STATES = 6
_ROWS_OF_A_STATE = 3


def _words(name: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", name)]


def _leaves(value: Any, path: list[str]) -> Iterator[_Leaf]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            is_record = isinstance(item, Mapping) and key in item.values()  # filed under its own id
            yield from _leaves(item, path if is_record else [*path, *_words(str(key))])
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    elif value is not None:
        yield path, value


def _around(row: Row, home: Source, catalog: Catalog) -> list[_Leaf]:
    """The row's own values first."""
    leaves = list(_leaves(jsonable(row), []))
    linked: list[Row] = []
    for source in catalog.sources:
        if source.table.key == (source.column.name,) and source.table is not home.table:
            name = _words(source.column.name)
            name = [*_words(source.table.name), *name] if name == ["id"] else name
            for value in [value for path, value in leaves if path[-len(name) :] == name][:_MOST_LINKS]:
                linked += [other for other in source.rows if other.get(source.column.name) == value][:1]
    return [*leaves, *(leaf for other in linked for leaf in _leaves(jsonable(other), []))]


def _in_each_state(rows: Sequence[Row]) -> list[Row]:
    """A tool often acts only on rows of one status."""
    states: dict[str, list[Row]] = {}
    for row in rows:
        state = [value for name, value in row.items() if _words(name)[-1:] in (_words("status"), ["state"])]
        states.setdefault(repr(state), []).append(row)
    groups = sorted(states.values(), key=len, reverse=True)[:_MOST_STATES]
    return [group[index] for index in range(_ROWS_OF_A_STATE) for group in groups if index < len(group)]


def _values(argument: str, leaves: Sequence[_Leaf]) -> list[Any]:
    name = _words(argument)
    is_new = name[:1] == ["new"] and len(name) > 1
    name = name[is_new:]
    found = list(dict.fromkeys(value for path, value in leaves if name and path[-len(name) :] == name))
    if not is_new:
        return found
    # Another of the same sort: one that stands beside the present value, where that is listed again.
    places = [path for path, value in leaves if path[-len(name) :] == name and value == found[0]]
    return list(dict.fromkeys(value for path, value in leaves if path in places[-1:] and value != found[0]))


def nested_draws(tool: str, names: Sequence[str], catalog: Catalog) -> list[dict[str, Any]]:
    """Values for those of the arguments that can be found. There are none unless the baseline has nested data."""
    nested = [
        one for one in catalog.sources if any(isinstance(row.get(one.column.name), dict | list) for row in one.rows[:5])
    ]
    keyed = [key for name in names for key in catalog.keys(tool, name) if key in catalog.columns(tool, name)]
    homes = [one for one in keyed[:1] or nested if one.rows] if nested else []

    def reach(home: Source) -> int:
        leaves = list(_leaves(jsonable(home.rows[0]), []))
        return sum(bool(_values(name, leaves)) for name in names)

    home = max(homes, key=reach, default=None)
    unplaced = [name for name in names if not catalog.columns(tool, name)]
    if home is None or not unplaced:
        return []
    firsts, seconds = [], []
    for row in _in_each_state(home.rows):
        leaves = _around(row, home, catalog)
        found = {name: values for name in names if (values := _values(name, leaves))}
        if any(name in found for name in unplaced):
            firsts.append({name: values[0] for name, values in found.items()})
            # A change wants a value other than the one that the row has.
            seconds.append({name: values[: 2 if name in unplaced else 1][-1] for name, values in found.items()})
    return list({repr(draw): draw for draw in (*firsts, *seconds)}.values())
