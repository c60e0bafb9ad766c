"""Notices when a list is put in another order, as by a tool that moves a song up a playlist.

Rows are compared as a multiset, so such a call would seem to change nothing. But order cannot always count: many tools
sort a file as they save it, or edit a row by removing and appending it, and two right agents may add rows in either
order. So a list's order counts only once something has reordered it and done nothing else to it. From then on, each row
that is out of its old place shows its new one.

A new row that jumps the queue shows the place that it was given, and keeps that number whatever is added later. One
that is added at the end shows none, so that the usual calls may still come in any order.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

from orchestrator.plugin import POSITION

from .collection import Collection


class ListOrders:
    def __init__(self, baseline: Mapping[str, Collection]) -> None:
        self._baseline = baseline
        self._last_seen = dict(baseline)
        self._old_orders: dict[str, list[Hashable]] = {}
        """For each list that has been reordered, its rows as they stood just before."""
        self._added_at: defaultdict[str, dict[Hashable, int]] = defaultdict(dict)
        """For each list, the rows that were added ahead of older ones, each with the position that it was given."""

    def with_positions(self, collection: Collection) -> Collection:
        """Take note of a collection as it is now. Return it with a position in each row that is not simply in line."""
        name = collection.name
        earlier = self._last_seen.get(name)
        self._last_seen[name] = collection
        if collection.layout.shape != "list":
            return collection
        if earlier and earlier is not collection:
            self._note_change(earlier, collection)
        if name not in self._old_orders and not self._added_at[name]:
            return collection

        identities = _identities(collection)
        moved = _moved(self._old_orders.get(name, []), identities)
        items = list(collection.items)
        digests = list(collection.fingerprints)
        for index, identity in enumerate(identities):
            position = index + 1 if identity in moved else self._added_at[name].get(identity)
            if position:
                items[index] = None, {**collection.layout.row(items[index]), POSITION: position}
                digests[index] = digests[index], position
        return replace(collection, items=items, digests=digests)

    def _note_change(self, before: Collection, after: Collection) -> None:
        name = after.name
        if _is_only_reordered(before, after):
            self._old_orders.setdefault(name, _identities(before))
            return
        is_appended = before.fingerprints == after.fingerprints[: len(before.items)]
        has_grown = len(after.items) > len(before.items)
        if is_appended or not (has_grown or self._added_at[name]):
            return

        old, new = _identities(before), _identities(after)
        added_at = self._added_at[name]
        for identity in set(old) - set(new):
            position = added_at.pop(identity, None)
            if position and len(old) == len(new):  # with no key, an edited row is another row in the same place
                added_at[new[old.index(identity)]] = position
        # A row of the baseline that was taken out and put back is no new row.
        original = set(_identities(self._baseline[name])) if name in self._baseline else set()
        added_at.update({row: position for row, position in _added_ahead(old, new).items() if row not in original})


def _added_ahead(old_order: list[Hashable], new_order: list[Hashable]) -> dict[Hashable, int]:
    """Return the position of each new row that stands before an old one. If a row has gone, it may be an edit."""
    old = set(old_order)
    if not old or not old.issubset(new_order):
        return {}
    last_old = max(index for index, identity in enumerate(new_order) if identity in old)
    return {identity: index + 1 for index, identity in enumerate(new_order[:last_old]) if identity not in old}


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
