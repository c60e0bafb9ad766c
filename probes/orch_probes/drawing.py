"""Draws arguments for a tool that has no example: real rows for keys; for the rest, new values and then real ones."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from orchestrator.formats.json_schema import simplest
from orchestrator.plugin import Catalog, Source, Tool, jsonable, matches

from .hints import statements
from .neighbours import nested_draws

MOST_DRAWS = 40
_ROWS = 8
_ANY_TEXT = "probe value"
_UUID = "0c7a11ed-0000-4000-8000-00000000c0de"
_SQL = re.compile(r"(?i:sql|(execute|run)_?query)|\bSELECT\b")
_BY_NAME = {
    "email": "probe@example.com",
    "phone": "+15555550123",
    "url": "https://example.com/probe",
    "uuid": _UUID,
    "currency": "USD",
    "country": "US",
    "zip": "12345",
}


def _typed(value: Any, kind: str | None) -> Any:
    """A value from the baseline as the tool declares it, or None if it cannot be."""
    if kind == "string":
        return str(value)
    if kind == "integer":
        return int(value) if isinstance(value, int | float) else int(value) if str(value).isdecimal() else None
    if kind == "number":
        return value if isinstance(value, int | float) else None
    return bool(value) if kind == "boolean" else value


def _kind_of(name: str, sources: Sequence[Source]) -> str:
    if values := next((source.values for source in sources if source.values), None):
        return {bool: "boolean", int: "integer", float: "number"}.get(type(values[0]), "string")
    if sources and sources[0].column.type in ("boolean", "integer", "number"):
        return sources[0].column.type
    numeric = ("amount", "quantity", "qty", "count", "limit", "price", "total", "cents")
    return "integer" if any(word in name.lower() for word in numeric) else "string"


def _new_values(name: str, kind: str, schema: Mapping[str, Any], sources: Sequence[Source]) -> list[Any]:
    if kind == "boolean":
        return [True, False]
    later = (datetime.now(UTC) + timedelta(days=7)).date()
    last = re.split(r"_|(?=[A-Z])", name)[-1].lower()
    if kind == "integer" and last == "year" and "maximum" not in schema:
        return [later.year - 1, later.year]
    if kind in ("integer", "number"):
        low, high = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1), schema.get("maximum", 1 << 31)
        return list(dict.fromkeys(min(max(number, low), high) for number in (1, 2, 100)))
    if last == "month":
        return [f"{later:%Y-%m}", str(later)]
    if last == "time" and not schema.get("format"):
        clock, moment = "10:00", f"{later}T10:00:00"
        return [clock, moment] if name == last else [moment, clock]
    hints = " ".join([name.lower(), schema.get("format", ""), *(source.column.type for source in sources[:1])])
    if "date-time" in hints or "timestamp" in hints or name.endswith("_at"):
        return [f"{later}T10:00:00"]
    if re.search(r"(?<!up)(?<!candi)(?<!man)(?<!vali)date|\bday\b", hints) or name.endswith("_on"):
        return [str(later)]
    return [next((value for hint, value in _BY_NAME.items() if hint in hints), _ANY_TEXT)]


def _described(schema: Mapping[str, Any], declared: Mapping[str, Any], kind: str) -> list[str]:
    """What the description quotes, as in "an expression, such as '2 * 3'"."""
    text = str(declared.get("description") or schema.get("description") or "") if kind == "string" else ""
    return [quoted for _, quoted in re.findall(r"""(?<!\w)(['"`])(\w[^'"`\n]{0,60})\1(?!\w)""", text)][:3]


