"""Looks for a value in the repo's own files. One that is found there was made by no clock and no generator."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.formats.text import skim_text
from orchestrator.sandbox.repo_archive import RepoArchive


class RepoText:
    def __init__(self, repo_archive: RepoArchive, hidden: Iterable[Path]) -> None:
        """`hidden` are the files that the archive leaves out, such as the scenario."""
        self._repo_archive = repo_archive
        self._hidden = list(hidden)
        self._searched: dict[str, bool] = {}

    def __call__(self, text: str) -> bool:
        """Return True if a file has this text, other than as part of a longer word or number."""
        if text not in self._searched:
            self._searched[text] = self._search(text.encode())
        return self._searched[text]

    def _search(self, wanted: bytes) -> bool:
        whole_word = re.compile(rb"(?<![0-9A-Za-z])" + re.escape(wanted) + rb"(?![0-9A-Za-z])")
        # The plain search comes first because it is much faster.
        return any(wanted in content and whole_word.search(content) for content in self._contents())

    def _contents(self) -> Iterator[bytes]:
        for path in self._hidden:
            text = ""
            with suppress(InputError), self._repo_archive.inputs.in_use():
                text = skim_text(path)
            yield text.encode()
        yield from self._repo_archive.chunks()
