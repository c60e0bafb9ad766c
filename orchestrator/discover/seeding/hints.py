"""What the source says about a column's values, which a database with plain text columns cannot."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.formats.names import words

from ..flow.source import RepoSource

_SHORT_STRING = r"'[A-Za-z][\w -]{0,30}'"
_PLAIN_TYPES = {"String", "Text", "Integer", "AutoString"}


@dataclass(frozen=True)
class _Definition:
    """The code that defines a column: a field of a model, or a `Column(…)` in a table."""

    table: str
    """The name of the table or the model, normalized."""
    column: str
    node: ast.AST


class Hints:
    """The models, enums and string comparisons in a repo's source."""

    def __init__(self, repo: Path) -> None:
        modules = RepoSource(repo, ()).modules.values()
        nodes: list[ast.AST] = []
        for module in modules:
            nodes += module.nodes
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]

        # Unparsing gives every string the same quotes, so that one pattern finds them in Python and in its SQL.
        self._code = "\n".join(_unparsed(module.tree) for module in modules).replace("\\'", "'")
        self.uses_sqlalchemy = bool(re.search(r"(?m)^\s*(from|import) (flask_)?(sqlalchemy|sqlmodel)", self._code))
        self._enums = {cls.name: _enum_members(cls) for cls in classes if _is_enum(cls)}
        self._lists = {
            _name(node.targets[0]): node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.List | ast.Tuple)
        }
        self._definitions = [*_model_fields(classes), *_table_columns(nodes)]

    def members(self, table: str, column: str) -> list[Any]:
        """Return all that a model allows in the column, as it is stored."""
        for definition in self._definitions_of(table, column):
            nodes = list(ast.walk(definition))
            members = self._stored_enum_members(nodes) or self._listed_members(nodes)
            if members:
                return members
        return []

    def mentions(self, table: str, column: str, names: set[str]) -> bool:
        """Say whether the column's definition uses any of these names."""
        return any(_name(node) in names for node in self._nodes_defining(table, column))

    def literals(self, table: str, column: str) -> list[str]:
        """Return the column's default in a model, and then the texts that code compares it with or sets it to."""
        found = []
        for node in self._nodes_defining(table, column):
            if isinstance(node, ast.AnnAssign) or (isinstance(node, ast.keyword) and node.arg == "default"):
                found.append(_constant(node.value))
        subject = rf"\b{re.escape(column)}(?:'\])?(?:: str)?"
        operator = r"(?:[=!]?=|<>|(?i:(?:not )?in)\s*[(\[{])"
        for strings in re.findall(rf"{subject}\s*{operator}\s*((?:{_SHORT_STRING}(?:, ?)?)+)", self._code):
            found += re.findall(r"'([^']+)'", strings)
        return list(dict.fromkeys(text for text in found if text and isinstance(text, str)))

    def _definitions_of(self, table: str, column: str) -> list[ast.AST]:
        """Django puts the app's name before a model's, so the rest of the table's name is tried too."""
        names = dict.fromkeys([_normalized(table), _normalized(table.partition("_")[2])])
        found = []
        for name in names:
            found += [known.node for known in self._definitions if known.table == name and known.column == column]
        return found

    def _nodes_defining(self, table: str, column: str) -> Iterator[ast.AST]:
        for definition in self._definitions_of(table, column):
            yield from ast.walk(definition)

    def _stored_enum_members(self, nodes: Sequence[ast.AST]) -> list[Any]:
        names = [_name(node) for node in nodes]
        enums = [self._enums[name] for name in names if name in self._enums]
        if not enums:
            return []
        # SQLAlchemy stores a member's name, unless the column is a plain one or is told otherwise.
        is_plain = _PLAIN_TYPES.intersection(names) and not any(name.endswith("Enum") for name in names)
        if self.uses_sqlalchemy and not is_plain and "values_callable" not in _keywords(nodes):
            return list(enums[0])
        stored = []
        for name, value in enums[0].items():
            stored.append(name.lower() if value is None else value)  # `auto()` in a `StrEnum` gives the lower case.
        return stored

    def _listed_members(self, nodes: Sequence[ast.AST]) -> list[Any]:
        """Return the values in `choices=[…]`, `Enum("a", "b")` and `Literal["a", "b"]`."""
        options: list[ast.expr] = []
        choices = _keywords(nodes).get("choices")
        if choices:
            options += getattr(self._lists.get(_name(choices), choices), "elts", ())
        for node in nodes:
            if isinstance(node, ast.Call) and _name(node.func).lower().endswith("enum"):
                options += node.args
            elif isinstance(node, ast.Subscript) and _name(node.value) == "Literal":
                options += getattr(node.slice, "elts", [node.slice])
        return [value for value in map(_constant, options) if value is not None]


def _name(node: ast.AST) -> str:
    """Return `b` for `b` and for `a.b`, and nothing for any other node."""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _constant(node: ast.AST | None) -> Any:
    """Return the value of a constant, or of the one that starts a pair such as `("open", "Open")`."""
    if isinstance(node, ast.Tuple | ast.List) and node.elts:
        node = node.elts[0]
    return node.value if isinstance(node, ast.Constant) else None


def _keywords(nodes: Sequence[ast.AST]) -> dict[str | None, ast.expr]:
    return {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}


def _unparsed(tree: ast.Module) -> str:
    try:
        return ast.unparse(tree)
    except (ValueError, RecursionError):  # Python 3.11 cannot write every f-string that it can read.
        return ""


def _normalized(table: str) -> str:
    return "".join(words(table))


def _assignments(cls: ast.ClassDef) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign]]:
    for node in cls.body:
        if isinstance(node, ast.Assign):
            yield _name(node.targets[0]), node
        elif isinstance(node, ast.AnnAssign):
            yield _name(node.target), node


def _is_enum(cls: ast.ClassDef) -> bool:
    return any(_name(base).endswith(("Enum", "Choices")) for base in cls.bases)


def _enum_members(cls: ast.ClassDef) -> dict[str, Any]:
    return {name: _constant(node.value) for name, node in _assignments(cls) if not name.startswith("_")}


def _model_fields(classes: Sequence[ast.ClassDef]) -> Iterator[_Definition]:
    """Yield the fields of each model, with those of its direct bases."""
    for cls in classes:
        table_assignment = dict(_assignments(cls)).get("__tablename__")
        table_name = _constant(table_assignment.value) if table_assignment else None
        base_names = {_name(base) for base in cls.bases}
        is_model = table_name or cls.keywords or base_names & {"Model", "Base"}
        if not is_model:
            continue
        table = _normalized(str(table_name or cls.name))
        bases = [other for other in classes if other.name in base_names]
        for owner in (cls, *bases):
            for column, node in _assignments(owner):
                yield _Definition(table, column, node)


def _table_columns(nodes: Sequence[ast.AST]) -> Iterator[_Definition]:
    """Yield the columns in `Table("orders", metadata, Column("status", …))`, and in a migration's `create_table`."""
    for node in nodes:
        if isinstance(node, ast.Call) and _name(node.func) in ("Table", "create_table") and node.args:
            table = _normalized(str(_constant(node.args[0])))
            for column in node.args:
                if isinstance(column, ast.Call) and column.args:
                    yield _Definition(table, _constant(column.args[0]), column)
