"""Reads what a Python project requires from its files, so that neither its `setup.py` nor its build backend runs."""

import ast
import configparser
import re
import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.input_files import is_input
from orchestrator.formats.text import read_text

_CONSTRAINT = re.compile(r"(\^|~=|~|[<>!=]=|[<>=])?\s*([\w.*+!-]+)")
_REQUIREMENTS_FILE = re.compile(r"[\w./-]*req[\w./-]*\.(txt|in)")


class NeedsBuild(Exception):
    """Only running the project's own code would tell what it requires."""


@dataclass(frozen=True)
class Project:
    name: str = ""
    version: str = "0"
    requirements: list[str] = field(default_factory=list)
    """Lines of a requirements file in the project's folder."""
    extras: dict[str, list[str]] = field(default_factory=dict)
    is_standard: bool = False
    """Whether it is all in the `[project]` table, which uv reads without a build."""


def toml_of(path: Path) -> dict[str, Any]:
    """Return a file's tables. A file that is missing or broken has none, and uv says what is wrong with it."""
    with suppress(InputError, tomllib.TOMLDecodeError):
        return tomllib.loads(read_text(path, MAX_BYTES))
    return {}


def read_project(folder: Path) -> Project:
    """Raises `NeedsBuild`."""
    document = toml_of(folder / "pyproject.toml")
    try:
        table = document.get("project", {})
        tools = document.get("tool", {})
        dynamic = table.get("dynamic", ())
        poetrys = tools.get("poetry", {}).get("dependencies")
        if "dependencies" in table or (table and "dependencies" not in dynamic and poetrys is None):
            is_standard = "optional-dependencies" not in dynamic
            requirements = table.get("dependencies", [])
            return _named(table, requirements, table.get("optional-dependencies", {}), is_standard)
        if poetrys is not None:
            return _named(tools["poetry"] | table, _from_poetry(poetrys), {})
        listed = tools.get("setuptools", {}).get("dynamic", {}).get("dependencies")
        if listed:
            return _named(table, [f"-r {name}" for name in _as_lines(listed["file"])], {})
        return _from_setuptools(folder)
    except (AttributeError, LookupError, TypeError, ValueError, SyntaxError, RecursionError, configparser.Error):
        raise NeedsBuild from None


def _named(keys: dict[str, Any], requirements: Any, extras: dict[str, Any], is_standard: bool = False) -> Project:
    lines = {extra: _as_lines(listed) for extra, listed in extras.items()}
    version = keys.get("version")
    version = version if isinstance(version, str) and re.fullmatch(r"\d+(\.\d+)*", version) else "0"
    return Project(str(keys.get("name") or ""), version, _as_lines(requirements), lines, is_standard)


def _as_lines(listed: Any) -> list[str]:
    texts = [listed] if isinstance(listed, str) else listed
    return [line.strip() for text in texts for line in text.splitlines() if line.strip()]


def _from_poetry(dependencies: dict[str, Any]) -> list[str]:
    lines = []
    for name, wanted in dependencies.items():
        keys = {"version": wanted} if isinstance(wanted, str) else dict(wanted.items())
        if name == "python" or keys.pop("optional", False):
            continue
        extras = f"[{','.join(keys.pop('extras'))}]" if "extras" in keys else ""
        markers = [f"({keys.pop('markers')})"] if "markers" in keys else []
        markers += [f"python_version {sign} '{version}'" for sign, version in _bounds(keys.pop("python", "*"))]
        versions = ",".join(sign + version for sign, version in _bounds(keys.pop("version")))
        if keys:  # such as a path, or an index of its own
            raise NeedsBuild
        lines.append(name + extras + versions + (f" ; {' and '.join(markers)}" if markers else ""))
    return lines


def _bounds(constraint: str) -> list[tuple[str, str]]:
    """Put one of Poetry's constraints, such as ^1.2, in the standard's terms."""
    if "|" in constraint:
        raise NeedsBuild
    bounds = []
    for sign, version in _CONSTRAINT.findall(constraint):
        if sign in ("^", "~"):
            bounds += [(">=", version), ("<", _next_breaking(sign, version))]
        elif version != "*":
            bounds.append(("==" if sign in ("", "=") else sign, version))
    return bounds


def _next_breaking(sign: str, version: str) -> str:
    numbers = [int(number) for number in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
    if sign == "~":
        place = min(1, len(numbers) - 1)
    else:
        place = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
    return ".".join(map(str, [*numbers[:place], numbers[place] + 1]))


def _from_setuptools(folder: Path) -> Project:
    if not (is_input(folder / "setup.cfg") or is_input(folder / "setup.py")):
        raise NeedsBuild
    keys: dict[str, Any] = {}
    if is_input(folder / "setup.cfg"):
        keys |= _setup_cfg_keys(folder / "setup.cfg")
    if is_input(folder / "setup.py"):
        keys |= _SetupScript(folder / "setup.py").keys()
    return _named(keys, keys.get("install_requires", []), keys.get("extras_require", {}))


def _setup_cfg_keys(path: Path) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(read_text(path, MAX_BYTES))
    sections = {name: dict(section) for name, section in parser.items()}
    keys: dict[str, Any] = sections.get("metadata", {}) | sections.get("options", {})
    files = keys.get("install_requires", "").partition("file:")[2]
    if files:
        keys["install_requires"] = [f"-r {name.strip()}" for name in files.split(",")]
    return keys | {"extras_require": sections.get("options.extras_require", {})}


class _SetupScript:
    """A `setup.py`, as far as its arguments are literals, or names that are given a literal and used once."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        module = ast.parse(read_text(path, MAX_BYTES))
        self._nodes = list(ast.walk(module))
        self._uses = Counter(node.id for node in self._nodes if isinstance(node, ast.Name))
        self._assigned = {
            ast.unparse(statement.targets[0]): statement.value
            for statement in module.body
            if isinstance(statement, ast.Assign)
        }

    def keys(self) -> dict[str, Any]:
        calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        (call,) = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == "setup"]
        keys = {}
        for keyword in call.keywords:
            if keyword.arg is None:
                raise NeedsBuild
            with suppress(ValueError):
                keys[keyword.arg] = self._value(keyword.value)
            if keyword.arg == "install_requires" and keyword.arg not in keys:
                keys[keyword.arg] = [f"-r {self._requirements_file(keyword.value)}"]
        return keys

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and self._uses[node.id] == 2 and node.id in self._assigned:
            return self._value(self._assigned[node.id])
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._value(node.left) + self._value(node.right)
        return ast.literal_eval(node)

    def _requirements_file(self, node: ast.expr) -> str:
        """Return the file from which the script reads its requirements, if it leaves no doubt which that is."""
        is_added_to = isinstance(node, ast.BinOp) or (isinstance(node, ast.Name) and self._uses[node.id] > 2)
        for nodes in () if is_added_to else (list(ast.walk(node)), self._nodes):
            texts = {part.value for part in nodes if isinstance(part, ast.Constant) and isinstance(part.value, str)}
            names = [text for text in texts if _REQUIREMENTS_FILE.fullmatch(text) and is_input(self._folder / text)]
            if len(names) == 1:
                return names[0]
        raise NeedsBuild
