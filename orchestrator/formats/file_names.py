"""Turns the name of a scenario or an agent into that of a file."""

import hashlib
import re
from pathlib import Path
from urllib.parse import quote

_LONGEST = 120
_UNSAFE = re.compile(r"[^\w \[\]=,+.-]|(?<=\.)\.|^\.|[. ]$")


def file_name(name: str) -> str:
    """Return a readable file name that no other name gets, and that is short enough for any file system."""
    safe = _UNSAFE.sub(lambda match: quote(match[0], "").replace(".", "%2E"), name) or "%"
    if len(safe.encode()) <= _LONGEST:
        return safe
    start = safe.encode()[:_LONGEST].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def path_for(folder: Path, scenario: str) -> Path:
    """Return a path within the folder, with a part for each of the scenario's own folders."""
    return folder.joinpath(*map(file_name, scenario.split("/")))
