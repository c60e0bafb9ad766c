"""What `runtime.install` names: the files that decide an environment, and how uv installs them."""

import os
import re
import tomllib
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.text import read_text

from .disk import fingerprint
from .repo_archive import RepoArchive
from .requirements import PROJECT_FILES, Requirements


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

    @cached_property
    def requirements(self) -> Requirements:
        return Requirements.of(self.repo_archive.repo, self.file, self.repo_archive.inputs)

    @property
    def is_project(self) -> bool:
        return self._path.name in PROJECT_FILES

    @property
    def is_locked(self) -> bool:
        return self.is_project and self.repo_archive.inputs.is_file(self._path.with_name("uv.lock"))

    def fingerprint(self) -> str:
        """Return a key that changes whenever the environment has to be built again."""
        inputs = [self.repo_archive.inputs.digest(path) for path in dict.fromkeys(self.requirements.files)]
        if self.as_of:
            inputs.append(str(self.as_of))
        # What is built from the repo's own files is out of date whenever any of them changes.
        return fingerprint(self._path.name, inputs, bool(self.requirements.host_code) and self.repo_archive.digest)

    def extract(self, source: Path) -> Path:
        """Make a copy of the repo for uv, and return the file in it to install.

        It has the dependency files even if git ignores them, and requirements files in UTF-8, which uv can read.
        """
        self.repo_archive.extract(source)
        repo = self.repo_archive.repo
        contents = {path: self.repo_archive.inputs.read(path) for path in self.requirements.files}
        contents |= {path: text.encode() for path, text in self.requirements.rewritten.items()}
        for path, content in contents.items():
            target = source / os.path.relpath(path, repo)
            if target.parent.resolve().is_relative_to(source.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)  # it may be read-only, or a link
                target.write_bytes(content)
        return source / self.requirements.to_install.relative_to(repo)

    def register_project(self, site_packages: Path) -> None:
        """Let a project that `-e .` would have installed look up its own version."""
        project = self.requirements.itself
        if project and re.fullmatch(r"\w[\w.-]*", project.name):
            folder = site_packages / f"{re.sub(r'[.-]', '_', project.name)}-{project.version}.dist-info"
            folder.mkdir(exist_ok=True)
            metadata = f"Metadata-Version: 2.1\nName: {project.name}\nVersion: {project.version}\n"
            (folder / "METADATA").write_text(metadata, "utf-8")

    def import_paths(self) -> list[str]:
        """Return the folders that hold the project's own packages, relative to the repo."""
        if not self.is_project and not self.requirements.names_itself:
            return []
        folder = Path(self.file).parent
        return [str(path) for path in (folder, folder / "src") if (self.repo_archive.repo / path).is_dir()]

    def scripts(self) -> dict[str, str]:
        """Return the project's console scripts, each with its `module:function`."""
        path = self._path.with_name("pyproject.toml")
        inputs = self.repo_archive.inputs
        if not (self.is_project or self.requirements.itself) or not inputs.is_file(path):
            return {}
        try:
            with inputs.in_use():
                project = tomllib.loads(read_text(path, MAX_BYTES)).get("project", {})
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: not valid TOML: {error}") from None
        if isinstance(project, dict):
            scripts = project.get("scripts", {})
            if isinstance(scripts, dict):
                return scripts
        raise InputError(f'{path}: project.scripts must be a table of name = "module:function"')
