"""The repo's Python files, and which file an import means."""

import ast
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import TypeVar

from .trees import parse

T = TypeVar("T")
MAX_FILE = 1 << 20
_MANY_FILES = 300
_TELLING = re.compile(
    rb"[tT]ools?\b|functions ?=|Agent\(|MCP|DATABASES|create_all|CREATE TABLE|INSERT INTO|FastAPI\(|Flask\("
)
_NEVER = {"node_modules", "__pycache__", "site-packages", "build", "dist", "venv"}
_TESTS = {"test", "tests", "testing", "e2e", "scenarios"}
_SIDELINES = {"doc", "docs", "example", "examples", "sample", "samples", "template", "templates", "archive", "old"}
_SIDELINES |= {"legacy", "backup", "deprecated", "notebooks", "benchmarks", "evals", "starter"}
_SET_ASIDE = re.compile(r"(?i)(^|[_ -])(old|backup|bak|copy|deprecated|legacy|unused)$")


@dataclass(frozen=True, order=True)
class Where:
    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_sideline(path: PurePosixPath) -> bool:
    """Examples and templates count only in a repo that has nothing else."""
    return bool(_SET_ASIDE.search(path.stem)) or any(
        part.lower().strip("_") in _SIDELINES or "{{" in part or "template" in part for part in path.parts[:-1]
    )


@dataclass(eq=False)
class Module:
    path: PurePosixPath
    tree: ast.Module = field(repr=False)
    nodes: list[ast.AST] = field(repr=False)
    roots: Counter[PurePosixPath] = field(default_factory=Counter)
    """The folders from which its absolute imports were found."""
    reach: int = 0
    """The most dots in any of its relative imports."""

    def at(self, node: ast.AST) -> Where:
        return Where(str(self.path), getattr(node, "lineno", 1))

    def name(self, root: PurePosixPath) -> str:
        path = self.path.relative_to(root) if self.path.is_relative_to(root) else self.path
        return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


