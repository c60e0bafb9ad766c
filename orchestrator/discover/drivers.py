"""What the rest of a repo says of a database whose address the source does not settle."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from .engines import ENGINES, engine_in
from .flow.scopes import last_name
from .flow.source import Module, Source, Where
from .layout import line_of, text_of

_OTHERS = r"pyodbc|pymssql|oracle|snowflake|bigquery|duckdb|clickhouse|libsql"
_FILE = re.compile(r"(?:sqlite[\w+]*:///)?((?:\./)?\w[\w./-]*\.(?:db|sqlite3?))")


def documented_urls(source: Source, folder: PurePosixPath) -> dict[str, tuple[str, Where]]:
    """Variables that a README sets to a database's URL. Only the scheme is kept."""
    found: dict[str, tuple[str, Where]] = {}
    for path in source.files:
        if path.stem.lower() == "readme" and path.parent in (folder, *folder.parents):
            text = text_of(source, path)
            for match in re.finditer(r"""\b([A-Z][A-Z0-9_]{1,60}) ?[=:] ?["']?([a-z][\w+]{1,30}://)""", text):
                if engine_in(match[2]):
                    found.setdefault(match[1], (match[2], Where(str(path), line_of(text, match.start()))))
    return found


def installed_scheme(dependencies: str, is_async: bool) -> str:
    """The scheme of the driver that is listed. With none listed, only SQLite can work."""
    listed = [
        scheme
        for engine in ENGINES
        for package, scheme in engine.drivers
        if re.search(rf"(?im)^[^#\n]*\b{package}\b", dependencies)
        and (package == "psycopg" or package.startswith(("aio", "async")) == is_async)
    ]
    if listed or not dependencies or re.search(f"(?i){_OTHERS}", dependencies):
        return next(iter(listed), "")
    return "sqlite"


def in_users_folder(address: str, modules: Sequence[Module]) -> tuple[str, str] | None:
    """For a file under the home or temporary folder: the variable that moves the folder, and the path within it."""
    match = re.fullmatch(r"(?:sqlite[\w+]*:///)?([~?])/([^?]+)", address)
    called = {last_name(node) for module in modules for node in module.nodes if isinstance(node, ast.Call)}
    if match and (match[1] == "~" or "home" in called):
        return "HOME", match[2]
    return ("TMPDIR", match[2]) if match and "gettempdir" in called else None


def named_file(modules: Sequence[Module]) -> tuple[str, Where] | None:
    """The SQLite file that these name most often."""
    named = [
        (match[1], module.at(node))
        for module in modules
        for node in module.nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and (match := _FILE.fullmatch(node.value))
    ]
    counts = Counter(file for file, _ in named)
    return max(named, key=lambda one: counts[one[0]], default=None)
