"""Read the lists and dicts that a piece of Python spells out. Nothing is evaluated."""

import ast
import textwrap
import warnings
from typing import Any

COMPUTED = "{{computed}}"
"""Stands for what only running the code would give."""
_JSON_NAMES = {"true": True, "false": False, "null": None}
_MAX_JOINED = 100_000  # a joined string or list could otherwise double on each line
_REQUEST_FIELDS = ("tools", "functions", "general_tools", "states", "model", "function", "parameters", "input_schema")


def python_literals(text: str, allow_computed: bool = True) -> list[Any]:
    """Return the lists and dicts of the top-level statements, without those that a later one includes by name.

    Unless `allow_computed` is true, anything but a literal is a `SyntaxError`.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a warning would print the line
        try:
            tree = ast.parse(textwrap.dedent(text))
        except ValueError:
            raise SyntaxError from None

    reader = _LiteralReader(allow_computed)
    values = []
    for statement in tree.body:
        if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr) or not statement.value:
            continue
        value = reader.value(statement.value)
        values.append(value)
        for name in _assigned_names(statement):
            reader.variables[name] = value
    return [value for value in values if isinstance(value, list | dict) and id(value) not in reader.used_ids]


def _assigned_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Assign(targets=targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
        case ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
    return []


class _LiteralReader:
    def __init__(self, allow_computed: bool) -> None:
        self._allow_computed = allow_computed
        self.variables: dict[str, Any] = dict(_JSON_NAMES)
        self.used_ids: set[int] = set()
        """The `id` of each variable's value that has been read."""

    def value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.Dict(keys=keys, values=values):
                names = [str(self._scalar(key)) if key else None for key in keys]
                return self._dict(names, values)
            case ast.Name(id=name) if name in self.variables:
                self.used_ids.add(id(self.variables[name]))
                return self.variables[name]
        if not self._allow_computed:
            raise SyntaxError
        return self._computed(node)

    def _computed(self, node: ast.AST) -> Any:
        """Return as much of an expression's value as shows without running it."""
        match node:
            case ast.Await(value=inner) | ast.FormattedValue(value=inner):
                return self.value(inner)
            case ast.JoinedStr(values=parts):
                return "".join(str(self._scalar(part))[:_MAX_JOINED] for part in parts)[:_MAX_JOINED]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return _added(self.value(left), self.value(right))
            case ast.Call(keywords=keywords) if _spells_out_dict(node):
                return self._dict([keyword.arg for keyword in keywords], [keyword.value for keyword in keywords])
        return COMPUTED

    def _scalar(self, node: ast.AST) -> Any:
        value = self.value(node)
        return COMPUTED if isinstance(value, list | dict) else value

    def _dict(self, keys: list[str | None], nodes: list[ast.expr]) -> dict[str, Any]:
        """Build a dict. A key of None stands for `**`."""
        result: dict[str, Any] = {}
        for key, node in zip(keys, nodes, strict=True):
            value = self.value(node)
            if key is not None:
                result[key] = value
            elif isinstance(value, dict):
                result.update(value)
        return result


def _added(left: Any, right: Any) -> Any:
    if type(left) in (str, list) and type(left) is type(right):
        return (left + right)[:_MAX_JOINED]
    if isinstance(left, list) or isinstance(right, list):
        return [left, right]  # the tools in the list still count, and the user is asked about the other part
    return COMPUTED


def _spells_out_dict(call: ast.Call) -> bool:
    """Return whether a call is `dict(key=…)`, or an SDK's call whose keywords are the fields of the request."""
    if isinstance(call.func, ast.Name) and call.func.id == "dict":
        return bool(call.keywords)
    return any(keyword.arg in _REQUEST_FIELDS for keyword in call.keywords)
