"""The repo's Python files, and which file an import means."""

import ast
import os
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

MAX_FILE = 1 << 20
_NEVER = {"node_modules", "__pycache__", "site-packages", "build", "dist", "venv"}
_TESTS = {"test", "tests", "testing", "e2e", "scenarios"}
_SIDELINES = {"doc", "docs", "example", "examples", "sample", "samples", "template", "templates", "archive", "old"}
_SIDELINES |= {"legacy", "backup", "deprecated", "notebooks", "benchmarks", "evals", "starter"}


@dataclass(frozen=True, order=True)
class Where:
    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_sideline(path: PurePosixPath) -> bool:
    """Examples and templates count only in a repo that has nothing else."""
    return any(part.lower().strip("_") in _SIDELINES or "{{" in part or "template" in part for part in path.parts[:-1])


@dataclass(eq=False)
class Module:
    path: PurePosixPath
    tree: ast.Module
    roots: Counter[PurePosixPath] = field(default_factory=Counter)
    """The folders from which its absolute imports were found."""

    def at(self, node: ast.AST) -> Where:
        return Where(str(self.path), getattr(node, "lineno", 1))

    def name(self, root: PurePosixPath) -> str:
        path = self.path.relative_to(root) if self.path.is_relative_to(root) else self.path
        return ".".join(path.with_suffix("").parts).removesuffix(".__init__")

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))


class Source:
    def __init__(self, repo: Path, libraries: Collection[str]) -> None:
        """`libraries` are packages that a file of the same name hides only from the import root."""
        self.repo = repo
        self.files = sorted(self._walk())
        self.unreadable: dict[Where, str] = {}
        self.modules = {path: module for path in self.files if path.suffix == ".py" and (module := self._parse(path))}
        self._libraries = {*libraries, *sys.stdlib_module_names}
        self._folders = {folder for path in self.modules for folder in path.parents}
        self.package = self._enclosing_package()
        """The dotted name of the repo itself, if it is only a folder within a package."""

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

    def _parse(self, path: PurePosixPath) -> Module | None:
        try:
            if not (self.repo / path).is_file() or (self.repo / path).stat().st_size > MAX_FILE:
                return None
            with warnings.catch_warnings(action="ignore"):
                return Module(path, ast.parse((self.repo / path).read_bytes()))
        except (SyntaxError, ValueError, RecursionError, MemoryError, OSError) as error:
            self.unreadable[Where(str(path), getattr(error, "lineno", None) or 1)] = getattr(error, "msg", str(error))
            return None

    def _enclosing_package(self) -> str:
        folders = [self.repo, *self.repo.parents]
        parts = [
            folder.name
            for folder in folders[: next(i for i, f in enumerate(folders) if not (f / "__init__.py").exists())]
        ]
        return ".".join(reversed(parts))

    def _at(self, path: PurePosixPath) -> Module | PurePosixPath | None:
        """A module, or the folder of a package with no __init__.py."""
        module = self.modules.get(path / "__init__.py") or self.modules.get(path.parent / f"{path.name}.py")
        return module or (path if path in self._folders else None)

    def child(self, package: Module | PurePosixPath, name: str) -> Module | PurePosixPath | None:
        if isinstance(package, Module):
            return self._at(package.path.parent / name) if package.path.name == "__init__.py" else None
        return self._at(package / name)

    def find(self, importer: Module, dotted: str, level: int = 0) -> Module | PurePosixPath | None:
        parts = list(filter(None, dotted.split(".")))
        folders = list(importer.path.parents)
        if level:
            return self._at(folders[level - 1].joinpath(*parts)) if level <= len(folders) else None
        for root in (one for folder in folders for one in (folder, folder / "src")):
            in_package = root / "__init__.py" in self.modules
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

    @cached_property
    def _graph(self) -> dict[Module, list[Module]]:
        def packages(module: Module) -> list[Module]:
            return list(filter(None, (self.modules.get(folder / "__init__.py") for folder in module.path.parents)))

        return {
            module: [*(one for one, _ in self.imports(module) if isinstance(one, Module)), *packages(module)]
            for module in self.modules.values()
        }

    def imported_by(self, modules: Collection[Module]) -> list[Module]:
        """These, and all that they import in turn."""
        found = list(dict.fromkeys(modules))
        seen = set(found)
        for module in found:
            found += (new := [one for one in dict.fromkeys(self._graph[module]) if one not in seen])
            seen.update(new)
        return found

    def root_of(self, module: Module) -> PurePosixPath:
        """The folder from which a module is imported, going by the imports of it and around it."""
        votes: Counter[PurePosixPath] = Counter()
        for other, imported in self._graph.items():
            if other is module or module in imported:
                votes.update({root: n for root, n in other.roots.items() if module.path.is_relative_to(root)})
        outside = (folder for folder in module.path.parents if folder / "__init__.py" not in self.modules)
        return votes.most_common(1)[0][0] if votes else next(outside, PurePosixPath("."))
