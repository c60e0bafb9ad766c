"""Finds the packages that a repo with no `runtime` takes from orch's own Python, and that no image would have."""

import re
import sys
import tarfile
import tempfile
from importlib.machinery import PathFinder
from pathlib import PurePosixPath

from ..repo_archive import RepoArchive

_IMPORT = re.compile(rb"^[ \t]*(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))", re.MULTILINE)


def borrowed_packages(repo_archive: RepoArchive) -> list[str]:
    imported: set[str] = set()
    own: set[str] = set()
    with tempfile.TemporaryFile() as file:
        file.writelines(repo_archive.chunks())
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if path.suffix == ".py" and member.isreg() and (content := archive.extractfile(member)):
                    own |= {path.stem, *path.parent.parts}
                    if not (path.stem.startswith("test_") or path.stem in ("conftest", "setup")):
                        imported |= _imports(content.read())
    return sorted(name for name in imported - own - sys.stdlib_module_names if _is_installed(name))


def _imports(source: bytes) -> set[str]:
    clauses = [clause.strip() for one, many in _IMPORT.findall(source) for clause in (one or many).decode().split(",")]
    return {re.split(r"[. ]", clause)[0] for clause in clauses} - {""}


def _is_installed(name: str) -> bool:
    return PathFinder.find_spec(name, [path for path in sys.path if path]) is not None
