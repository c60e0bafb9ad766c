"""The repo's files, and which Python file each import means."""

import ast
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypeVar

from orchestrator.errors import InputError
from orchestrator.formats.text import skim_text

from .trees import parse

T = TypeVar("T")

ABOVE_REPO = PurePosixPath("..")
"""The import root of a repo that is only a folder within a package."""

_MAX_PYTHON_BYTES = 1 << 20
_MAX_TEXT_BYTES = 4 << 20
_LARGE_REPO_FILES = 300
_RELEVANT_CODE = re.compile(
    rb"[tT]ools?\b|functions ?=|Agent\(|MCP|DATABASES|create_all|CREATE TABLE|INSERT INTO|FastAPI\(|Flask\("
)
_IGNORED_FOLDERS = {"node_modules", "__pycache__", "site-packages", "build", "dist", "venv"}
_TEST_FOLDERS = {"test", "tests", "testing", "e2e", "scenarios"}
_SIDELINE_FOLDERS = {
    *("doc", "docs", "example", "examples", "sample", "samples", "template", "templates", "archive", "old"),
    *("legacy", "backup", "deprecated", "notebooks", "benchmarks", "evals", "starter"),
}
_SIDELINE_FILE = re.compile(r"(?i)(^|[_ -])(old|backup|bak|copy|deprecated|legacy|unused)$")


@dataclass(frozen=True, order=True)
class Where:
    """A line of a file in the repo."""

    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @classmethod
    def of_match(cls, path: PurePosixPath, match: re.Match[str]) -> "Where":
        """Return the line on which a match in the file's text starts."""
        return cls(str(path), match.string.count("\n", 0, match.start()) + 1)


def is_sideline(path: PurePosixPath) -> bool:
    """Say whether a file is an example, a template or an old copy. Those count only in a repo with nothing else."""
    if _SIDELINE_FILE.search(path.stem):
        return True
    return any(
        folder.lower().strip("_") in _SIDELINE_FOLDERS or "{{" in folder or "template" in folder
        for folder in path.parts[:-1]
    )


@dataclass(eq=False)
class Module:
    """A parsed Python file."""

    path: PurePosixPath
    tree: ast.Module = field(repr=False)
    nodes: list[ast.AST] = field(repr=False)
    roots: Counter[PurePosixPath] = field(default_factory=Counter)
    """The folders in which its absolute imports were found."""
    relative_level: int = 0
    """The most dots in any of its relative imports."""

    def at(self, node: ast.AST) -> Where:
        return Where(str(self.path), getattr(node, "lineno", 1))

    def name(self, root: PurePosixPath) -> str:
        """Return the dotted name by which the module is imported from `root`."""
        path = self.path
        if path.is_relative_to(root):
            path = path.relative_to(root)
        return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


Importable = Module | PurePosixPath
"""A module, or the folder of a package that has no __init__.py."""


