"""Every key of every logical database, read at one instant.

The passing of time is nobody's change: a key that was seen, and has since run out, stays as it was last seen. Nor is a
key's time to live changed by being renewed for as long again, as a session's is on every read.
"""

import json
import re
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from .server import Command, Session

Name = tuple[int, bytes]
"""A logical database and a key in it."""

_FILE = "keys.json"
_LONG_AGO = 1.0
_RENEWAL_SLACK = 0.05
"""A lifetime is seen a little late, so one within this share of another is the same."""
_READ = """
local readers = {
  string = {'GET'}, hash = {'HGETALL'}, list = {'LRANGE', 0, -1}, set = {'SMEMBERS'},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XRANGE', '-', '+'},
}
local found = {}
for db in string.gmatch(redis.call('INFO', 'keyspace'), 'db(%d+):') do
  redis.call('SELECT', db)
  for _, key in ipairs(redis.call('KEYS', '*')) do
    local kind = redis.call('TYPE', key).ok
    local how = ARGV[1] ~= 'dump' and readers[kind] or {'DUMP'}
    found[#found + 1] = {tonumber(db), key, kind, redis.call(ARGV[1] == 'dump' and 'PTTL' or 'PEXPIRETIME', key),
      redis.call(how[1], key, unpack(how, 2))}
  end
end
return found
"""


@dataclass(frozen=True)
class Entry:
    type: str
    value: Any
    deadline: float | None
    lifetime: float = 0.0
    """The seconds that it had left when its time to live was first seen."""
    set_to: float | None = None
    """The deadline that this lease first gave it. None if it has the baseline's time to live, or none."""


def _steady(kind: bytes, value: Any) -> Any:
    """Return a value without what can differ while it stays the same, such as the order of a set."""
    if kind == b"hash":
        return dict(sorted(zip(value[::2], value[1::2], strict=True)))
    if kind == b"string" and value[:4] == b"HYLL" and len(value) > 16:  # PFCOUNT caches its answer in the header
        return value[:8] + b"\0\0\0\0\0\0\0\x80" + value[16:]
    return sorted(value) if kind == b"set" else value


class Keyspace:
    def __init__(self, admin: Session) -> None:
        self._admin = admin
        self._entries: dict[Name, Entry] = {}
        self._writes: list[bytes] | None = None
        self._offset = 0.0

    def _now(self) -> float:
        return time.time() + self._offset

    def set_clock(self, offset: timedelta) -> None:
        """Follow the server's clock. A key that has run out has done so for good, also if the time now goes back."""
        now = self._now()
        for name, entry in self._entries.items():
            if entry.deadline and entry.deadline <= now:
                self._entries[name] = replace(entry, deadline=_LONG_AGO)
        self._offset = offset.total_seconds()

    def read(self) -> dict[Name, Entry]:
        """Return every key's entry. The result is the same object for as long as nothing is written."""
        writes = re.findall(rb"rdb_changes_since_last_save:(\d+)", self._admin.run("INFO", "persistence"))
        if writes != self._writes:
            live = {}
            for db, key, kind, deadline, value in self._admin.run("EVAL", _READ, 0):
                entry = Entry(kind.decode(), _steady(kind, value), None)
                if deadline >= 0:
                    live[db, key] = self._expiring(entry, deadline / 1000, self._entries.get((db, key)))
                elif deadline != -2:
                    live[db, key] = entry
            now = self._now() + 0.002  # the server counts in whole milliseconds
            lapsed = {name: entry for name, entry in self._entries.items() if entry.deadline and entry.deadline <= now}
            self._entries = dict(sorted({**lapsed, **live}.items()))
            self._writes = writes
        return self._entries

    def _expiring(self, entry: Entry, deadline: float, earlier: Entry | None) -> Entry:
        left = deadline - self._now()
        if earlier and earlier.deadline:
            is_renewed = abs(left - earlier.lifetime) <= 1 + _RENEWAL_SLACK * earlier.lifetime
            if is_renewed or deadline == earlier.deadline:
                return replace(entry, deadline=deadline, lifetime=earlier.lifetime, set_to=earlier.set_to)
        return replace(entry, deadline=deadline, lifetime=left, set_to=deadline)

    def forget(self, names: set[Name]) -> None:
        self._entries = {name: entry for name, entry in self._entries.items() if name not in names}
        self._writes = None

    def freeze(self, folder: Path) -> None:
        dumped = self._admin.run("EVAL", _READ, 0, "dump")
        keys = sorted([db, key.hex(), left, value.hex()] for db, key, _, left, value in dumped if value)
        (folder / _FILE).write_text(json.dumps({"keys": keys, "functions": self._admin.run("FUNCTION", "DUMP").hex()}))

    def restore(self, folder: Path) -> None:
        """Load a baseline. Keys get their time to live last, so that each has been seen before it can run out."""
        frozen = json.loads((folder / _FILE).read_text())
        keys = [(db, bytes.fromhex(key), left, bytes.fromhex(value)) for db, key, left, value in frozen["keys"]]
        self._admin.run("FUNCTION", "RESTORE", bytes.fromhex(frozen["functions"]))
        restores: list[Command] = []
        for db, key, _, value in keys:
            restores += [["SELECT", db], ["RESTORE", key, 0, value]]
        self._admin.run_all(restores)
        entries = self.read()
        began = self._now()
        expiring = [(db, key, int(began * 1000) + max(left, 1)) for db, key, left, _ in keys if left >= 0]
        expiries: list[Command] = []
        for db, key, deadline in expiring:
            expiries += [["SELECT", db], ["PEXPIREAT", key, deadline]]
        self._admin.run_all(expiries)
        for db, key, deadline in expiring:
            entries[db, key] = replace(entries[db, key], deadline=deadline / 1000, lifetime=deadline / 1000 - began)
