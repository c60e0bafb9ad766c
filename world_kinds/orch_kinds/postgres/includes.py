"""The files that a script includes with psql's `\\i`."""

import re
from contextlib import suppress
from pathlib import Path

from orchestrator.formats.input_files import is_input
from orchestrator.formats.text import skim_text
from orchestrator.plugin import InputError

COMMANDS = ("i", "ir", "include", "include_relative")
_INCLUDE = re.compile(rf"\\(?:{'|'.join(COMMANDS)})[ \t]+([^\n]{{1,1000}})")


def find_included(argument: str, folder: Path) -> Path | None:
    """psql resolves a name in the folder that it was started in, which is one of those above the script."""
    name = argument.strip().rstrip(";").strip("'\" ")
    paths = [above / name for above in (folder, *folder.parents[:3])]
    return next((path for path in paths if is_input(path)), None)


def all_included(script: Path) -> list[Path]:
    """Return what a script includes, directly or not. A command within a comment counts too, which does no harm."""
    files = [script]
    seen = {script.resolve()}
    for file in files:
        with suppress(InputError):  # the step reports it
            for argument in _INCLUDE.findall(skim_text(file)):
                included = find_included(argument, file.parent)
                if included and included.resolve() not in seen:
                    seen.add(included.resolve())
                    files.append(included)
    return files[1:]
