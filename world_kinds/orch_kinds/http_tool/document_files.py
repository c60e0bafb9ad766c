"""The files of an OpenAPI document in the repo."""

import os
import re
from contextlib import suppress
from pathlib import Path

from orchestrator.formats.text import skim_text
from orchestrator.plugin import InputError

_OTHER_FILE = re.compile(r"""\$ref["']?\s*:\s*(?:"([^"#\n]+)|'([^'#\n]+)|([^\s"'#,}]+))""")


def document_files(repo: Path, name: str) -> list[Path]:
    """Return a document's file, and those in the repo that its references lead to."""
    files = [Path(os.path.normpath(repo / name))]
    for file in files:
        with suppress(InputError):  # the build reports it
            for spellings in _OTHER_FILE.findall(skim_text(file)):
                other = Path(os.path.normpath(file.parent / "".join(spellings)))
                if other.is_relative_to(repo) and other not in files:
                    files.append(other)
    return files
