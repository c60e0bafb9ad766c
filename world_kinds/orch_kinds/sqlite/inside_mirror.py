"""Inside the sandbox: the pages in which the live file differs from the baseline, and putting them back.

Bytes are compared, so it does not matter who wrote them, or how.
"""

from __future__ import annotations

import hashlib
import mmap
import os
from typing import NamedTuple

from .inside_btree import BaselineTrees, page_size
from .inside_stamp import Stamp, signature

_STRIDE = 1 << 17  # stays in the processor's cache


class Difference(NamedTuple):
    pages: list[int]
    """Numbered from 1, with those that only one of the files has."""
    digest: bytes


class Mirror:
    """A baseline as it was when it was trusted, and what was last seen of its live copy."""

    def __init__(self, baseline: str) -> None:
        os.utime(baseline, (0, 0))
        with open(baseline, "rb") as file:
            status = os.fstat(file.fileno())
            self._bytes = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size else b"")
        self._path = baseline
        self._signature = signature(status)
        self._stamp = Stamp()
        self._seen: Difference | None = None
        self._as_reset: tuple[int, ...] = ()
        self.page_size = max(page_size(bytes(self._bytes[:100])), 512)
        self.count = -(-len(self._bytes) // self.page_size)
        self.trees: BaselineTrees | None = None

    def is_intact(self) -> bool:
        return os.path.exists(self._path) and signature(os.stat(self._path)) == self._signature

    def page(self, number: int) -> bytes:
        return bytes(self._bytes[(number - 1) * self.page_size : number * self.page_size])

    def difference(self, fd: int) -> Difference:
        if self._seen is None or not self._stamp.holds(fd):
            self._seen = None
            self._stamp.take(fd)
            self._seen = self._compare(fd)
        return self._seen

    def _compare(self, fd: int) -> Difference:
        size, length = self.page_size, os.fstat(fd).st_size
        pages, digest = [], hashlib.sha1(b"%d" % length)
        # Read, not mapped: the agent may truncate it meanwhile. Only a bytearray compares with a view by memcmp.
        chunk = bytearray(_STRIDE)
        for start in range(0, max(length, len(self._bytes)), _STRIDE):
            os.lseek(fd, start, os.SEEK_SET)
            got = os.readv(fd, [chunk])
            ours = chunk if got == _STRIDE else chunk[:got]
            theirs = self._bytes[start : start + _STRIDE]
            if ours == theirs:
                continue
            for at in range(0, max(got, len(theirs)), size):
                page = ours[at : at + size]
                if page != theirs[at : at + size]:
                    pages.append((start + at) // size + 1)
                    digest.update(b"%d:%b" % (pages[-1], bytes(page)))
        return Difference(pages, digest.digest())

    def put_back(self, path: str) -> None:
        """Write the baseline's pages over those that differ. No other process may be at work on the file."""
        with open(path, "rb", buffering=0) as reading:
            pages = self.difference(reading.fileno()).pages
            if pages:
                with open(path, "r+b") as writing:
                    for number in pages:
                        if number <= self.count:
                            writing.seek((number - 1) * self.page_size)
                            writing.write(self.page(number))
                    if os.fstat(reading.fileno()).st_size > len(self._bytes):
                        writing.truncate(len(self._bytes))
            if signature(os.fstat(reading.fileno())) != self._as_reset:
                os.utime(path)  # even its times say nothing of the last trial
                self._as_reset = signature(os.fstat(reading.fileno()))
            self._seen = Difference([], hashlib.sha1(b"%d" % len(self._bytes)).digest())
            self._stamp.take(reading.fileno())

    def close(self) -> None:
        self._stamp.close()
