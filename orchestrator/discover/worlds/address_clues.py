"""What the rest of a repo says of a database whose address the source does not settle."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from ..flow.scopes import last_name
from ..flow.source import Module, RepoSource, Where
from .engines import ENGINES, engine_in

_OTHER_DRIVERS = re.compile(r"(?i)pyodbc|pymssql|oracle|snowflake|bigquery|duckdb|clickhouse|libsql")
_URL_ASSIGNMENT = re.compile(r"""\b([A-Z][A-Z0-9_]{1,60}) ?[=:] ?["']?([a-z][\w+]{1,30}://)""")
_SQLITE_FILE = re.compile(r"(?:sqlite[\w+]*:///)?((?:\./)?\w[\w./-]*\.(?:db|sqlite3?))")
_UNDER_UNKNOWN_FOLDER = re.compile(r"(?:sqlite[\w+]*:///)?([~?])/([^?]+)")


def documented_schemes(source: RepoSource, folder: PurePosixPath) -> dict[str, str]:
    """Return the variables that a README sets to a database's URL, each with the URL up to its `://`."""
    found: dict[str, str] = {}
    for path in source.files:
        if path.stem.lower() == "readme" and folder.is_relative_to(path.parent):
            for variable, scheme in _URL_ASSIGNMENT.findall(source.text(path)):
                if engine_in(scheme):
                    found.setdefault(variable, scheme)
    return found


def installed_scheme(dependencies: str, is_async: bool) -> str:
    """Return the URL scheme of the driver that a dependency file lists, or nothing if it cannot be told."""
    for engine in ENGINES:
        for package, scheme in engine.drivers:
            is_listed = re.search(rf"(?im)^[^#\n]*\b{package}\b", dependencies)
            works_both_ways = package == "psycopg"
            if is_listed and (works_both_ways or package.startswith(("aio", "async")) == is_async):
                return scheme
    if not dependencies or _OTHER_DRIVERS.search(dependencies):
        return ""
    return "sqlite"  # With no driver listed, nothing else can work.


def in_user_folder(address: str, modules: Sequence[Module]) -> tuple[str, str] | None:
    """For a file in the home or temporary folder, return the variable that moves the folder and the path within it."""
    match = _UNDER_UNKNOWN_FOLDER.fullmatch(address)
    if match is None:
        return None
    folder, path = match.groups()
    called: set[str] = set()
    for module in modules:
        called.update(last_name(node) for node in module.nodes if isinstance(node, ast.Call))
    if folder == "~" or "home" in called:
        return "HOME", path
    if "gettempdir" in called:
        return "TMPDIR", path
    return None


def most_named_file(modules: Sequence[Module]) -> tuple[str, Where] | None:
    """Return the SQLite file that these modules name most often, with the first place that does."""
    counts: Counter[str] = Counter()
    first_mentions: dict[str, Where] = {}
    for module in modules:
        for node in module.nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                match = _SQLITE_FILE.fullmatch(node.value)
                if match:
                    counts[match[1]] += 1
                    first_mentions.setdefault(match[1], module.at(node))
    if not counts:
        return None
    file, _ = counts.most_common(1)[0]
    return file, first_mentions[file]
