"""Whether a value stands in the repo's own files. If so, no clock or generator made it, however it looks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.formats.text import read_text
from orchestrator.sandbox.repo_archive import RepoArchive


class Written:
    def __init__(self, repo_archive: RepoArchive, hidden: Iterable[Path]) -> None:
        """`hidden` are the files that the archive leaves out, such as the scenario."""
        self._repo_archive, self._hidden = repo_archive, list(hidden)
        self._known: dict[str, bool] = {}

    def _contents(self) -> Iterator[bytes]:
        for path in self._hidden:
            with suppress(InputError):
                yield read_text(path).encode()
        yield from self._repo_archive.chunks()

    def __call__(self, text: str) -> bool:
        if text not in self._known:
            plain = text.encode()
            whole = re.compile(rb"(?<![0-9A-Za-z])" + re.escape(plain) + rb"(?![0-9A-Za-z])")
            self._known[text] = any(plain in data and whole.search(data) for data in self._contents())
        return self._known[text]
