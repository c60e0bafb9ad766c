"""Keys as rows of tables, and rows as the commands that write them."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from orchestrator.plugin import POSITION, Change, Column, ColumnType, Row, Table, WorldUsageError, diff_rows, jsonable

from .keyspace import Entry, Name
from .options import TableOptions
from .server import Command

_DAY = 86400
_OWN = {"hash": [], "list": ["value"], "set": ["member"], "zset": ["member", "score"], "stream": ["entry"]}
_KEYS = {"list": (), "set": ("key", "member"), "zset": ("key", "member"), "stream": ("key", "entry")}
_TYPES: dict[str, ColumnType] = {"score": "number", "expires": "boolean"}
EXPIRY = ("expires", "ttl_ends")
_TAKEN, _ESCAPE = ("key", *EXPIRY, "entry"), "field:"
PUBLISHED = Table("_published", (Column("channel", "text"), Column("message", "text")), ())


def decoded(value: Any) -> Any:
    """Return a reply as text where it is UTF-8, and as bytes where it is not."""
    if isinstance(value, list):
        return list(map(decoded, value))
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def encoded(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    plain = jsonable(value)
    return (plain if isinstance(plain, str) else json.dumps(plain)).encode()


def _column(field: str) -> str:
    return _ESCAPE + field if field in _TAKEN or field.startswith(_ESCAPE) else field


def _fields(pairs: Any) -> Row:
    return {_column(name.decode(errors="backslashreplace")): decoded(value) for name, value in pairs}


def fields_of(row: Row) -> dict[str, Any]:
    return {name.removeprefix(_ESCAPE): value for name, value in row.items() if name not in _TAKEN}


def rows_of(name: Name, entry: Entry | None) -> list[Row]:
    if entry is None:
        return []
    value = entry.value
    parts: list[Row]
    match entry.type:
        case "hash":
            parts = [_fields(value.items())]
        case "list" | "set":
            parts = [{_OWN[entry.type][0]: decoded(item)} for item in value]
        case "zset":
            parts = [{"member": decoded(m), "score": float(s)} for m, s in zip(value[::2], value[1::2], strict=True)]
        case "stream":
            parts = [{"entry": at.decode(), **_fields(zip(flat[::2], flat[1::2], strict=True))} for at, flat in value]
        case _:
            parts = [{"value": decoded(value)}]
    expiry: Row = {"expires": entry.deadline is not None}
    if entry.set_to:
        expiry["ttl_ends"] = datetime.fromtimestamp(entry.set_to, UTC).isoformat(timespec="milliseconds")
    return [{"key": decoded(name[1]), **part, **expiry} for part in parts]


def changes_of(table: str, name: Name, before: Entry | None, after: Entry | None) -> Iterator[Change]:
    old = rows_of(name, before)
    new = rows_of(name, after)
    entry = after or before
    if before and after and before.type != after.type:
        yield from changes_of(table, name, before, None)
        yield from changes_of(table, name, None, after)
    elif entry and old != new:
        if entry.type == "list":
            new = _with_positions(old, new)
        changes = diff_rows(table, _KEYS.get(entry.type, ("key",)), old, new)
        if changes:
            yield from changes
        elif entry.type == "list":  # the same items in another order
            was, now = ({**rows[0], "value": [row["value"] for row in rows]} for rows in (old, new))
            yield Change(table, "update", was, now, {"key": now["key"]})


def _with_positions(old: list[Row], new: list[Row]) -> list[Row]:
    """Give each item that was added ahead of an old one its place among the old ones, so that LPUSH is not RPUSH."""
    passed = 0
    placed = []
    for row in new:
        if passed == len(old):
            placed.append(row)
        elif row == old[passed]:
            placed.append(row)
            passed += 1
        else:
            placed.append({**row, POSITION: passed + 1})
    was_only_added_to = passed == len(old)
    return placed if was_only_added_to else new


def adding(kind: str, key: bytes, row: Row) -> Command:
    if kind == "list" and POSITION in row:
        raise WorldUsageError(f"{POSITION} only shows where a command put an item. Use LPUSH or LINSERT.")
    needed = [] if kind == "stream" else _OWN.get(kind, ["value"])
    missing = [column for column in needed if row.get(column) is None]
    if missing:
        raise WorldUsageError(f"a row of a {kind} needs {' and '.join(missing)}")
    if needed:
        verb = {"list": "RPUSH", "set": "SADD", "zset": "ZADD"}.get(kind, "SET")
        return [verb, key, *(encoded(row[column]) for column in reversed(needed))]
    flat = [encoded(part) for pair in fields_of(row).items() if pair[1] is not None for part in pair]
    if not flat:
        raise WorldUsageError(f"a row of a {kind} needs at least one field")
    return ["HSET", key, *flat] if kind == "hash" else ["XADD", key, row.get("entry") or "*", *flat]


def expiring(key: bytes, row: Row) -> list[Command]:
    """Return the commands that give a key the time to live that a row, or an update of one, asks for."""
    if row.get("ttl_ends"):
        try:
            deadline = datetime.fromisoformat(str(row["ttl_ends"]))
        except ValueError:
            raise WorldUsageError(f"ttl_ends should be a time such as ${{now+1h}}, not {row['ttl_ends']}") from None
        return [["PEXPIREAT", key, round(deadline.replace(tzinfo=deadline.tzinfo or UTC).timestamp() * 1000)]]
    if row.get("expires"):
        return [["EXPIRE", key, _DAY, "NX"]]
    return []


def removing(kind: str, key: bytes, row: Row) -> Command:
    if kind == "list":
        return ["LREM", key, 1, encoded(row["value"])]
    verb = {"set": "SREM", "zset": "ZREM", "stream": "XDEL"}.get(kind)
    return [verb, key, encoded(row[_OWN[kind][0]])] if verb else ["DEL", key]


class Layout:
    """Which table a key is in. A table or a column stays once it has been seen, so that a check can still name it."""

    def __init__(self, declared: Mapping[str, TableOptions]) -> None:
        self._declared = declared
        self.types = {name: [str(table.type)] for name, table in declared.items()}
        self.databases = {name: table.database for name, table in declared.items()}
        self._columns = {
            name: dict.fromkeys([*_OWN.get(table.type, ["value"]), *map(_column, table.fields)])
            for name, table in declared.items()
        }

    def table_of(self, name: Name) -> str:
        key = name[1].decode(errors="backslashreplace")
        prefix = key.partition(":")[0]
        for table, options in self._declared.items():
            if options.database == name[0] and (fnmatchcase(key, options.keys) if options.keys else prefix == table):
                return table
        if name[0] or prefix in (*self._declared, PUBLISHED.name):
            return f"db{name[0]}:{prefix}"
        return prefix or ":"

    def group(self, entries: Mapping[Name, Entry]) -> dict[str, dict[Name, Entry]]:
        groups: dict[str, dict[Name, Entry]] = {}
        for name, entry in entries.items():
            table = self.table_of(name)
            groups.setdefault(table, {})[name] = entry
            self.databases[table] = name[0]
            if entry.type not in self.types.setdefault(table, []):
                self.types[table].append(entry.type)
            columns = self._columns.setdefault(table, {})
            columns.update(dict.fromkeys(_OWN.get(entry.type, ["value"])))
            for row in rows_of(name, entry) if entry.type in ("hash", "stream") else ():
                columns.update(dict.fromkeys(column for column in row if column not in ("key", *EXPIRY)))
        return groups

    def tables(self) -> list[Table]:
        return [self._table(name) for name in sorted(self._columns)]

    def _table(self, name: str) -> Table:
        types = self.types[name]
        columns = []
        for column in ("key", *self._columns[name], *EXPIRY):
            column_type = _TYPES.get(column, "text")
            if column == "score" and types != ["zset"]:  # it may be a hash's field
                column_type = "text"
            columns.append(Column(column, column_type, nullable=column != "key"))
        key: tuple[str, ...] = ("key",)
        if len(types) == 1:
            key = _KEYS.get(types[0], key)
        return Table(name, tuple(columns), key)

    def type_for(self, table: str, row: Row) -> str:
        """Return the Redis type for a new row. In a table of several types, it is the one whose columns the row has."""
        types = self.types[table]
        given = {name for name, value in row.items() if value is not None} - {"key", *EXPIRY}
        for kind in types:
            if set(_OWN.get(kind, ["value"])) == given:
                return kind
        with_free_fields = "stream" if "entry" in given else "hash"
        if with_free_fields in types:
            return with_free_fields
        return types[0]