class RepoSource:
    """The files of a repo, with its Python modules parsed and linked by their imports."""

    def __init__(self, repo: Path, libraries: Collection[str]) -> None:
        """`libraries` are packages that a file of the same name hides only when it is in the import root."""
        self.repo = repo
        self.files = sorted(_source_files(repo))
        self.package = _enclosing_package(repo)
        """The dotted name of the repo itself, if it is only a folder within a package."""
        self.unreadable: dict[Where, str] = {}
        """The reason why each Python file that could not be parsed was not."""
        self.modules: dict[PurePosixPath, Module] = {}
        """In a large repo, only the modules that mention tools or stores, and those that they import."""
        self._libraries = {*libraries, *sys.stdlib_module_names}
        self._python_files = {path for path in self.files if path.suffix == ".py"}
        self._python_folders: set[PurePosixPath] = set()
        for folder in {path.parent for path in self._python_files}:
            self._python_folders.update([folder, *folder.parents])

        self._module = cache(self._parse)
        self._importable = cache(self._importable_at)
        self.find = cache(self._find)
        self.root_of = cache(self._root_of)

        self._imported = self._import_graph()
        self._importers: defaultdict[Module, list[Module]] = defaultdict(list)
        for module in sorted(self._imported, key=lambda module: module.path):
            self.modules[module.path] = module
            for imported in self._imported[module]:
                self._importers[imported].append(module)

    def text(self, path: PurePosixPath) -> str:
        """Return a file's text, or nothing if it cannot be read: a file that is only looked at is no reason to stop.

        A file that is not Unicode is still proposed for what its keywords show. The build then asks for its encoding.
        """
        try:
            return skim_text(self.repo / path, _MAX_TEXT_BYTES)
        except InputError:
            return ""

    def child(self, package: Importable, name: str) -> Importable | None:
        """Return a submodule or subpackage."""
        if not isinstance(package, Module):
            return self._importable(package / name)
        if package.path.name == "__init__.py":
            return self._importable(package.path.parent / name)
        return None

    def imports(self, module: Module) -> Iterator[tuple[Module | str, ast.stmt]]:
        """Yield what a module imports, each with its statement: the repo's modules, and libraries by dotted name."""
        for node in module.nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    found = self.find(module, alias.name, 0)
                    if isinstance(found, Module):
                        yield found, node
                    elif found is None:
                        yield alias.name, node
            elif isinstance(node, ast.ImportFrom):
                for imported in self._imported_from(module, node):
                    yield imported, node

    def imported_by(self, modules: Collection[Module]) -> list[Module]:
        """Return these modules and all that they import, directly or not."""
        return closure(modules, self._imported.__getitem__)

    def importing(self, modules: Collection[Module]) -> list[Module]:
        """Return these modules and all that import them, directly or not."""
        return closure(modules, self._importers.__getitem__)

    def _imported_from(self, module: Module, statement: ast.ImportFrom) -> Iterator[Module | str]:
        dotted = statement.module or ""
        package = self.find(module, dotted, statement.level)
        for alias in statement.names:
            if package is not None:
                for found in (package, self.child(package, alias.name)):
                    if isinstance(found, Module):
                        yield found
            elif not statement.level:
                yield f"{dotted}.{alias.name}"

    def _read(self, path: PurePosixPath) -> bytes:
        file = self.repo / path
        if not file.is_file():
            return b""
        if file.stat().st_size > _MAX_PYTHON_BYTES:
            raise ValueError("it is larger than 1 MB")
        return file.read_bytes()

    def _is_relevant(self, path: PurePosixPath) -> bool:
        if len(self._python_files) <= _LARGE_REPO_FILES:
            return True
        try:
            return bool(_RELEVANT_CODE.search(self._read(path)))
        except (ValueError, OSError):
            return False

    def _parse(self, path: PurePosixPath) -> Module | None:
        if path not in self._python_files:
            return None
        try:
            tree, nodes = parse(self._read(path))
        except (SyntaxError, ValueError, RecursionError, MemoryError, OSError) as error:
            line = getattr(error, "lineno", None) or 1
            self.unreadable[Where(str(path), line)] = getattr(error, "msg", str(error))
            return None
        return Module(path, tree, nodes)

    def _importable_at(self, path: PurePosixPath) -> Importable | None:
        module = self._module(path / "__init__.py") or self._module(path.parent / f"{path.name}.py")
        if module is None and path in self._python_folders:
            return path
        return module

    def _is_package(self, folder: PurePosixPath) -> bool:
        return folder / "__init__.py" in self._python_files

    def _find(self, importer: Module, dotted: str, level: int) -> Importable | None:
        """Resolve an import, and note on the importer where it was found. `level` is its number of leading dots."""
        parts = [part for part in dotted.split(".") if part]
        if level:
            importer.relative_level = max(importer.relative_level, level)
            folders = importer.path.parents
            if level > len(folders):
                return None
            return self._importable(folders[level - 1].joinpath(*parts))
        if not parts:
            return None
        for root in self._possible_roots(importer):
            found = self._importable(root.joinpath(*parts))
            hides_library = isinstance(found, Module) and not self._is_package(root)
            is_library = parts[0] in self._libraries and not hides_library
            if found and found is not importer and not is_library:
                importer.roots[root] += 1
                return found
        if self.package and f"{dotted}.".startswith(f"{self.package}."):
            importer.roots[ABOVE_REPO] += 1
            package_depth = len(self.package.split("."))
            return self._importable(PurePosixPath(*parts[package_depth:]))
        return None

    def _possible_roots(self, importer: Module) -> Iterator[PurePosixPath]:
        for folder in importer.path.parents:
            for root in (folder, folder / "src"):
                if root in self._python_folders:
                    yield root

    def _import_graph(self) -> dict[Module, list[Module]]:
        graph: dict[Module, list[Module]] = {}
        waiting = [self._module(path) for path in self._python_files if self._is_relevant(path)]
        while waiting:
            module = waiting.pop()
            if module is None or module in graph:
                continue
            imported = [found for found, _ in self.imports(module) if isinstance(found, Module)]
            for folder in module.path.parents:
                package = self._module(folder / "__init__.py")
                if package:
                    imported.append(package)
            graph[module] = list(dict.fromkeys(imported))
            waiting += graph[module]
        return graph

    def _root_of(self, module: Module) -> PurePosixPath:
        """Return the folder from which a module is imported, going by its own imports and its importers'."""
        votes: Counter[PurePosixPath] = Counter()
        for voter in (module, *self._importers[module]):
            for root, count in voter.roots.items():
                if module.path.is_relative_to(root):
                    votes[root] += count
        if votes:
            return votes.most_common(1)[0][0]

        # Relative imports bind modules into one package, even across folders that have no __init__.py.
        outermost = module.path
        for importer in self.importing([module]):
            if 0 < importer.relative_level < len(importer.path.parents):
                package = importer.path.parents[importer.relative_level - 1]
                if outermost.is_relative_to(package):
                    outermost = package
        for folder in outermost.parents:
            if not self._is_package(folder):
                return folder
        return PurePosixPath(".")


def _source_files(repo: Path) -> Iterator[PurePosixPath]:
    """Yield the repo's files, without tests, links, and what is hidden, installed or built."""
    for folder, subfolders, names in os.walk(repo):
        subfolders[:] = [name for name in subfolders if not _is_ignored_folder(folder, name)]
        relative = PurePosixPath(Path(folder).relative_to(repo).as_posix())
        for name in names:
            is_test = name.startswith(("test_", "conftest.", "run_tests.")) or name.endswith("_test.py")
            if not is_test and not os.path.islink(os.path.join(folder, name)):
                yield relative / name


def _is_ignored_folder(parent: str, name: str) -> bool:
    if name.startswith(".") or name in _IGNORED_FOLDERS or name.lower() in _TEST_FOLDERS:
        return True
    return os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))


def _enclosing_package(repo: Path) -> str:
    names = []
    for folder in (repo, *repo.parents):
        if not os.path.exists(folder / "__init__.py"):
            break
        names.append(folder.name)
    return ".".join(reversed(names))


def closure(starts: Collection[T], neighbours: Callable[[T], list[T]]) -> list[T]:
    """Return the starts and all that can be reached from them, breadth first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:  # The list grows as it is read.
        new = [neighbour for neighbour in neighbours(node) if neighbour not in seen]
        found += new
        seen.update(new)
    return found
