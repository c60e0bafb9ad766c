"""What `runtime.install` names: the files that decide an environment, and how uv installs them."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.text import read_text

from .disk import file_digest, fingerprint
from .repo_archive import RepoArchive

_INCLUDE = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[ =]*(\S.*?)\s*(?: #.*)?$", re.MULTILINE)
# Built from the repo's own files, and so out of date whenever they change.
_LOCAL_PACKAGE = re.compile(
    r"^\s*(\.|file:|[\w.-]+/|[\w.+-]+\.(whl|zip|tar\.gz)\b)|@ *(\.|file:)|\b(path|workspace) *=", re.MULTILINE
)
_ITSELF = re.compile(r"^\s*(-e|--editable)?[ =]*\./?(\[.*\])?\s*(#.*)?$", re.MULTILINE)
_COMPANIONS = ("pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "uv.toml", "requirements.txt")


@dataclass(frozen=True)
class Dependencies:
    """The project itself is never installed: the agent must import the copy, not an older build of it."""

    repo_archive: RepoArchive
    file: str
    python: str | None
    as_of: date | None = None

    @property
    def _path(self) -> Path:
        return self.repo_archive.repo / self.file

    @property
    def is_project(self) -> bool:
        return self._path.name in _COMPANIONS[:4]

    @property
    def is_locked(self) -> bool:
        return self.is_project and self._path.with_name("uv.lock").exists()

    def fingerprint(self) -> str:
        companions = [path for name in _COMPANIONS if (path := self._path.with_name(name)).is_file()]
        files = companions if self.is_project else list(_with_includes(self._path, set()))
        texts = [_text(path) for path in files if path.name != "uv.lock"]
        if any(re.search(r"^\s*(-e|--editable)[ =]*\.", text, re.MULTILINE) for text in texts):
            files += companions
        local = any(_LOCAL_PACKAGE.search(text) for text in texts)
        digests = [*map(file_digest, files), *([str(self.as_of)] if self.as_of else [])]
        return fingerprint(self._path.name, digests, local and self.repo_archive.digest)

    def extract(self, source: Path) -> None:
        """A copy of the repo for uv, which reads no requirements file in Windows-1252."""
        self.repo_archive.extract(source)
        for path in [] if self.is_project else list(_with_includes(source / self.file, set())):
            if path.resolve().is_relative_to(source.resolve()):
                text = _text(path)
                path.unlink()  # it may be read-only
                path.write_text(text, "utf-8")

    def import_paths(self) -> list[str]:
        """Where the project's packages are, relative to the repo."""
        folder = Path(self.file).parent
        candidates = [folder, folder / "src"] if self.is_project or _ITSELF.search(_text(self._path)) else []
        return [str(path) for path in candidates if (self.repo_archive.repo / path).is_dir()]

    def scripts(self) -> dict[str, str]:
        if not (self.is_project and (path := self._path.with_name("pyproject.toml")).exists()):
            return {}
        try:
            project = tomllib.loads(_text(path)).get("project", {})
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: not valid TOML: {error}") from None
        if not (isinstance(project, dict) and isinstance(scripts := project.get("scripts", {}), dict)):
            raise InputError(f'{path}: project.scripts must be a table of name = "module:function"')
        return scripts


def _text(path: Path) -> str:
    return read_text(path, MAX_BYTES)


def _with_includes(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.is_file() and path.resolve() not in seen:
        seen.add(path.resolve())
        yield path
        for name in _INCLUDE.findall(_text(path)):
            yield from _with_includes(path.parent / name, seen)
