"""What `runtime.install` names: the files that decide an environment, and how uv installs them."""

import re
import tomllib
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
_EDITABLE = re.compile(r"^\s*(-e|--editable)[ =]*\.", re.MULTILINE)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "uv.lock")
_COMPANIONS = (*_PROJECT_FILES, "uv.toml", "requirements.txt")


@dataclass(frozen=True)
class Dependencies:
    """The packages that a requirements file or a project file asks for.

    The project itself is never installed: the agent must import the copy, not an older build of it.
    """

    repo_archive: RepoArchive
    file: str
    python: str | None
    as_of: date | None = None

    @property
    def _path(self) -> Path:
        return self.repo_archive.repo / self.file

    @property
    def is_project(self) -> bool:
        return self._path.name in _PROJECT_FILES

    @property
    def is_locked(self) -> bool:
        return self.is_project and self._path.with_name("uv.lock").exists()

    def fingerprint(self) -> str:
        """Return a key that changes whenever the environment has to be built again."""
        files = self._companions() if self.is_project else _with_includes(self._path)
        texts = [_text(path) for path in files if path.name != "uv.lock"]
        if any(_EDITABLE.search(text) for text in texts):
            files += self._companions()
        inputs = [file_digest(path) for path in files]
        if self.as_of:
            inputs.append(str(self.as_of))
        if any(_LOCAL_PACKAGE.search(text) for text in texts):
            return fingerprint(self._path.name, inputs, self.repo_archive.digest)
        return fingerprint(self._path.name, inputs, False)

    def _companions(self) -> list[Path]:
        """Return the files beside this one that uv may also read."""
        candidates = [self._path.with_name(name) for name in _COMPANIONS]
        return [path for path in candidates if path.is_file()]

    def extract(self, source: Path) -> None:
        """Make a copy of the repo for uv. Requirements files are rewritten in UTF-8, which uv can always read."""
        self.repo_archive.extract(source)
        if self.is_project:
            return
        for path in _with_includes(source / self.file):
            if path.resolve().is_relative_to(source.resolve()):
                text = _text(path)
                path.unlink()  # it may be read-only
                path.write_text(text, "utf-8")

    def import_paths(self) -> list[str]:
        """Return the folders that hold the project's own packages, relative to the repo."""
        if not self.is_project and not _ITSELF.search(_text(self._path)):
            return []
        folder = Path(self.file).parent
        return [str(path) for path in (folder, folder / "src") if (self.repo_archive.repo / path).is_dir()]

    def scripts(self) -> dict[str, str]:
        """Return the project's console scripts, each with its `module:function`."""
        path = self._path.with_name("pyproject.toml")
        if not self.is_project or not path.exists():
            return {}
        try:
            project = tomllib.loads(_text(path)).get("project", {})
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: not valid TOML: {error}") from None
        if isinstance(project, dict):
            scripts = project.get("scripts", {})
            if isinstance(scripts, dict):
                return scripts
        raise InputError(f'{path}: project.scripts must be a table of name = "module:function"')


def _text(path: Path) -> str:
    return read_text(path, MAX_BYTES)


def _with_includes(requirements: Path) -> list[Path]:
    """Return a requirements file and every file that it includes, each once."""
    found: dict[Path, Path] = {}

    def visit(path: Path) -> None:
        if path.is_file() and path.resolve() not in found:
            found[path.resolve()] = path
            for name in _INCLUDE.findall(_text(path)):
                visit(path.parent / name)

    visit(requirements)
    return list(found.values())
