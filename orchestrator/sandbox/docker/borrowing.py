"""Finds the packages that a repo with no `runtime` takes from orch's own Python, and that no image would have."""

import re
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import PurePosixPath

from ..repo_archive import RepoArchive

_IMPORT = re.compile(rb"^[ \t]*(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))", re.MULTILINE)


def borrowed_packages(repo_archive: RepoArchive) -> list[str]:
    """Return the packages that the repo imports, that are not its own, and that orch's Python has installed."""
    imported: set[str] = set()
    own: set[str] = set()
    for path, source in _python_files(repo_archive):
        own |= {path.stem, *path.parent.parts}
        is_run_by_agent = not path.stem.startswith("test_") and path.stem not in ("conftest", "setup")
        if is_run_by_agent:
            imported |= _imports(source)
    third_party = imported - own - sys.stdlib_module_names
    return sorted(name for name in third_party if _is_installed(name))


def pins_for(packages: Sequence[str]) -> list[str]:
    """Return requirements for these packages, at the versions that orch's Python has."""
    providers = metadata.packages_distributions()
    names = {name for package in packages for name in providers.get(package, ())}
    # An extra leaves no trace but its own distribution, which is named as psycopg-binary is for psycopg.
    for name in list(names):
        for requirement in metadata.requires(name) or ():
            names.update(re.findall(rf"^{re.escape(name)}[-_][\w.-]+", requirement))
    pins = []
    for name in sorted(names):
        with suppress(metadata.PackageNotFoundError):
            installed = metadata.distribution(name)
            # One that came from a folder or a URL may share its name with a stranger's on the index.
            if installed.read_text("direct_url.json") is None:
                pins.append(f"{name}=={installed.version}")
    return pins


def _python_files(repo_archive: RepoArchive) -> Iterator[tuple[PurePosixPath, bytes]]:
    with tempfile.TemporaryFile() as file:
        file.writelines(repo_archive.chunks())
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if path.suffix == ".py" and member.isreg():
                    content = archive.extractfile(member)
                    assert content
                    yield path, content.read()


def _imports(source: bytes) -> set[str]:
    """Return the top-level names that a module imports."""
    names = set()
    for from_package, import_list in _IMPORT.findall(source):
        for clause in (from_package or import_list).decode().split(","):
            top_level = re.split(r"[. ]", clause.strip())[0]
            if top_level:
                names.add(top_level)
    return names


def _is_installed(name: str) -> bool:
    return PathFinder.find_spec(name, [path for path in sys.path if path]) is not None
