"""The paths of a `files` world: which files they cover, and the encodings that the user names for them."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class WorldPaths:
    patterns: Sequence[str]
    """Files, folders or globs."""
    encoding: str | Mapping[str, str] | None
    """One encoding for every file, or one for each of some patterns."""

    @property
    def named(self) -> list[str]:
        """The paths that are written out in full, with no wildcard."""
        return [posixpath.normpath(pattern) for pattern in self.patterns if not _WILDCARD.search(pattern)]

    def covers(self, path: str) -> bool:
        return any(_matches(pattern, path) for pattern in self.patterns)

    def encoding_for(self, path: str) -> str | None:
        """Return the encoding that the user names for a file. The first pattern that matches it decides."""
        if not isinstance(self.encoding, Mapping):
            return self.encoding
        for pattern, encoding in self.encoding.items():
            if _matches(pattern, path):
                return encoding
        return None


def fixed_part(pattern: str) -> str:
    """Return a plain path as it is, and for a glob the folder in which it starts."""
    wildcard = _WILDCARD.search(pattern)
    if wildcard:
        pattern = posixpath.dirname(pattern[: wildcard.start()])
    return posixpath.normpath(pattern)


def _matches(pattern: str, path: str) -> bool:
    from pathspec import GitIgnoreSpec

    pattern = posixpath.normpath(pattern)
    within = PurePosixPath(posixpath.relpath(path, fixed_part(pattern)))
    if ".." in within.parts or posixpath.isabs(path):
        return False
    if not _WILDCARD.search(pattern):
        return True
    return GitIgnoreSpec.from_lines([f"/{pattern}"]).match_file(path)
