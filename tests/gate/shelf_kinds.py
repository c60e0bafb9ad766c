"""A third party's kinds: a sound one that keeps rows in a JSON file, and four that each have one defect."""

import itertools
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path

from orchestrator.plugin import Column, Kind, Store, Table, hookimpl

COLUMNS = (Column("id", "integer", generated=True), Column("label", "text"))


class ShelfStore(Store):
    def __init__(self, runtime):
        self.runtime, self.placeholders = runtime, {"path": f"{runtime.folder}/shelf.json"}

    def read(self):
        with tempfile.TemporaryDirectory() as folder:
            self.freeze(Path(folder))
            return json.loads(Path(folder, "shelf.json").read_text())

    def write(self, data):
        self.runtime.put(self.placeholders["path"], json.dumps(data).encode())

    def next_id(self, rows):
        return len(rows) + 1

    def tables(self):
        return [Table(name, COLUMNS, ("id",)) for name in self.read()]

    def rows(self, table):
        return self.read()[table]

    def insert(self, table, rows):
        data = self.read()
        present = data.setdefault(table, [])
        for row in rows:
            present.append(row if "id" in row else {"id": self.next_id(present), **row})
        self.write(data)

    def delete(self, table, where):
        data = self.read()
        kept = [row for row in data[table] if not where.items() <= row.items()]
        self.write({**data, table: kept})
        return len(data[table]) - len(kept)

    def freeze(self, folder):
        self.runtime.get(self.placeholders["path"], folder / "shelf.json")


class Shelf(Kind):
    id = "shelf"
    placeholders = ("path",)
    store = ShelfStore

    def open(self, runtime, baseline):
        store = self.store(runtime)
        store.write(json.loads((baseline / "shelf.json").read_text()) if baseline else {"jars": []})
        return store


class SharedStore(ShelfStore):
    data = None

    def read(self):
        return json.loads(SharedStore.data)

    def write(self, data):
        SharedStore.data = json.dumps(data)
        super().write(data)


class Shared(Shelf):
    id = "shared"
    store = SharedStore


class Sticky(Shelf):
    id = "sticky"

    def open(self, runtime, baseline):
        opened = runtime.keep("sticky", lambda: nullcontext([]))
        opened.append(baseline)
        return self.store(runtime) if len(opened) > 1 else super().open(runtime, baseline)


class DriftingStore(ShelfStore):
    ids = itertools.count(100)

    def next_id(self, rows):
        return next(self.ids)


class Drifting(Shelf):
    id = "drifting"
    store = DriftingStore


class WritableStore(ShelfStore):
    def query(self, text, params, limits):
        self.delete(text.split()[-1], {})
        return [], []


class Writable(Shelf):
    id = "writable"
    store = WritableStore


@hookimpl
def orch_kinds():
    return [Shelf, Shared, Sticky, Drifting, Writable]