class _Drawer:
    def __init__(self, tool: Tool, catalog: Catalog) -> None:
        self._tool, self._catalog = tool, catalog

    def options(self, name: str, declared: Mapping[str, Any], depth: int = 0) -> tuple[list[Any], bool]:
        """Values to try, and whether they name rows."""
        schema = simplest(declared, {**self._tool.schema, **declared})
        if "enum" in schema or "const" in schema:
            return list(schema.get("enum") or [schema.get("const")]), False
        if schema.get("type") == "array":
            items, is_key = self.options(name, schema.get("items", {}), depth + 1) if depth < 4 else ([], False)
            return [[item] for item in items] or [[]], is_key
        if schema.get("type") == "object":
            inner = itertools.islice(self.draws(schema, depth + 1), _ROWS) if depth < 4 else [{}]
            return list(inner), False
        sources = self._catalog.columns(self._tool.name, name)
        keys = [
            key
            for key in self._catalog.keys(self._tool.name, name)
            if not key.column.unique or key.column.name in key.table.key
        ]
        kind = schema.get("type") or _kind_of(name, keys or sources)
        new = [*schema.get("examples", ())[:2], *_new_values(name, kind, schema, sources)]
        about = f"{name} {declared.get('description', '')} {self._tool.name}"
        if kind == "string" and re.search("(?i)sql|query|statement", name) and _SQL.search(about):
            new = [*statements(self._tool.name, self._catalog), *new]
        takes_table = kind == "string" and re.fullmatch("(?i)table_?(name)?", name)
        tables = list(dict.fromkeys(one.table.name for one in self._catalog.sources))[:2] if takes_table else []
        real = [_typed(value, kind) for source in (keys or sources)[:3] for value in _spread(source.values)]
        real = list({repr(value): value for value in real if value is not None}.values())
        if keys:  # a tool that creates a row wants a key that is not taken
            untaken = _typed(unknown_key(keys[0], (real or new)[0]), kind)
            # A tool may take a key in another format than its column has, such as a month for a date.
            shaped = [value for value in new[:1] if isinstance(value, str) and value != _ANY_TEXT]
            return [*real[:_ROWS], *filter(None, [untaken]), *shaped, *tables], True
        return [*new, *tables, *real[:4], *_described(schema, declared, kind)], False

    def draws(self, schema: Mapping[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
        properties = schema.get("properties", {})
        options = {name: self.options(name, declared, depth) for name, declared in properties.items()}
        required = [name for name in schema.get("required", ()) if name in properties]
        for names in (required, list(properties)):
            keys = [name for name in names if options[name][1]]
            rest = [name for name in names if name not in keys]
            key_draws = [*self._same_row(keys, properties), *_combinations({name: options[name][0] for name in keys})]
            rest_draws = list(_combinations({name: options[name][0] for name in rest}))
            pairs = sorted(
                itertools.product(range(len(key_draws)), range(len(rest_draws))), key=lambda p: p[0] + 3 * p[1]
            )
            draws = [{**key_draws[row], **rest_draws[values]} for row, values in pairs]
            # A look-up by name and postcode needs both from one row.
            draws[3:3] = [{**draws[0], **row} for row in self._same_row(names, properties)[:3]] if draws else []
            most = MOST_DRAWS if len(required) == len(properties) else MOST_DRAWS // 2
            # Keys from one row come first. Other values come last, as writing a row's own values changes nothing.
            first, last = (
                self._nested(some, properties)[:most] if draws and not depth else [] for some in (keys, names)
            )
            for draw in [*first, *draws[:most], *last[:3]]:
                yield {name: draw.get(name, draws[0][name]) for name in names}

    def _nested(self, names: Sequence[str], properties: Mapping[str, Any]) -> list[dict[str, Any]]:
        def typed(declared: Mapping[str, Any], value: Any) -> Any:
            schema = simplest(declared, self._tool.schema)
            if schema.get("type") == "array":
                return [_typed(value, simplest(schema.get("items", {}), self._tool.schema).get("type"))]
            return _typed(value, schema.get("type"))

        return [
            {name: typed(properties[name], value) for name, value in draw.items()}
            for draw in nested_draws(self._tool.name, names, self._catalog)
        ]

    def _same_row(self, names: Sequence[str], properties: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Values for several arguments from one row, such as an order and the customer that it belongs to."""
        by_table: dict[tuple[str, str], dict[str, Source]] = {}
        for name in names:
            for source in self._catalog.columns(self._tool.name, name):
                by_table.setdefault((source.world, source.table.name), {}).setdefault(name, source)
        best = max(by_table.values(), key=len, default={})
        if len(best) < 2 or len({source.column.name for source in best.values()}) < len(best):
            return []
        firsts = {name: self.options(name, properties[name])[0][0] for name in names}
        kinds = {name: simplest(properties[name], self._tool.schema).get("type") for name in best}
        rows = [
            {name: jsonable(row.get(source.column.name)) for name, source in best.items()}
            for row in _spread(next(iter(best.values())).rows)
        ]
        scalars = [name for name in best if kinds[name] not in ("array", "object")]
        whole = [row for row in rows if None not in row.values()]
        return [{**firsts, **{name: _typed(row[name], kinds[name]) for name in scalars}} for row in whole]


def _spread(values: Sequence[Any]) -> list[Any]:
    """Some from across the sample, as neighbouring rows tend to be in the same state."""
    step = max(1, (len(values) - 1) // (_ROWS - 1))
    return list(values[::step][:_ROWS])


def _combinations(options: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """All arguments step through their values together; then out of step, as a transfer needs two accounts."""
    longest = max(map(len, options.values()), default=1)
    seen = []
    for step in range(longest):
        for stagger in (0, 1):
            draw = {
                name: values[(step + stagger * index) % len(values)]
                for index, (name, values) in enumerate(options.items())
            }
            if draw not in seen:
                seen.append(draw)
                yield draw


def drawn_arguments(tool: Tool, catalog: Catalog) -> list[dict[str, Any]]:
    return list({repr(draw): draw for draw in _Drawer(tool, catalog).draws(tool.schema)}.values())


def unknown_key(source: Source, like: Any) -> Any:
    """A key that names no row, in the shape of a real one, so that it gets past a check of its format."""
    if not isinstance(like, str):
        return next(number for number in itertools.count(2147480001) if not source.has(number))
    if len(like) == len(_UUID) and like.count("-") == 4:
        return _UUID
    if "@" in like:
        return "nobody.unknown@" + like.rpartition("@")[2]
    if re.fullmatch(r"(19|20)\d\d-(0[1-9]|1[0-2])(-\d\d([T ].*)?)?", like):  # only the year, so that it stays a date
        return f"2148{like[4:]}"
    digits = itertools.cycle("9871")
    shaped = "".join(next(digits) if char.isdigit() else char for char in like)
    candidates = [
        shaped,
        shaped + "9871" if shaped != like else like[:-2] + ("QZ" if like.isupper() else "qz"),
        like + "-unknown",
    ]
    return next(
        one
        for one in candidates[0 if len(source.rows) < 500 else 1 :]
        if not source.has(one) and not matches(one, like)
    )
