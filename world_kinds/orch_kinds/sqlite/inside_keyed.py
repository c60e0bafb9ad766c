"""Inside the sandbox: the keys of the records that differ in a WITHOUT ROWID table, whose tree is that of an index."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator
from typing import Any, Callable

from .inside_btree import BaselineTrees, Page, Places, Read, Unsure, number_at, varint

_MOST_RECORDS = 20_000  # past this, SQL compares the tables sooner than Python reads them
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_REAL, _ZERO, _ONE, _FIRST_STRING = 7, 8, 9, 12


def _records(read: Read, usable: int, page: Page) -> Iterator[bytes]:
    for at, local, size in page.payloads(usable):
        parts, left = [page.data[at : at + local]], size - local
        link = number_at(page.data, at + local)
        while left > 0:
            data = read(link)
            parts.append(data[4 : 4 + min(left, usable - 4)])
            link, left = number_at(data, 0), left - (usable - 4)
        yield b"".join(parts)


def _key(record: bytes, width: int) -> tuple[Any, ...]:
    values: list[Any] = []
    at, header = varint(record, 0)
    for _ in range(width):
        kind, header = varint(record, header)
        if kind in (_ZERO, _ONE):
            size = 0
            values.append(kind - _ZERO)
        elif kind == _REAL:
            size = 8
            values += struct.unpack_from("!d", record, at)
        elif kind in _INTEGER_SIZES:
            size = _INTEGER_SIZES[kind]
            values.append(int.from_bytes(record[at : at + size], "big", signed=True))
        elif kind >= _FIRST_STRING:
            size, is_text = divmod(kind - _FIRST_STRING, 2)
            values.append(record[at : at + size].decode() if is_text else record[at : at + size])
        else:
            raise Unsure
        at += size
    return tuple(values)


def _walk(read: Read, usable: int, root: int, is_shared: Callable[[int], bool]) -> tuple[list[bytes], set[int]]:
    """Return the records outside the shared subtrees, in order, and those subtrees. Interior pages have records too."""
    records: list[bytes] = []
    shared, seen = set(), set()
    waiting: list[int | bytes] = [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, bytes):
            records.append(item)
        elif item in seen or len(records) > _MOST_RECORDS:
            raise Unsure
        elif is_shared(item):
            shared.add(item)
        else:
            seen.add(item)
            page = Page(read, item)
            if page.has_rowids:
                raise Unsure
            if page.is_leaf:
                records += _records(read, usable, page)
            else:
                *children, last = page.children()
                in_order: list[int | bytes] = []
                for child, record in zip(children, _records(read, usable, page)):
                    in_order += (child, record)
                waiting += reversed([*in_order, last])
    return records, shared


def keys(
    trees: BaselineTrees, touched: Collection[int], old_root: int, live: Read, root: int, width: int
) -> tuple[Places, Places]:
    """Return where a table's rows may differ, as `spans` does. Each place is the `width` values of a key."""
    after, shared = _walk(
        live, trees.usable, root, lambda page: page not in touched and trees.roots.get(page) == old_root
    )
    before = _walk(trees.read, trees.usable, old_root, shared.__contains__)[0]
    same = set(before) & set(after)
    if (before or after) and number_at(live(1), 56) != 1:  # its text is not UTF-8
        raise Unsure
    old_keys = [_key(record, width) for record in before if record not in same]
    new_keys = [_key(record, width) for record in after if record not in same]
    return old_keys, new_keys
