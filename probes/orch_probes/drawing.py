"""Draws arguments for a tool that has no example.

An argument that names a row gets the keys of real rows. Any other gets new values first and real ones after them, since
writing a row's own values back changes nothing. Only the first few draws are tried, so their order matters: keys that
come from one row go first, and keys vary sooner than the other arguments.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from orchestrator.formats.json_schema import simplest
from orchestrator.plugin import Catalog, Source, Tool, jsonable

from .hints import statements
from .neighbours import nested_draws
from .values import ANY_TEXT, as_type, guess_type, new_values, quoted_values, unknown_key

T = TypeVar("T")
Draw = dict[str, Any]
"""A value for each of some arguments."""

MOST_DRAWS = 40
_ROWS = 8
_MOST_DEPTH = 4
_SQL = re.compile(r"(?i:sql|(execute|run)_?query)|\bSELECT\b")


@dataclass(frozen=True)
class _Candidates:
    """The values to try for one argument."""

    values: list[Any]
    are_keys: bool = False


def drawn_arguments(tool: Tool, catalog: Catalog) -> list[Draw]:
    """Return sets of arguments to try, starting with the likeliest to work."""
    return _distinct(_Drawer(tool, catalog).draws(tool.schema))


class _Drawer:
    def __init__(self, tool: Tool, catalog: Catalog) -> None:
        self._tool = tool
        self._catalog = catalog

    def draws(self, schema: Mapping[str, Any], depth: int = 0) -> Iterator[Draw]:
        """Yield values for an object's required properties, and then for all of its properties."""
        properties = schema.get("properties", {})
        candidates = {name: self._candidates(name, declared, depth) for name, declared in properties.items()}
        required = [name for name in schema.get("required", ()) if name in properties]
        most = MOST_DRAWS
        if len(required) != len(properties):
            most //= 2
        for names in (required, list(properties)):
            keys = {name: candidates[name].values for name in names if candidates[name].are_keys}
            others = {name: candidates[name].values for name in names if name not in keys}
            key_draws = [*self._same_row(list(keys), properties), *_combinations(keys)]
            draws = _paired(key_draws, list(_combinations(others)))
            if not draws:
                continue
            default = draws[0]

            # A look-up by name and postcode needs both from one row.
            from_one_row = [{**default, **row} for row in self._same_row(names, properties)[:3]]
            draws = [*draws[:3], *from_one_row, *draws[3:]][:most]

            if depth == 0:
                # Keys from one row come first. Other values come last, as writing a row's own values changes nothing.
                nested_keys = self._nested(list(keys), properties)[:most]
                nested_values = self._nested(names, properties)[:3]
                draws = [*nested_keys, *draws, *nested_values]
            for draw in draws:
                yield {name: draw.get(name, default[name]) for name in names}

    def _candidates(self, name: str, declared: Mapping[str, Any], depth: int = 0) -> _Candidates:
        schema = simplest(declared, {**self._tool.schema, **declared})
        if "enum" in schema or "const" in schema:
            return _Candidates(list(schema.get("enum") or [schema.get("const")]))
        if schema.get("type") == "array":
            if depth >= _MOST_DEPTH:
                return _Candidates([[]])
            items = self._candidates(name, schema.get("items", {}), depth + 1)
            lists = [[item] for item in items.values]
            return _Candidates(lists or [[]], items.are_keys)
        if schema.get("type") == "object":
            if depth >= _MOST_DEPTH:
                return _Candidates([{}])
            return _Candidates(list(itertools.islice(self.draws(schema, depth + 1), _ROWS)))
        return self._scalar_candidates(name, declared, schema)

    def _scalar_candidates(self, name: str, declared: Mapping[str, Any], schema: Mapping[str, Any]) -> _Candidates:
        columns = self._catalog.columns(self._tool.name, name)
        keys = [key for key in self._catalog.keys(self._tool.name, name) if _names_a_row(key)]
        json_type = schema.get("type") or guess_type(name, keys or columns)
        real = _real_values(keys or columns, json_type)
        new = [*schema.get("examples", ())[:2], *new_values(name, json_type, schema, columns, self._catalog.now)]
        tables = []
        quoted = []
        if json_type == "string":
            if self._takes_sql(name, declared):
                new = [*statements(self._tool.name, self._catalog), *new]
            if re.fullmatch("(?i)table_?(name)?", name):
                tables = _distinct(source.table.name for source in self._catalog.sources)[:2]
            quoted = quoted_values(str(declared.get("description") or schema.get("description") or ""))
        if not keys:
            return _Candidates([*new, *tables, *real[:4], *quoted])

        values = real[:_ROWS]
        # A tool that creates a row wants a key that is not taken.
        untaken = as_type(unknown_key(keys[0], (real or new)[0]), json_type)
        if untaken:
            values.append(untaken)
        # A tool may take a key in another format than its column has, such as a month for a date.
        if isinstance(new[0], str) and new[0] != ANY_TEXT:
            values.append(new[0])
        return _Candidates([*values, *tables], are_keys=True)

    def _takes_sql(self, name: str, declared: Mapping[str, Any]) -> bool:
        if not re.search("(?i)sql|query|statement", name):
            return False
        return bool(_SQL.search(f"{name} {declared.get('description', '')} {self._tool.name}"))

    def _nested(self, names: Sequence[str], properties: Mapping[str, Any]) -> list[Draw]:
        """Return draws from the baseline's nested data, in the types that the tool declares."""
        draws = []
        for draw in nested_draws(self._tool.name, names, self._catalog):
            draws.append({name: self._as_declared(value, properties[name]) for name, value in draw.items()})
        return draws

    def _as_declared(self, value: Any, declared: Mapping[str, Any]) -> Any:
        schema = simplest(declared, self._tool.schema)
        if schema.get("type") == "array":
            item_schema = simplest(schema.get("items", {}), self._tool.schema)
            return [as_type(value, item_schema.get("type"))]
        return as_type(value, schema.get("type"))

    def _columns_in_one_table(self, names: Sequence[str]) -> dict[str, Source]:
        """Return a column for each argument that has one in the table that matches the most arguments."""
        by_table: dict[tuple[str, str], dict[str, Source]] = {}
        for name in names:
            for source in self._catalog.columns(self._tool.name, name):
                columns = by_table.setdefault((source.world, source.table.name), {})
                columns.setdefault(name, source)
        return max(by_table.values(), key=len, default={})

    def _same_row(self, names: Sequence[str], properties: Mapping[str, Any]) -> list[Draw]:
        """Return draws that take several arguments from one row, such as an order and its customer."""
        columns = self._columns_in_one_table(names)
        distinct_columns = {source.column.name for source in columns.values()}
        if len(columns) < 2 or len(distinct_columns) < len(columns):
            return []
        default = {name: self._candidates(name, properties[name]).values[0] for name in names}
        json_types = {name: simplest(properties[name], self._tool.schema).get("type") for name in columns}
        scalars = [name for name in columns if json_types[name] not in ("array", "object")]
        any_column = next(iter(columns.values()))
        draws = []
        for row in _spread(any_column.rows):
            values = {name: jsonable(row.get(source.column.name)) for name, source in columns.items()}
            if None not in values.values():
                draws.append(default | {name: as_type(values[name], json_types[name]) for name in scalars})
        return draws


