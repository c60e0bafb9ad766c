"""Paths as they are typed on macOS and Windows, where letter case and the form of an accent make no difference."""

import os
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def alike(folder: Path, *names: str) -> list[str]:
    """Return the entries of a folder that have one of these names, whatever their letter case and form of accents."""
    try:
        entries = os.listdir(folder)
    except (OSError, ValueError):
        return []
    wanted = {_folded(name) for name in names}
    return sorted(entry for entry in entries if _folded(entry) in wanted)


def on_disk(folder: Path, path: str) -> str:
    """Return the path as the disk spells it. A part that matches nothing, such as a glob, stays as it is."""
    if not os.path.lexists(folder / path):
        path = path.replace("\\", "/")
    parts: list[str] = []
    for part in path.split("/"):
        parent = folder / "/".join([*parts, ""])  # the empty part keeps the root of an absolute path
        matches = alike(parent, part)
        if len(matches) == 1:
            parts.append(matches[0])
        else:
            parts.append(part)
    return "/".join(parts)


def respelt(value: Any, info: ValidationInfo) -> Any:
    """Validate a path by spelling it as the disk does."""
    if isinstance(value, str) and info.context:
        return on_disk(info.context["folder"], value)
    return value


DiskPath = Annotated[str, AfterValidator(respelt)]
"""A path from the folder of the file that names it."""