class Source:
    def __init__(self, repo: Path, libraries: Collection[str]) -> None:
        """`libraries` are packages that a file of the same name hides only from the import root."""
        self.repo = repo
        self.files = sorted(self._walk())
        self.unreadable: dict[Where, str] = {}
        self.modules: dict[PurePosixPath, Module] = {}
        """In a large repo, only those that speak of tools or stores, and what they import."""
        self._python = {path for path in self.files if path.suffix == ".py"}
        self._libraries = {*libraries, *sys.stdlib_module_names}
        self._folders = {
            folder for parent in {path.parent for path in self._python} for folder in (parent, *parent.parents)
        }
        self.package = self._enclosing_package()
        """The dotted name of the repo itself, if it is only a folder within a package."""
        self._module, self._at = cache(self._parse), cache(self._look_at)
        self.find, self.root_of = cache(self._find), cache(self._root_of)
        self._graph: dict[Module, list[Module]] = {}
        self._importers: defaultdict[Module, list[Module]] = defaultdict(list)
        self._link()

    def _walk(self) -> Iterator[PurePosixPath]:
        for folder, folders, names in os.walk(self.repo):
            folders[:] = [
                name
                for name in folders
                if not (name.startswith(".") or name in _NEVER or name.lower() in _TESTS)
                and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
            ]
            relative = PurePosixPath(Path(folder).relative_to(self.repo).as_posix())
            for name in names:
                is_test = name.startswith(("test_", "conftest.", "run_tests.")) or name.endswith("_test.py")
                if not is_test and not os.path.islink(os.path.join(folder, name)):
                    yield relative / name

    def _read(self, path: PurePosixPath) -> bytes:
        file = self.repo / path
        if file.is_file() and file.stat().st_size > MAX_FILE:
            raise ValueError("it is larger than 1 MB")
        return file.read_bytes() if file.is_file() else b""

    def _is_telling(self, path: PurePosixPath) -> bool:
        try:
            return len(self._python) <= _MANY_FILES or bool(_TELLING.search(self._read(path)))
        except (ValueError, OSError):
            return False

    def _parse(self, path: PurePosixPath) -> Module | None:
        try:
            return Module(path, *parse(self._read(path))) if path in self._python else None
        except (SyntaxError, ValueError, RecursionError, MemoryError, OSError) as error:
            self.unreadable[Where(str(path), getattr(error, "lineno", None) or 1)] = getattr(error, "msg", str(error))
            return None

    def _enclosing_package(self) -> str:
        folders = [self.repo, *self.repo.parents]
        parts = [folder.name for folder in takewhile(lambda folder: os.path.exists(folder / "__init__.py"), folders)]
        return ".".join(reversed(parts))

    def _look_at(self, path: PurePosixPath) -> Module | PurePosixPath | None:
        """A module, or the folder of a package with no __init__.py."""
        module = self._module(path / "__init__.py") or self._module(path.parent / f"{path.name}.py")
        return module or (path if path in self._folders else None)

    def child(self, package: Module | PurePosixPath, name: str) -> Module | PurePosixPath | None:
        if isinstance(package, Module):
            return self._at(package.path.parent / name) if package.path.name == "__init__.py" else None
        return self._at(package / name)

    def _find(self, importer: Module, dotted: str, level: int = 0) -> Module | PurePosixPath | None:
        parts = list(filter(None, dotted.split(".")))
        folders = list(importer.path.parents)
        if level:
            importer.reach = max(importer.reach, level)
            return self._at(folders[level - 1].joinpath(*parts)) if level <= len(folders) else None
        for root in (one for folder in folders for one in (folder, folder / "src") if parts and one in self._folders):
            in_package = root / "__init__.py" in self._python
            found = self._at(root.joinpath(*parts))
            is_library = parts[0] in self._libraries and (in_package or not isinstance(found, Module))
            if found and found is not importer and not is_library:
                importer.roots[root] += 1
                return found
        if self.package and f"{dotted}.".startswith(f"{self.package}."):
            importer.roots[PurePosixPath("..")] += 1
            return self._at(PurePosixPath(*parts[self.package.count(".") + 1 :]))
        return None

    def imports(self, module: Module) -> Iterator[tuple[Module | str, ast.stmt]]:
        """What a module imports: the repo's modules, and the dotted names of libraries."""
        for node in module.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    dotted = alias.name if isinstance(node, ast.Import) else node.module or ""
                    found = self.find(module, dotted, getattr(node, "level", 0))
                    inner = found and isinstance(node, ast.ImportFrom) and self.child(found, alias.name)
                    yield from ((one, node) for one in (found, inner) if isinstance(one, Module))
                    if found is None and not getattr(node, "level", 0):
                        yield (f"{dotted}.{alias.name}" if isinstance(node, ast.ImportFrom) else dotted), node

    def _link(self) -> None:
        waiting = [module for path in self._python if self._is_telling(path) and (module := self._module(path))]
        while waiting:
            if (module := waiting.pop()) not in self._graph:
                packages = filter(None, (self._module(folder / "__init__.py") for folder in module.path.parents))
                imported = (one for one, _ in self.imports(module) if isinstance(one, Module))
                self._graph[module] = list(dict.fromkeys([*imported, *packages]))
                waiting += self._graph[module]
        for module in sorted(self._graph, key=lambda one: one.path):
            self.modules[module.path] = module
            for other in self._graph[module]:
                self._importers[other].append(module)

    def imported_by(self, modules: Collection[Module]) -> list[Module]:
        """These, and all that they import in turn."""
        return closure(modules, self._graph.__getitem__)

    def importing(self, modules: Collection[Module]) -> list[Module]:
        """These, and all that import them in turn."""
        return closure(modules, self._importers.__getitem__)

    def _root_of(self, module: Module) -> PurePosixPath:
        """The folder from which a module is imported, going by the imports of it and around it."""
        votes: Counter[PurePosixPath] = Counter()
        for other in (module, *self._importers[module]):
            votes.update({root: n for root, n in other.roots.items() if module.path.is_relative_to(root)})
        # Relative imports bind modules into one package, even across folders that have no __init__.py.
        packages = [
            one.path.parents[one.reach - 1]
            for one in (() if votes else self.importing([module]))
            if 0 < one.reach < len(one.path.parents)
        ]
        top = min((one for one in (module.path, *packages) if module.path.is_relative_to(one)), key=lambda p: p.parts)
        outside = (folder for folder in top.parents if folder / "__init__.py" not in self._python)
        return votes.most_common(1)[0][0] if votes else next(outside, PurePosixPath("."))


def closure(starts: Collection[T], onward: Callable[[T], list[T]]) -> list[T]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        found += (new := [one for one in onward(node) if one not in seen])
        seen.update(new)
    return found
