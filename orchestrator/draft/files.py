"""The part of the repo that a model may see: the agent's copy, less what git ignores and what looks like a secret."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from pathspec import GitIgnoreSpec

from orchestrator.errors import InputError
from orchestrator.formats.text import read_text
from orchestrator.sandbox.repo_archive import RepoArchive
from orchestrator.wording import suggest

from .actions import Action, Arguments, Rejected
from .listing import first_of
from .secrets import scrubbed

_SECRET = GitIgnoreSpec.from_lines(
    [
        *(".env*", "*.env", "*.env.*", ".dev.vars", "*.tfvars", "*.tfstate*"),
        *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "id_rsa*", "id_ed25519*", "id_ecdsa*"),
        *("token.json", "service?account*.json", ".secrets*", "secrets/"),
        *(f"*{word}*.{end}" for word in ("secret", "credential") for end in ("json", "toml", "y*ml", "ini", "txt")),
    ]
)
_LARGEST = 2 << 20
_MOST_NAMES, _MOST_HITS, _MOST_LINES, _WIDEST = 300, 60, 300, 400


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


def _plain(text: str) -> str:
    return " ".join(text.split())


class Files:
    def __init__(self, repo: Path, hidden: Sequence[Path], exclude: Sequence[str]) -> None:
        self._repo = repo
        with closing(RepoArchive(repo, hidden, exclude)) as repo_archive:
            names = [name for name in repo_archive.names if name.isprintable() and self._is_plain(name)]
        ignores = {
            name.removesuffix(".gitignore"): GitIgnoreSpec.from_lines(self._lines(name))
            for name in names
            if PurePosixPath(name).name == ".gitignore"
        }
        self.names = dict.fromkeys(
            name
            for name in names
            if not _SECRET.match_file(name.lower())
            and not any(name.startswith(top) and spec.match_file(name[len(top) :]) for top, spec in ignores.items())
        )

    def _is_plain(self, name: str) -> bool:
        """A link could lead to a file that is hidden under its own name."""
        return (self._repo / name).is_file() and os.path.realpath(self._repo / name) == str(self._repo / name)

    def _lines(self, name: str) -> list[str]:
        with suppress(InputError):
            return read_text(self._repo / name, _LARGEST).split("\n") if self._is_plain(name) else []
        return []

    def known(self, path: str) -> str:
        if (name := os.path.normpath(path)) not in self.names:
            raise Rejected(f"{path} is not one of the files that you may read. {suggest(name, self.names)}")
        return name

    def has_file(self, path: str) -> bool:
        """From any folder, as `runtime.root` may be changing too."""
        return any(f"/{name}".endswith(f"/{path.removeprefix('./')}") for name in self.names)

    def has_module(self, module: str) -> bool:
        return any(self.has_file(module.replace(".", "/") + end) for end in (".py", "/__init__.py", "/__main__.py"))

    def _matching(self, pattern: str) -> list[str]:
        pattern = os.path.normpath(pattern).replace("**/", "*")
        return [
            one
            for one in self.names
            if pattern in (".", "/") or fnmatchcase(one, pattern) or fnmatchcase(one, f"{pattern}/*")
        ]

    def listed(self, asked: ListFiles) -> str:
        names = sorted(self._matching(asked.pattern), key=lambda name: (name.count("/"), name))
        names[:_MOST_NAMES] = sorted(names[:_MOST_NAMES])  # the shallowest are shown
        return "\n".join(first_of(names, _MOST_NAMES)) or "No file matches."

    def hits(self, text: str, pattern: str = "*") -> Iterator[str]:
        """A secret is hidden before the search, or its letters could be guessed one by one."""
        wanted = text.casefold()
        for name in self._matching(pattern):
            if wanted in (whole := "\n".join(self._lines(name))).casefold():
                for number, line in enumerate(scrubbed(whole).split("\n"), 1):
                    if wanted in line.casefold():
                        yield f"{name}:{number}: {line.strip()[:_WIDEST]}"

    def search(self, asked: Search) -> str:
        found = list(islice(self.hits(asked.text, asked.pattern), _MOST_HITS + 1))
        return "\n".join(found[:_MOST_HITS] + ["… and more"] * (len(found) > _MOST_HITS)) or "No line holds it."

    def read(self, asked: ReadFile) -> str:
        if not self._is_plain(name := self.known(asked.path)):
            raise Rejected(f"{name} is gone")
        lines, first = scrubbed(read_text(self._repo / name, _LARGEST)).split("\n"), max(asked.line, 1)
        shown = [f"{number} {line[:_WIDEST]}" for number, line in enumerate(lines[first - 1 :][:_MOST_LINES], first)]
        more = [f"… it goes on to line {len(lines):,}"] * (first + _MOST_LINES <= len(lines))
        return "\n".join([*shown, *more]) or f"It has {len(lines):,} lines."

    def locate(self, path: str, quote: str) -> str:
        """Where a quotation stands, as file:line."""
        name = self.known(path)
        lines = [_plain(line) for line in scrubbed("\n".join(self._lines(name))).split("\n")]
        wanted, whole = _plain(quote), " ".join(filter(None, lines))
        if len(wanted) < 8 or (start := whole.find(wanted)) < 0:
            raise Rejected(f"{name} does not say {quote!r}. Quote at least a few words, exactly.")
        for number, line in enumerate(lines, 1):
            if line and (start := start - len(line) - 1) < 0:
                return f"{name}:{number}"
        return name

    def actions(self) -> list[Action[Any]]:
        return [
            Action("list_files", ListFiles, self.listed),
            Action("search", Search, self.search),
            Action("read_file", ReadFile, self.read),
        ]
