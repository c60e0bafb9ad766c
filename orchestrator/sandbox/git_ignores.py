"""Which files git ignores.

The patterns are matched here and not by git, as a `.gitignore` must also hold in an unpacked archive, and in a
container that has the checkout and no git. Git is asked only for what it alone knows: its settings, and the files that
it tracks, which no pattern ignores.
"""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

_GIT_TIMEOUT = 60
# A hook that starts orch has these set for its own checkout.
_CHECKOUT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class _Pattern:
    """One line of an ignore file."""

    folder: str
    """The folder that it applies under, with a slash at the end."""
    parts: Sequence[str]
    is_anchored: bool
    only_folders: bool
    ignores: bool

    @classmethod
    def of(cls, line: str, folder: Path) -> "_Pattern":
        text = line.removeprefix("!").removesuffix("/")
        in_fnmatch_form = re.sub(r"\\(.)", lambda escape: _literal(escape[1]), text.replace("[^", "[!"))
        parts = in_fnmatch_form.removeprefix("/").split("/")
        return cls(os.path.join(folder, ""), parts, "/" in text, line.endswith("/"), not line.startswith("!"))

    def matches(self, path: str, is_folder: bool, any_case: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        names = path.removeprefix(self.folder).split("/")
        return _match(self.parts, names if self.is_anchored else names[-1:], any_case)


def _literal(character: str) -> str:
    return f"[{character}]" if character in "*?[" else character


def _match(parts: Sequence[str], names: Sequence[str], any_case: bool) -> bool:
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return len(parts) == 1 or any(_match(parts[1:], names[start:], any_case) for start in range(len(names)))
    fits = fnmatchcase(names[0].lower(), parts[0].lower()) if any_case else fnmatchcase(names[0], parts[0])
    return fits and _match(parts[1:], names[1:], any_case)


def _patterns_in(file: Path, folder: Path) -> tuple[_Pattern, ...]:
    """Git reads the file as bytes, so a line that is not text does not cost the other lines their effect."""
    try:
        text = os.fsdecode(file.read_bytes()).removeprefix("\ufeff") if file.is_file() else ""
    except OSError:
        return ()  # git cannot read it either
    lines = [re.sub(r"(?<!\\) +$", "", line.removesuffix("\r")) for line in text.split("\n")]
    return tuple(_Pattern.of(line, folder) for line in lines if line and not line.startswith("#"))


def _git(folder: Path, *arguments: str) -> str:
    """Return what git prints, or nothing if it fails or is missing. It runs nothing that the checkout configures."""
    command = ["git", "-c", "core.fsmonitor=", "-c", "protocol.allow=never", "-c", "safe.directory=*", *arguments]
    env = {name: value for name, value in os.environ.items() if name not in _CHECKOUT_VARIABLES}
    env["GIT_NO_LAZY_FETCH"] = "1"
    try:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=_GIT_TIMEOUT, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout).removesuffix("\n")


@dataclass(frozen=True)
class GitIgnores:
    """The rules that hold within one folder. The default ones ignore nothing."""

    patterns: tuple[_Pattern, ...] = ()
    tracked: frozenset[str] = frozenset()
    """The files that git tracks, and the folders that hold any."""
    any_case: bool = False
    is_ignored: bool = False
    """Whether the folder is ignored itself, so that no pattern can bring back what is in it."""

    @classmethod
    def of(cls, repo: Path) -> "GitIgnores":
        """Return the rules of a repo, which may be a folder deep in a checkout, or in none."""
        top = next((folder for folder in (repo, *repo.parents) if os.path.lexists(folder / ".git")), None)
        alone = cls(_patterns_in(repo / ".gitignore", repo))
        if top is None:
            return alone
        rules = cls._of_checkout(top, repo)
        folder = top
        for name in repo.relative_to(top).parts:
            folder /= name
            if rules.ignores(str(folder), is_folder=True) and str(repo) not in rules.tracked:
                return alone  # It only lies within that checkout, as under a home folder that is kept in git.
            rules = rules.within(folder)
        return rules

    @classmethod
    def _of_checkout(cls, top: Path, wanted: Path) -> "GitIgnores":
        """Return the rules at a checkout's top, with the files that are tracked under `wanted`."""
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
        files = [
            _git(top, "config", "--path", "core.excludesFile") or settings / "git/ignore",
            _git(top, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude",
            ".gitignore",
        ]
        tracked = set()
        for name in filter(None, _git(wanted, "ls-files", "-z").split("\0")):
            tracked.add(str(wanted / name))
            tracked.update(str(wanted / folder) for folder in PurePosixPath(name).parents)
        return cls(
            tuple(pattern for file in files for pattern in _patterns_in(top / file, top)),
            frozenset(tracked),
            _git(top, "config", "--bool", "core.ignoreCase") == "true",
        )

    def within(self, folder: Path) -> "GitIgnores":
        """Return the rules of a folder in this one. A submodule, or any other checkout, has its own."""
        is_ignored = self.ignores(str(folder), is_folder=True)
        if os.path.lexists(folder / ".git") and (not is_ignored or str(folder) in self.tracked):
            return self._of_checkout(folder, folder)
        patterns = self.patterns + _patterns_in(folder / ".gitignore", folder)
        return replace(self, patterns=patterns, is_ignored=is_ignored)

    def ignores(self, path: str, is_folder: bool) -> bool:
        """Whether the patterns ignore an entry of this folder. The last one that matches decides."""
        if self.is_ignored:
            return True
        for pattern in reversed(self.patterns):
            if pattern.matches(path, is_folder, self.any_case):
                return pattern.ignores
        return False
