"""A dependency file with all that it includes, in a form that uv can install without running the repo's own code.

uv runs on the host. Given a project, it builds that project to learn what it requires, which runs its `setup.py` or its
build backend. So a project is read here instead, and uv gets a list. Where that cannot be done, or a package is itself
a part of the repo, `host_code` says so: such a file is installed only if the user has named it in orch.yaml.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.input_files import InputFiles, is_input
from orchestrator.formats.text import read_text

from .project_files import NeedsBuild, Project, read_project, toml_of

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "uv.lock")
_COMPANIONS = (*PROJECT_FILES, "uv.toml", "requirements.txt")
_LISTING = "orch-requirements.txt"
_INCLUDE = re.compile(r"(?:-r|-c|--requirement|--constraint)[ =]*(\S.*)")
_ITSELF = re.compile(r"(?:-e|--editable)?[ =]*\./?(?:\[(.*)\])?")
_REMOTE = r"(?:[a-z]+\+)?(?:https?|ssh|git)://"
# A line is known to lead outside the repo only if it has one of these forms.
_NOT_LOCAL = re.compile(
    rf"""(?x)
      (?!\S*\.(whl|zip|tgz|tar(\.\w+)?)\b) [A-Za-z0-9][\w.-]*+ \s*(\[[^\]]*\])? \s*($|[<>=!~;(]|--|@\s*{_REMOTE})
    | (-[eif]|--editable|--(extra-)?index-url|--find-links)? [\s=]* {_REMOTE}
    | --(no-index|pre|prefer-binary|require-hashes|only-binary|no-binary|trusted-host|hash|use-feature)\b
    """
)


@dataclass
class Requirements:
    """Paths are the repo's own, and every file is read from its copy."""

    to_install: Path
    """The file to give to uv."""
    files: list[Path] = field(default_factory=list)
    """Those that decide what is installed."""
    rewritten: dict[Path, str] = field(default_factory=dict)
    """The requirements files, as uv is to read them."""
    itself: Project | None = None
    """The project beside a requirements file that has a line such as `-e .`, if that line could be replaced."""
    names_itself: bool = False
    host_code: str = ""
    """What of the repo's own would be built or installed on the host, if anything."""

    @classmethod
    def of(cls, repo: Path, file: str, inputs: InputFiles) -> "Requirements":
        path = repo / file
        found = cls(path)
        with inputs.in_use():
            if path.name in PROJECT_FILES:
                found._add_project(path)
            else:
                found._add_file(path)
            for folder in path.parents:
                if folder.is_relative_to(repo):
                    found._check_uv_settings(folder)
        return found

    def _add_project(self, path: Path) -> None:
        self._add_companions(path.parent)
        if is_input(path.with_name("uv.lock")):
            for package in toml_of(path.with_name("uv.lock")).get("package", ()):
                if not all(_is_remote(place) or place == "." for place in package.get("source", {}).values()):
                    self._runs(f"the package {package.get('name')}")
            return
        try:
            project = read_project(path.parent)
        except NeedsBuild:
            self._runs("the project's build, as only that tells what it requires")
            return
        listing = path.with_name(_LISTING)
        self.to_install = path.with_name("pyproject.toml") if project.is_standard else listing
        self._add_lines(listing, project.requirements)

    def _add_companions(self, folder: Path) -> None:
        self.files += [folder / name for name in _COMPANIONS if is_input(folder / name)]

    def _add_file(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if path not in self.rewritten and is_input(path):
            self.files.append(path)
            self._add_lines(path, read_text(path, MAX_BYTES).replace("\\\n", " ").split("\n"))

    def _add_lines(self, path: Path, lines: list[str]) -> None:
        self.rewritten[path] = ""  # so that a file which includes itself is read once
        self.rewritten[path] = "\n".join(kept for line in lines for kept in self._lines_for(line, path.parent)) + "\n"

    def _lines_for(self, line: str, folder: Path) -> list[str]:
        requirement = re.sub(r"(^|\s)#.*", "", line).strip()
        include = _INCLUDE.fullmatch(requirement)
        itself = _ITSELF.fullmatch(requirement)
        if include:
            self._add_file(folder / include[1])
        elif itself and not self.names_itself and folder == self.to_install.parent:
            self.names_itself = True
            with suppress(NeedsBuild):
                return self._lines_of_itself(folder, re.findall(r"[\w.-]+", itself[1] or ""))
            self._runs("the project's build, as only that tells what it requires")
        elif requirement and not _NOT_LOCAL.match(requirement):
            self.names_itself |= bool(itself)
            self._add_companions(self.to_install.parent)
            self._runs(f"the line {requirement}")
        return [line]

    def _lines_of_itself(self, folder: Path, extras: list[str]) -> list[str]:
        self._add_companions(folder)
        project = read_project(folder)
        if not all(extra in project.extras for extra in extras):
            raise NeedsBuild
        self.itself = project
        lines = project.requirements + [line for extra in extras for line in project.extras[extra]]
        return [kept for line in lines for kept in self._lines_for(line, folder)]

    def _check_uv_settings(self, folder: Path) -> None:
        """uv's own settings can also lead to packages in the repo."""
        for name in ("uv.toml", "pyproject.toml"):
            document = toml_of(folder / name)
            settings = document if name == "uv.toml" else _table(_table(document, "tool"), "uv")
            if settings:
                self.files.append(folder / name)
            for place in _places_in(settings):
                if not _is_remote(place):
                    self._runs(f"the packages at {place}, which {name} names")

    def _runs(self, what: str) -> None:
        self.host_code = self.host_code or what


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def _is_remote(place: object) -> bool:
    return bool(re.match(_REMOTE, str(place)))


def _places_in(value: Any, key: str = "") -> Iterator[object]:
    """Yield each place from which uv's settings take packages."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _places_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _places_in(item, key)
    elif key == "workspace":
        yield "its workspace"
    elif (
        key in ("path", "url", "git", "find-links")
        or key.endswith("index-url")
        or (key.endswith("dependencies") and not _NOT_LOCAL.match(str(value)))
    ):
        yield value


def host_code_of(repo: Path, file: str) -> str:
    """Return what of the repo's own code installing this file would run on the host, if any."""
    try:
        return Requirements.of(repo, file, InputFiles()).host_code
    except InputError:
        return ""  # It cannot be installed at all, and trying says why.
