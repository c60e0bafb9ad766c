"""Inside the sandbox: finds the rowids that lie on pages that changed, by reading SQLite's file format.

Changes are asked for around every call, and comparing whole tables would cost as much as they are large. Triggers are
no way out, as they would alter the agent's schema. So the pages that differ from the baseline are traced to ranges of
rowids, and SQL compares only the rows in those ranges.

A subtree of the baseline with no changed page in it holds the same rows wherever the same table still points to it.
So both trees are walked only down to such subtrees, and splits, merges and reused pages need no case of their own.

This only narrows the search, and reads no row's values. Anything unexpected raises `Unsure`, and the table is then
compared whole.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Callable

Read = Callable[[int], bytes]
Places = list[tuple[Any, ...]]
"""In order: pairs of a first and a last rowid, or the keys of a table that has no rowids."""

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_LOCK_BYTE = 1 << 30


class Unsure(Exception):
    """The pages do not settle it, so the tables have to be compared."""


def number_at(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "big")


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the value of the variable-length integer at a position, and the position after it."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 127
        if data[end] < 128:
            return value, end + 1
    value = value << 8 | data[at + 8]
    return value - (value >> 63 << 64), at + 9


def page_size(header: bytes) -> int:
    size = int.from_bytes(header[16:18], "big")
    return 65536 if size == 1 else size


class Page:
    def __init__(self, read: Read, number: int) -> None:
        self.data = read(number)
        self._start = 100 if number == 1 else 0
        self.kind, count = struct.unpack_from("!B2xH", self.data, self._start)
        if self.kind not in (_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
            raise Unsure
        self.is_leaf = self.kind >= _INDEX_LEAF
        self.has_rowids = self.kind in (_TABLE_INTERIOR, _TABLE_LEAF)
        self.cells = struct.unpack_from(f"!{count}H", self.data, self._start + (8 if self.is_leaf else 12))

    def children(self) -> list[int]:
        return [] if self.is_leaf else [number_at(self.data, at) for at in (*self.cells, self._start + 8)]

    def rowid(self, cell: int) -> int:
        return varint(self.data, varint(self.data, self.cells[cell])[1])[0]

    def payloads(self, usable: int) -> Iterator[tuple[int, int, int]]:
        """Yield each record's start, how much of it is on this page, and its size. A link to the rest follows it."""
        most = usable - 35 if self.has_rowids else (usable - 12) * 64 // 255 - 23
        least = (usable - 12) * 32 // 255 - 23
        if self.kind == _TABLE_INTERIOR:
            return
        for cell in self.cells:
            size, at = varint(self.data, cell if self.is_leaf else cell + 4)
            local = size if size <= most else least + (size - least) % (usable - 4)
            if local > most:
                local = least
            if self.has_rowids:
                _, at = varint(self.data, at)
            yield at, local, size


class BaselineTrees:
    """The baseline's trees: what points to each page. Leaves are read only once an overflow page has changed."""

    def __init__(self, read: Read, count: int, roots: Iterable[int]) -> None:
        self.read = read
        self._count = count
        header = read(1)
        self.usable = len(header) - header[20]
        self._parents: dict[int, int] = {}
        self.roots: dict[int, int] = {}
        for root in roots:
            self._add_tree(root)
        self._rowless = {_LOCK_BYTE // len(header) + 1, *self._free(number_at(header, 32))}
        if number_at(header, 52) and count * len(header) < _LOCK_BYTE:  # auto_vacuum's pointer maps
            self._rowless.update(range(2, count + 1, self.usable // 5 + 1))
        self._knows_overflows = False

    def _set_parent(self, page: int, parent: int) -> None:
        if page in self._parents or not 0 < page <= self._count:
            raise Unsure
        self._parents[page] = parent

    def _add_tree(self, root: int) -> None:
        self._set_parent(root, 0)
        self.roots[root] = root
        level = [root]
        while not Page(self.read, level[-1]).is_leaf:  # all leaves are at one depth
            below = [(child, page) for page in level for child in Page(self.read, page).children()]
            for child, page in below:
                self._set_parent(child, page)
                self.roots[child] = root
            level = [child for child, _ in below]

    def _free(self, trunk: int) -> Iterator[int]:
        while trunk:
            self._set_parent(trunk, 0)
            data = self.read(trunk)
            yield from struct.unpack_from(f"!{number_at(data, 4)}I", data, 8)
            trunk = number_at(data, 0)

    def _learn_overflows(self) -> None:
        for number in self.roots:
            page = Page(self.read, number)
            for at, local, size in page.payloads(self.usable):
                link = number_at(page.data, at + local) if local < size else 0
                while link:
                    self._set_parent(link, number)
                    link = number_at(self.read(link), 0)
        self._knows_overflows = True

    def above(self, changed: Iterable[int]) -> set[int]:
        """Return the changed pages, and all the pages that lead to them."""
        pages = [page for page in changed if page <= self._count and page not in self._rowless]
        if not self._knows_overflows and any(page not in self._parents for page in pages):
            self._learn_overflows()
        found: set[int] = set()
        for start in pages:
            page = start
            while page and page not in found:
                found.add(page)
                page = self._parents.get(page, 0)
        return found


def _walk(read: Read, root: int, is_shared: Callable[[int], bool]) -> tuple[Places, set[int]]:
    """Return the ranges of rowids outside the shared subtrees, and the first page of each such subtree."""
    spans: Places = []
    shared = set()
    seen = set()
    waiting = [root]
    adjacent = False
    while waiting:
        number = waiting.pop()
        if number in seen:
            raise Unsure
        seen.add(number)
        if is_shared(number):
            shared.add(number)
            adjacent = False
            continue
        page = Page(read, number)
        if page.kind == _TABLE_INTERIOR:
            waiting += reversed(page.children())
        elif page.kind != _TABLE_LEAF:
            raise Unsure
        elif page.cells:
            first, last = page.rowid(0), page.rowid(-1)
            if first > last or (spans and first <= spans[-1][1]):
                raise Unsure
            spans.append((spans.pop()[0] if adjacent else first, last))
            adjacent = True
    return spans, shared


def spans(
    trees: BaselineTrees, touched: Collection[int], old_root: int, live: Read, root: int
) -> tuple[Places, Places]:
    """Return where a table's rows may differ, in the baseline and now. `touched` is from `BaselineTrees.above`."""
    after, shared = _walk(live, root, lambda page: page not in touched and trees.roots.get(page) == old_root)
    return _walk(trees.read, old_root, shared.__contains__)[0], after
