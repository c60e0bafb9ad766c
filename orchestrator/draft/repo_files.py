"""The part of the repo that a model may see: the agent's copy, less what looks like a secret."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from orchestrator.errors import InputError
from orchestrator.formats.text import WrongEncoding, read_text, skim_text
from orchestrator.sandbox.repo_archive import RepoArchive
from orchestrator.wording import suggest

from .actions import Action, Arguments, Rejected
from .listing import first_of
from .secrets import scrubbed

_SECRET_FILES = GitIgnoreSpec.from_lines(
    [
        *(".env*", "*.env", "*.env.*", ".dev.vars", "*.tfvars", "*.tfstate*"),
        *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "id_rsa*", "id_ed25519*", "id_ecdsa*"),
        *("token.json", "service?account*.json", ".secrets*", "secrets/"),
        *("*secret*.json", "*secret*.toml", "*secret*.y*ml", "*secret*.ini", "*secret*.txt"),
        *("*credential*.json", "*credential*.toml", "*credential*.y*ml", "*credential*.ini", "*credential*.txt"),
    ]
)
_MAX_BYTES = 2 << 20
_MAX_NAMES = 300
_MAX_HITS = 60
_MAX_LINES = 300
_MAX_WIDTH = 400
_SHORTEST_QUOTE = 8


class ListFiles(Arguments):
    """List the repo's files."""

    pattern: str = "*"
    """A folder, or a glob such as *.py."""


class Search(Arguments):
    """Find the lines that hold a text, in any letter case. It is no regular expression."""

    text: str
    pattern: str = "*"
    """A folder or a glob to search in."""


class ReadFile(Arguments):
    """Read a file of the repo."""

    path: str
    line: int = 1
    """The first line to show."""


class RepoFiles:
    """The files that a model may see, and its actions on them."""

    def __init__(self, repo: Path, hidden: Sequence[Path], exclude: Sequence[str]) -> None:
        self._repo = repo
        only_leaving_out = [pattern for pattern in exclude if not pattern.startswith("!")]
        with closing(RepoArchive(repo, hidden, only_leaving_out)) as archive:
            names = [name for name in archive.names if name.isprintable() and self._is_regular_file(name)]
        self._names = dict.fromkeys(name for name in names if not _SECRET_FILES.match_file(name.lower()))

    def actions(self) -> list[Action[Any]]:
        return [
            Action("list_files", ListFiles, self.list_files),
            Action("search", Search, self.search),
            Action("read_file", ReadFile, self.read_file),
        ]

    def list_files(self, asked: ListFiles) -> str:
        # If there are too many, the shallowest are the ones that are shown.
        names = sorted(self._matching(asked.pattern), key=lambda name: (name.count("/"), name))
        names[:_MAX_NAMES] = sorted(names[:_MAX_NAMES])
        return "\n".join(first_of(names, _MAX_NAMES)) or "No file matches."

    def search(self, asked: Search) -> str:
        hits = list(islice(self.hits(asked.text, asked.pattern), _MAX_HITS + 1))
        if len(hits) > _MAX_HITS:
            hits[-1] = "… and more"
        return "\n".join(hits) or "No line holds it."

    def read_file(self, asked: ReadFile) -> str:
        name = self.require_visible(asked.path)
        if not self._is_regular_file(name):
            raise Rejected(f"{name} is gone")
        lines = scrubbed(_read(self._repo / name)).split("\n")
        start = max(asked.line, 1) - 1
        end = start + _MAX_LINES
        shown = [f"{number} {line[:_MAX_WIDTH]}" for number, line in enumerate(lines[start:end], start + 1)]
        if end < len(lines):
            shown.append(f"… it goes on to line {len(lines):,}")
        return "\n".join(shown) or f"It has {len(lines):,} lines."

    def require_visible(self, path: str) -> str:
        """Return a path in its normal form. Raises `Rejected` unless the model may read that file."""
        name = os.path.normpath(path)
        if name not in self._names:
            raise Rejected(f"{path} is not one of the files that you may read. {suggest(name, self._names)}")
        return name

    def has_file(self, path: str) -> bool:
        """Return whether the path leads to a file from any folder, as the draft may be changing `runtime.root` too."""
        ending = "/" + path.removeprefix("./")
        return any(f"/{name}".endswith(ending) for name in self._names)

    def has_module(self, module: str) -> bool:
        stem = module.replace(".", "/")
        return any(self.has_file(stem + ending) for ending in (".py", "/__init__.py", "/__main__.py"))

    def hits(self, text: str, pattern: str = "*") -> Iterator[str]:
        """Yield each line that holds the text in any letter case, after its file and number."""
        wanted = text.casefold()
        for name in self._matching(pattern):
            content = self._text(name)
            if wanted not in content.casefold():
                continue
            # Secrets are hidden before the lines are searched, or their letters could be guessed one at a time.
            for number, line in enumerate(scrubbed(content).split("\n"), 1):
                if wanted in line.casefold():
                    yield f"{name}:{number}: {line.strip()[:_MAX_WIDTH]}"

    def locate(self, path: str, quote: str) -> str:
        """Return where a quotation starts, as file:line. Spaces and line breaks may differ."""
        name = self.require_visible(path)
        lines = [_single_spaced(line) for line in scrubbed(self._text(name)).split("\n")]
        wanted = _single_spaced(quote)
        start = " ".join(line for line in lines if line).find(wanted)
        if len(wanted) < _SHORTEST_QUOTE or start < 0:
            raise Rejected(f"{name} does not say {quote!r}. Quote at least a few words, exactly.")
        line_end = 0
        for number, line in enumerate(lines, 1):
            if line:
                line_end += len(line) + 1
            if start < line_end:
                return f"{name}:{number}"
        return name

    def _is_regular_file(self, name: str) -> bool:
        """Links do not count: one could lead to a file that is hidden under its own name."""
        path = self._repo / name
        return path.is_file() and os.path.realpath(path) == str(path)

    def _text(self, name: str) -> str:
        """Return a file's text, which is empty if the file cannot be read as text."""
        if not self._is_regular_file(name):
            return ""
        try:
            return _read(self._repo / name)
        except InputError:
            return ""

    def _matching(self, pattern: str) -> list[str]:
        pattern = os.path.normpath(pattern).replace("**/", "*")
        if pattern in (".", "/"):
            return list(self._names)
        return [name for name in self._names if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")]


def _read(path: Path) -> str:
    """Return a text file's text. One in a code page is still worth reading, with U+FFFD for its accents."""
    try:
        return read_text(path, _MAX_BYTES)
    except WrongEncoding:
        return skim_text(path, _MAX_BYTES)


def _single_spaced(text: str) -> str:
    return " ".join(text.split())
