"""Reads an exception out of Python's own text, whether that is a whole traceback or one line with its place."""

import re
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.formats.text import skim_text

_EXCEPTION = re.compile(r"(?m)(?:^\s*|: )(?:\w+\.)*(\w*(?:Error|Exception|Exit|Configured)): ")
_PLACE_SUFFIX = re.compile(r"  \((.+\.py):(\d+)\)")
_REPO_FRAME = re.compile(r'File "[^"]*?/repo/([^"]+)", line (\d+)')
_ANY_FRAME = re.compile(r'File "([^"]+)"')
_MAX_FILE_BYTES = 10 << 20


@dataclass(frozen=True)
class RaisedError:
    """An exception that the agent's code raised."""

    kind: str
    """The name of its class."""
    message: str
    file: str
    """The last of the repo's files in the traceback, or nothing if there is none."""
    line: int
    in_package: bool
    """Whether the traceback ends in an installed package."""

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


def raised_error(text: str) -> RaisedError | None:
    """Return the exception that a text reports, or None if it reports none."""
    exceptions = list(_EXCEPTION.finditer(text))
    if not exceptions:
        return None
    # A traceback ends with its exception. One line starts with it, and its message may quote others.
    is_traceback = "Traceback" in text or 'File "' in text
    exception = exceptions[-1] if is_traceback else exceptions[0]
    places = _PLACE_SUFFIX.findall(text) or _REPO_FRAME.findall(text) or [("", 0)]
    file, line = places[-1]
    frames = _ANY_FRAME.findall(text)
    return RaisedError(
        kind=exception[1],
        message=_PLACE_SUFFIX.sub("", text[exception.end() :]),
        file=file,
        line=int(line),
        in_package=bool(frames) and "-packages/" in frames[-1],
    )


def lines_of(file: Path) -> list[str]:
    """Return the lines of a file that an error is about, or none if it cannot be read."""
    if not file.is_file():
        return []
    try:
        return skim_text(file, _MAX_FILE_BYTES).splitlines()
    except InputError:
        return []
