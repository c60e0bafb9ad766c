"""The agent's root, its dependency file and its Python."""

import os
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orchestrator.errors import InputError
from orchestrator.formats.text import skim_text

from .flow.source import Module, Source, Where
from .found import Draft

NOT_ALONE = "so it cannot run alone"


def text_of(source: Source, path: PurePosixPath) -> str:
    """Empty if it cannot be read: a file that discovery merely looks at is no reason to stop.

    A file that is not Unicode is still proposed for what its keywords show. The build then asks for its encoding.
    """
    with suppress(InputError):
        return skim_text(source.repo / path, 4 << 20)
    return ""


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def import_root(source: Source, modules: Sequence[Module]) -> PurePosixPath:
    if any(PurePosixPath("..") in module.roots for module in source.imported_by(modules)):
        return PurePosixPath("..")
    return Counter(_root_of(source, module) for module in modules).most_common(1)[0][0]


def _root_of(source: Source, module: Module) -> PurePosixPath:
    """A stray __init__.py makes no package of a folder that the program imports from, or that Python cannot name."""
    root = source.root_of(module)
    below = [folder for folder in module.path.parents if folder != root and folder.is_relative_to(root)]
    used = {folder for other in source.importing([module]) for folder in other.roots}
    if root in used:
        return root
    return next((folder for folder in below if folder in used or not folder.name.isidentifier()), root)


def _declares_dependencies(source: Source, path: PurePosixPath) -> bool:
    text = text_of(source, path)
    if path.name != "pyproject.toml":
        return path.suffix == ".txt" or "install_requires" in text + text_of(source, path.with_name("setup.cfg"))
    with suppress(tomllib.TOMLDecodeError):
        document = tomllib.loads(text)
        project = document.get("project", {})
        if (
            "dependencies" in project
            or "dependencies" in project.get("dynamic", ())
            or "poetry" in document.get("tool", {})
        ):
            return True
    return "install_requires" in text_of(source, path.with_name("setup.cfg"))


def _dependency_file(source: Source, root: PurePosixPath) -> PurePosixPath | None:
    files = set(source.files)
    for folder in (root, *root.parents):
        names = ["requirements.txt", "pyproject.toml", "setup.py", "requirements/base.txt", "requirements/prod.txt"]
        names.insert(0, "pyproject.toml" if folder / "uv.lock" in files else names[0])
        names += [
            path.name
            for path in source.files
            if path.parent == folder and re.fullmatch(r"req\w*[\w.-]*\.txt", path.name)
        ]
        for path in (folder / name for name in names):
            if path in files and _declares_dependencies(source, path):
                return path
    return None


def _outer_project(repo: Path) -> Path | None:
    """A folder above this one, in the same checkout, that has a dependency file."""
    folders = [repo, *repo.parents]
    depth = next((index for index, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    names = ("requirements.txt", "pyproject.toml", "setup.py")
    return next((one for one in folders[1 : depth + 1] if any(os.path.isfile(one / name) for name in names)), None)


def _python(source: Source, folder: PurePosixPath) -> tuple[str, Where] | None:
    """Only a version that rules out orch's own is written down, as any other has to be downloaded."""
    own = sys.version_info.minor
    path = folder / "pyproject.toml"
    text = text_of(source, path)
    if match := re.search(r"""(?m)^(?:requires-)?python\s*=\s*["']([^"']+)""", text):
        bounds = [(sign, int(minor)) for sign, minor in re.findall(r"([<>=~^]*)\s*3\.(\d+)", match[1])]
        lowest = max((minor for sign, minor in bounds if "<" not in sign), default=9)
        highest = min((minor - (sign == "<") for sign, minor in bounds if sign in ("<", "<=", "==")), default=99)
        fits = lowest <= own <= highest
        return (
            None
            if fits
            else (f"3.{lowest if own < lowest else highest}", Where(str(path), line_of(text, match.start())))
        )
    for name, pattern in (
        (".python-version", r"3\.(\d+)"),
        ("Dockerfile", r"(?i)FROM\s+\S*python:3\.(\d+)"),
        ("runtime.txt", r"3\.(\d+)"),
    ):
        if (match := re.search(pattern, text := text_of(source, folder / name))) and int(match[1]) > own:
            return f"3.{match[1]}", Where(str(folder / name), line_of(text, match.start()))
    return None


def write_runtime(source: Source, root: PurePosixPath, modules: Sequence[Module], draft: Draft) -> PurePosixPath:
    """Gives the working directory. For a project with its packages in `src`, that is not the import root."""
    where = Where(str(modules[0].path))
    if root.name == "..":
        top = source.repo.parents[source.package.count(".")]
        draft.ask(
            f"This folder is imported as {source.package}, {NOT_ALONE}. Put orch.yaml in {top.name}/.",
            where=where,
        )
        return PurePosixPath(".")
    file = _dependency_file(source, root)
    is_src = file is not None and file.suffix != ".txt" and root == file.parent / "src"
    folder = root.parent if is_src else root
    if folder.name:
        draft.put(("runtime", "root"), str(folder), where, "is imported from here")
    if file:
        draft.put(("runtime", "install"), str(file), Where(str(file)))
        if python := _python(source, file.parent):
            draft.put(("runtime", "python"), *python)
        return folder
    names = (one for module in source.imported_by(modules) for one, _ in source.imports(module) if isinstance(one, str))
    if libraries := sorted({name.partition(".")[0] for name in names} - sys.stdlib_module_names):
        question = f"The agent imports {', '.join(libraries[:8])}, and no file lists its dependencies. Where are they?"
        if outer := _outer_project(source.repo):
            question += f" {outer.name}/ has some: orch.yaml can be put there, with this folder as `runtime.root`."
        draft.ask(question, "runtime: {install: requirements.txt}   # or  interpreter: .venv/bin/python", where)
    return folder
