"""What the source says about a column's values, which a database with plain text columns cannot."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.formats.names import words

from ..flow.source import RepoSource

_WORD = r"[A-Za-z][\w -]{0,30}"


def _name(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _assignments(owner: ast.ClassDef) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign]]:
    for node in owner.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            yield _name(node.targets[0] if isinstance(node, ast.Assign) else node.target), node


def _first(node: ast.AST | None) -> Any:
    """A constant, or the one that starts a pair such as ("open", "Open")."""
    node = node.elts[0] if isinstance(node, ast.Tuple | ast.List) and node.elts else node
    return node.value if isinstance(node, ast.Constant) else None


def _written(tree: ast.Module) -> str:
    try:
        return ast.unparse(tree)
    except (ValueError, RecursionError):  # Python 3.11 cannot write every f-string that it can read
        return ""


def _simple(table: str) -> str:
    return "".join(words(table))


class Hints:
    def __init__(self, repo: Path) -> None:
        modules = RepoSource(repo, ()).modules.values()
        nodes = [node for module in modules for node in module.nodes]
        self._code = "\n".join(_written(module.tree) for module in modules).replace("\\'", "'")
        self.sqlalchemy = bool(re.search(r"(?m)^\s*(from|import) (flask_)?(sqlalchemy|sqlmodel)", self._code))
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
        self._enums = {
            one.name: {name: _first(node.value) for name, node in _assignments(one) if not name.startswith("_")}
            for one in classes
            if any(_name(base).endswith(("Enum", "Choices")) for base in one.bases)
        }
        self._lists = {
            _name(node.targets[0]): node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.List | ast.Tuple)
        }
        self._fields: list[tuple[set[str], str, ast.AST]] = []
        for one in classes:
            fields = dict(_assignments(one))
            named = _first(fields["__tablename__"].value) if "__tablename__" in fields else None
            is_model = named or one.keywords or any(_name(base) in ("Model", "Base") for base in one.bases)
            parents = set(map(_name, one.bases))
            for owner in (one, *(base for base in classes if base.name in parents)) if is_model else ():
                self._fields += [({_simple(str(named or one.name))}, *field) for field in _assignments(owner)]
        for node in nodes:  # Table("orders", metadata, Column("status", …)), and the same in a migration
            if isinstance(node, ast.Call) and _name(node.func) in ("Table", "create_table") and node.args:
                columns = [one for one in node.args if isinstance(one, ast.Call) and one.args]
                self._fields += [({_simple(str(_first(node.args[0])))}, _first(one.args[0]), one) for one in columns]

    def _definitions(self, table: str, column: str) -> list[ast.AST]:
        """Django puts the app's name before a model's."""
        names = {_simple(table), _simple(table.partition("_")[2])}
        found = [
            (_simple(table) not in own, node) for own, name, node in self._fields if name == column and own & names
        ]
        return [node for _, node in sorted(found, key=lambda one: one[0])]

    def members(self, table: str, column: str) -> list[Any]:
        """All that a model allows in the column, as it is stored."""
        return next(filter(None, map(self._members, self._definitions(table, column))), [])

    def _members(self, definition: ast.AST) -> list[Any]:
        nodes = list(ast.walk(definition))
        used = set(map(_name, nodes))
        keywords = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
        if enum := next((self._enums[name] for name in map(_name, nodes) if name in self._enums), None):
            # SQLAlchemy stores a member's name, unless the column is a plain one or is told otherwise.
            plain = used & {"String", "Text", "Integer", "AutoString"} and not any(n.endswith("Enum") for n in used)
            if self.sqlalchemy and not plain and "values_callable" not in keywords:
                return list(enum)
            return [name.lower() if value is None else value for name, value in enum.items()]
        listed = [self._lists.get(_name(keywords["choices"]), keywords["choices"])] if "choices" in keywords else []
        options = [item for node in listed for item in getattr(node, "elts", ())]
        for node in nodes:
            if isinstance(node, ast.Call) and _name(node.func).lower().endswith("enum"):
                options += node.args
            elif isinstance(node, ast.Subscript) and _name(node.value) == "Literal":
                options += getattr(node.slice, "elts", [node.slice])
        return [value for value in map(_first, options) if value is not None]

    def mentions(self, table: str, column: str, names: set[str]) -> bool:
        return any(_name(node) in names for one in self._definitions(table, column) for node in ast.walk(one))

    def literals(self, table: str, column: str) -> list[str]:
        """Its default in a model, then the text that Python or SQL compares it with or sets it to."""
        defaults = [
            _first(node.value)
            for one in self._definitions(table, column)
            for node in ast.walk(one)
            if isinstance(node, ast.keyword | ast.AnnAssign) and getattr(node, "arg", "default") == "default"
        ]
        start = rf"\b{re.escape(column)}(?:'\])?(?:: str)?\s*(?:[=!]?=|<>|(?i:(?:not )?in)\s*[(\[{{])\s*"
        lists = re.findall(rf"{start}((?:'{_WORD}'(?:, ?)?)+)", self._code)
        found = [*defaults, *(one for text in lists for one in re.findall(r"'([^']+)'", text))]
        return list(dict.fromkeys(one for one in found if one and isinstance(one, str)))