def _names_a_row(key: Source) -> bool:
    """Return False for a column that is merely unique, such as an email address, for which a new value is wanted."""
    return not key.column.unique or key.column.name in key.table.key


def _real_values(sources: Sequence[Source], json_type: str) -> list[Any]:
    """Return distinct values from the first few of the columns, in the declared type."""
    values = []
    for source in sources[:3]:
        values += [as_type(value, json_type) for value in _spread(source.values)]
    return _distinct(value for value in values if value is not None)


def _distinct(values: Iterable[T]) -> list[T]:
    """Drop repeats, among values that need not be hashable."""
    return list({repr(value): value for value in values}.values())


def _spread(values: Sequence[Any]) -> list[Any]:
    """Return some values from across the sample, as neighbouring rows tend to be in the same state."""
    step = max(1, (len(values) - 1) // (_ROWS - 1))
    return list(values[::step][:_ROWS])


def _paired(key_draws: Sequence[Draw], other_draws: Sequence[Draw]) -> list[Draw]:
    """Join each draw of keys to each draw of the other arguments, moving through the keys three times as fast."""
    pairs = list(itertools.product(range(len(key_draws)), range(len(other_draws))))
    pairs.sort(key=lambda pair: pair[0] + 3 * pair[1])
    return [{**key_draws[key_index], **other_draws[other_index]} for key_index, other_index in pairs]


def _combinations(candidates: Mapping[str, list[Any]]) -> Iterator[Draw]:
    """Yield draws in which all arguments step through their values together.

    After each comes one in which they are out of step, as a transfer needs two different accounts.
    """
    longest = max(map(len, candidates.values()), default=1)
    seen = []
    for step in range(longest):
        for stagger in (0, 1):
            draw = {}
            for position, (name, values) in enumerate(candidates.items()):
                draw[name] = values[(step + stagger * position) % len(values)]
            if draw not in seen:
                seen.append(draw)
                yield draw
