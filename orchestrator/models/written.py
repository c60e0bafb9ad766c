"""Whether a value stands in the repo's own files. If so, no clock or generator made it, however it looks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.formats.text import read_text
from orchestrator.sandbox.snapshot import Snapshot


class Written:
    def __init__(self, snapshot: Snapshot, hidden: Iterable[Path]) -> None:
        """`hidden` are the files that the snapshot leaves out, such as the scenario."""
        self._snapshot, self._hidden = snapshot, list(hidden)
        self._known: dict[str, bool] = {}

    def _contents(self) -> Iterator[bytes]:
        for path in self._hidden:
            with suppress(InputError):
                yield read_text(path).encode()
        yield from self._snapshot.chunks()

    def __call__(self, text: str) -> bool:
        if text not in self._known:
            plain = text.encode()
            whole = re.compile(rb"(?<![0-9A-Za-z])" + re.escape(plain) + rb"(?![0-9A-Za-z])")
            self._known[text] = any(plain in data and whole.search(data) for data in self._contents())
        return self._known[text]
