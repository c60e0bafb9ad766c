"""Notices when a list is put in another order, as by a tool that moves a song up a playlist.

Rows are compared as a multiset, so such a call would seem to change nothing. But order cannot always count: many tools
sort a file as they save it, or edit a row by removing and appending it, and two right agents may add rows in either
order. So a list's order counts only once something has reordered it and done nothing else to it. From then on, each row
that is out of its old place shows its new one.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace

from .collection import Collection

POSITION = "_position"


class ListOrders:
    def __init__(self, baseline: Mapping[str, Collection]) -> None:
        self._last_seen = dict(baseline)
        self._old_orders: dict[str, list[Hashable]] = {}
        """For each list that has been reordered, its rows as they stood just before."""

    def with_positions(self, collection: Collection) -> Collection:
        """Take note of a collection as it is now. Return it with a position in each row that has been moved."""
        earlier = self._last_seen.get(collection.name)
        self._last_seen[collection.name] = collection
        if collection.layout.shape != "list":
            return collection
        if earlier and earlier is not collection and _is_only_reordered(earlier, collection):
            self._old_orders.setdefault(collection.name, _identities(earlier))
        if collection.name not in self._old_orders:
            return collection

        identities = _identities(collection)
        moved = _moved(self._old_orders[collection.name], identities)
        items = list(collection.items)
        digests = list(collection.fingerprints)
        for index, identity in enumerate(identities):
            if identity in moved:
                items[index] = None, {**collection.layout.row(items[index]), POSITION: index + 1}
                digests[index] = digests[index], index
        return replace(collection, items=items, digests=digests)


def _is_only_reordered(before: Collection, after: Collection) -> bool:
    return before.fingerprints != after.fingerprints and Counter(before.fingerprints) == Counter(after.fingerprints)


def _identities(collection: Collection) -> list[Hashable]:
    """A row is known by its key, or else by its content. Equal ones are told apart by counting them."""
    key = collection.layout.key
    seen: Counter[str] = Counter()
    identities: list[Hashable] = []
    for item in collection.items:
        row = collection.layout.row(item)
        name = repr(row.get(key) if key else row)
        seen[name] += 1
        identities.append((name, seen[name]))
    return identities


def _moved(old_order: list[Hashable], new_order: list[Hashable]) -> set[Hashable]:
    """Return the rows that have another place among those that are in both orders."""
    in_both = set(old_order) & set(new_order)
    old = [identity for identity in old_order if identity in in_both]
    new = [identity for identity in new_order if identity in in_both]
    return {now for then, now in zip(old, new, strict=True) if then != now}
