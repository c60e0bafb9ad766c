"""Find the files that a Python file uses, by reading it and without running it."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from .input_files import InputFiles

_DATA_SUFFIXES = (
    *(".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".sql", ".yaml", ".yml", ".toml", ".txt", ".xml"),
    *(".ini", ".cfg", ".j2", ".jinja", ".jinja2"),
)
_WRITING_METHODS = ("write", "write_text", "write_bytes", "writelines", "writerow", "writerows", "dump", "touch")


def module_files(inputs: InputFiles, name: str, roots: Sequence[Path]) -> list[Path]:
    """Return the files that importing a dotted name runs, if it is under one of the roots."""
    files = []
    for root in roots:
        path = root
        for part in filter(None, name.split(".")):
            path /= part
            files += [file for file in (path / "__init__.py", path.with_name(f"{part}.py")) if inputs.is_file(file)]
    return files


def with_imports(inputs: InputFiles, files: Sequence[Path], roots: Sequence[Path]) -> list[Path]:
    """Return these Python files, and all under the roots that they import, directly or not."""
    found = dict.fromkeys(files)
    waiting = list(found)
    while waiting:
        for imported in _imported_by(inputs, waiting.pop(), roots):
            if imported not in found:
                found[imported] = None
                waiting.append(imported)
    return list(found)


def data_files(inputs: InputFiles, file: Path) -> list[Path]:
    """Return the data files that a Python file spells out, by their paths from its own folder.

    Code that writes files may be naming its own output, so it gives none.
    """
    if any(isinstance(node, ast.Attribute) and node.attr in _WRITING_METHODS for node in _nodes(inputs, file)):
        return []
    return files_spelt_in(inputs, file, [file.parent])


def files_spelt_in(inputs: InputFiles, file: Path, folders: Sequence[Path]) -> list[Path]:
    """Return the data files and templates that a Python file spells out, by their paths from one of the folders."""
    names = dict.fromkeys(_spelt_path(node) for node in _nodes(inputs, file))
    paths = []
    for name, folder in product([name for name in names if name.endswith(_DATA_SUFFIXES)], folders):
        if inputs.is_file(folder / name):
            paths.append(folder / name)
        elif "*" in name and name[0].isalnum():  # a bare `*.json` would take in files that the code never reads
            paths += inputs.matching(folder, name)
    return paths


def _nodes(inputs: InputFiles, file: Path) -> list[ast.AST]:
    def parse() -> list[ast.AST]:
        try:
            return list(ast.walk(ast.parse(inputs.read(file))))
        except (OSError, SyntaxError, ValueError, RecursionError):
            return []  # Whoever runs the file reports that.

    return inputs.once(("python", file), parse)


def _imported_by(inputs: InputFiles, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for node in _nodes(inputs, file):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from module_files(inputs, alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            starts = file.parents[node.level - 1 : node.level] if node.level else roots
            for alias in node.names:  # each may be a module itself
                yield from module_files(inputs, f"{node.module or ''}.{alias.name}", starts)


def _spelt_path(node: ast.AST) -> str:
    """Return the text of a literal, or the literal parts of a path such as `HERE / "data" / "rows.json"`.

    What an f-string or a `+` fills in may be anything, so it becomes a `*`.
    """
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return _joined(node.values)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _joined([node.left, node.right])
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return "/".join(filter(None, (_spelt_path(node.left), _spelt_path(node.right))))
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("path.join", "joinpath")):
        return "/".join(filter(None, map(_spelt_path, node.args)))
    return ""


def _joined(parts: Sequence[ast.AST]) -> str:
    return re.sub(r"\*+", "*", "".join(_spelt_path(part) or "*" for part in parts))
