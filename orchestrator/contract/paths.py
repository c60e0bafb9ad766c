"""Paths as they are typed on macOS and Windows, where letter case and the form of an accent make no difference."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def alike(folder: Path, *names: str) -> list[str]:
    """What the folder has under one of these names, however that is spelt."""
    with suppress(OSError, ValueError):
        wanted = {_folded(name) for name in names}
        return sorted(one for one in os.listdir(folder) if _folded(one) in wanted)
    return []


def on_disk(folder: Path, path: str) -> str:
    """The path as the disk spells it. A part that matches nothing, such as a glob, stays as it is."""
    parts: list[str] = []
    for part in (path if os.path.lexists(folder / path) else path.replace("\\", "/")).split("/"):
        found = alike(folder / "/".join([*parts, ""]), part)
        parts.append(found[0] if len(found) == 1 else part)
    return "/".join(parts)


def respelt(value: Any, info: ValidationInfo) -> Any:
    return on_disk(info.context["folder"], value) if isinstance(value, str) and info.context else value


DiskPath = Annotated[str, AfterValidator(respelt)]
"""A path from the folder of the file that names it."""
