"""The core's copy of what is in the agent's memory."""

import json
from collections import ChainMap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orch_kinds.nested import Collection, Item, Layout, Shape
from orchestrator.plugin import jsonable

_FILE = "state.json"
Body = tuple[str | None, Item]
"""An item's pickle in base64, if it has one, and the item as JSON."""


@dataclass
class State:
    collections: dict[str, Collection] = field(default_factory=dict)
    bodies: ChainMap[Any, Body] = field(default_factory=ChainMap)
    """Each item's body, by its digest."""
    layouts: dict[str, Layout] | None = None
    """The layouts that are settled. None while the baseline is being built."""

    def fork(self) -> "State":
        # The key of a list can only be told once it has rows.
        settled = {}
        for name, collection in self.collections.items():
            if collection.items or collection.layout.key:
                settled[name] = collection.layout
        return State(self.collections, self.bodies.new_child(), settled)

    def order(self) -> dict[str, Any]:
        return {name: [collection.layout.shape, collection.digests] for name, collection in self.collections.items()}

    def take(self, order: dict[str, Any], bodies: dict[str, Any]) -> None:
        """`order` has each collection's shape and digests, or None if they are as they were."""
        for digest, (pickled, item) in bodies.items():
            self.bodies[digest] = pickled, tuple(jsonable(item))
        self.collections = {
            name: self.collections[name] if found is None else self._collection(name, *found)
            for name, found in order.items()
        }

    def _collection(self, name: str, shape: Shape, digests: list[str]) -> Collection:
        items = [self.bodies[digest][1] for digest in digests]
        layout = (self.layouts or {}).get(name)
        if layout is None or layout.shape != shape:
            layout = Layout.of(name, shape, items)
            if self.layouts is not None and items:
                self.layouts[name] = layout
        return Collection(name, layout, items, digests)

    def write(self, folder: Path) -> None:
        used = {}
        for collection in self.collections.values():
            for digest in collection.digests or ():
                used[digest] = self.bodies[digest]
        (folder / _FILE).write_text(json.dumps({"order": self.order(), "bodies": used}))

    @classmethod
    def read(cls, folder: Path) -> "State":
        state = cls()
        state.take(**json.loads((folder / _FILE).read_bytes()))
        return state
