"""Finds the agent's import root, its dependency file and its Python."""

import os
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from orchestrator.sandbox.requirements import host_code_of

from ..findings import Draft
from ..flow.source import ABOVE_REPO, Module, RepoSource, Where

_DEPENDENCY_FILES = ("requirements.txt", "pyproject.toml", "setup.py")
_OTHER_REQUIREMENTS = re.compile(r"req\w*[\w.-]*\.txt")
_PYTHON_CONSTRAINT = re.compile(r"""(?m)^(?:requires-)?python\s*=\s*["']([^"']+)""")
_PYTHON_PINS = {
    ".python-version": r"3\.(\d+)",
    "Dockerfile": r"(?i)FROM\s+\S*python:3\.(\d+)",
    "runtime.txt": r"3\.(\d+)",
}
_MAX_LIBRARIES_IN_QUESTION = 8


def import_root(source: RepoSource, modules: Sequence[Module]) -> PurePosixPath:
    """Return the folder from which most of these modules are imported."""
    if any(ABOVE_REPO in module.roots for module in source.imported_by(modules)):
        return ABOVE_REPO
    votes = Counter(_root_of(source, module) for module in modules)
    return votes.most_common(1)[0][0]


def write_runtime(source: RepoSource, root: PurePosixPath, modules: Sequence[Module], draft: Draft) -> PurePosixPath:
    """Write `root`, `install` and `python`, and return the working directory.

    That is the import root, except in a project that has its packages in `src`.
    """
    where = Where(str(modules[0].path))
    if root == ABOVE_REPO:
        top = source.repo.parents[source.package.count(".")]
        question = f"This folder is imported as {source.package}, so it cannot run alone. Put orch.yaml in {top.name}/."
        draft.ask(question, where=where, is_fatal=True)
        return PurePosixPath(".")

    file = _dependency_file(source, root)
    has_src_layout = file is not None and file.suffix != ".txt" and root == file.parent / "src"
    folder = root.parent if has_src_layout else root
    if folder.name:
        draft.put(("runtime", "root"), str(folder), where, "is imported from here")
    if file is None:
        _ask_for_dependencies(source, modules, where, draft)
    else:
        _write_install(source, file, draft)
    return folder


def _write_install(source: RepoSource, file: PurePosixPath, draft: Draft) -> None:
    """Only the user may have the repo's own code run outside the sandbox."""
    host_code = host_code_of(source.repo, str(file))
    if host_code:
        question = f"Installing {file} would run the repo's own code outside the sandbox, for {host_code}. May it?"
        draft.ask(question, f"runtime: {{install: {file}}}   # or a file that lists only packages", Where(str(file)))
        return
    draft.put(("runtime", "install"), str(file), Where(str(file)))
    _write_python(source, file.parent, draft)


def _root_of(source: RepoSource, module: Module) -> PurePosixPath:
    """A stray __init__.py makes no package of a folder that the program imports from, or that Python cannot name."""
    root = source.root_of(module)
    used_roots: set[PurePosixPath] = set()
    for importer in source.importing([module]):
        used_roots.update(importer.roots)
    if root in used_roots:
        return root
    for folder in module.path.parents:
        is_below_root = folder != root and folder.is_relative_to(root)
        if is_below_root and (folder in used_roots or not folder.name.isidentifier()):
            return folder
    return root


def _dependency_file(source: RepoSource, root: PurePosixPath) -> PurePosixPath | None:
    files = set(source.files)
    for folder in (root, *root.parents):
        names = [*_DEPENDENCY_FILES, "requirements/base.txt", "requirements/prod.txt"]
        if folder / "uv.lock" in files:
            names.insert(0, "pyproject.toml")
        for path in source.files:
            if path.parent == folder and _OTHER_REQUIREMENTS.fullmatch(path.name):
                names.append(path.name)
        for name in names:
            if folder / name in files and _declares_dependencies(source, folder / name):
                return folder / name
    return None


def _declares_dependencies(source: RepoSource, path: PurePosixPath) -> bool:
    if path.suffix == ".txt" or "install_requires" in source.text(path.with_name("setup.cfg")):
        return True
    if path.name != "pyproject.toml":
        return "install_requires" in source.text(path)
    try:
        document = tomllib.loads(source.text(path))
    except tomllib.TOMLDecodeError:
        return False
    project = document.get("project", {})
    if "dependencies" in project or "dependencies" in project.get("dynamic", ()):
        return True
    return "poetry" in document.get("tool", {})


def _ask_for_dependencies(source: RepoSource, modules: Sequence[Module], where: Where, draft: Draft) -> None:
    packages = set()
    for module in source.imported_by(modules):
        for imported, _ in source.imports(module):
            if isinstance(imported, str):
                packages.add(imported.partition(".")[0])
    libraries = sorted(packages - sys.stdlib_module_names)
    if not libraries:
        return
    listed = ", ".join(libraries[:_MAX_LIBRARIES_IN_QUESTION])
    question = f"The agent imports {listed}, and no file lists its dependencies. Where are they?"
    outer = _outer_project(source.repo)
    if outer:
        question += f" {outer.name}/ has some: orch.yaml can be put there, with this folder as `runtime.root`."
    draft.ask(question, "runtime: {install: requirements.txt}   # or  interpreter: .venv/bin/python", where)


def _outer_project(repo: Path) -> Path | None:
    """Return the nearest folder above the repo, in the same checkout, that has a dependency file."""
    checkouts = [folder for folder in (repo, *repo.parents) if os.path.exists(folder / ".git")]
    if not checkouts:
        return None
    for folder in repo.parents:
        if folder.is_relative_to(checkouts[0]) and any(os.path.isfile(folder / name) for name in _DEPENDENCY_FILES):
            return folder
    return None


def _write_python(source: RepoSource, folder: PurePosixPath, draft: Draft) -> None:
    """Name a Python only if the repo rules out orch's own, because any other has to be downloaded."""
    own_minor = sys.version_info.minor
    pyproject = folder / "pyproject.toml"
    constraint = _PYTHON_CONSTRAINT.search(source.text(pyproject))
    if constraint:
        minor = _nearest_allowed_minor(constraint[1], own_minor)
        if minor != own_minor:
            draft.put(("runtime", "python"), f"3.{minor}", Where.of_match(pyproject, constraint))
        return
    for name, pattern in _PYTHON_PINS.items():
        pin = re.search(pattern, source.text(folder / name))
        if pin and int(pin[1]) > own_minor:
            draft.put(("runtime", "python"), f"3.{pin[1]}", Where.of_match(folder / name, pin))
            return


def _nearest_allowed_minor(constraint: str, wanted: int) -> int:
    """Return the minor version nearest to `wanted` that a constraint such as `>=3.12,<3.14` allows."""
    lower_bounds = []
    upper_bounds = []
    for operator, digits in re.findall(r"([<>=~^]*)\s*3\.(\d+)", constraint):
        minor = int(digits)
        if "<" not in operator:
            lower_bounds.append(minor)
        if operator == "<":
            upper_bounds.append(minor - 1)
        elif operator in ("<=", "=="):
            upper_bounds.append(minor)
    lowest = max(lower_bounds, default=wanted)
    if wanted < lowest:
        return lowest
    return min([wanted, *upper_bounds])
