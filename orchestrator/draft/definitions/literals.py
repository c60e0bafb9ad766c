"""The lists and dicts that a piece of Python spells out. Nothing is evaluated."""

import ast
import textwrap
import warnings
from typing import Any

COMPUTED = "{{computed}}"
"""Stands for what only running the code would give."""
_JSON_NAMES = {"true": True, "false": False, "null": None}
_LONGEST = 100_000  # of a joined string, which could otherwise double on each line


class _Reader:
    def __init__(self, computed: bool) -> None:
        self.names: dict[str, Any] = dict(_JSON_NAMES)
        self.used: set[int] = set()
        self._computed = computed

    def value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(one) for one in items]
            case ast.Dict(keys=keys, values=values):
                return self._dict(
                    [(str(self._scalar(key)) if key else None, one) for key, one in zip(keys, values, strict=True)]
                )
            case ast.Name(id=name) if name in self.names:
                self.used.add(id(self.names[name]))
                return self.names[name]
            case _ if not self._computed:
                raise SyntaxError
            case ast.Await(value=inner) | ast.FormattedValue(value=inner):
                return self.value(inner)
            case ast.JoinedStr(values=parts):
                return "".join(str(self._scalar(one))[:_LONGEST] for one in parts)[:_LONGEST]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                one, other = self.value(left), self.value(right)
                if isinstance(one, str | list) and type(one) is type(other):
                    return (one + other)[:_LONGEST]  # type: ignore[operator]
                return [one, other] if list in (type(one), type(other)) else COMPUTED
            case ast.Call(keywords=[_, *_] as keywords) if _spells_out(node):
                return self._dict([(one.arg, one.value) for one in keywords])
        return COMPUTED

    def _scalar(self, node: ast.AST) -> Any:
        value = self.value(node)
        return COMPUTED if isinstance(value, list | dict) else value

    def _dict(self, pairs: list[tuple[str | None, ast.expr]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, node in pairs:
            value = self.value(node)
            found |= {key: value} if key is not None else value if isinstance(value, dict) else {}
        return found


def _spells_out(call: ast.Call) -> bool:
    """`dict(…)`, or an SDK's call whose keywords are the fields of the request."""
    fields = ("tools", "functions", "general_tools", "states", "model", "function", "parameters", "input_schema")
    return getattr(call.func, "id", "") == "dict" or any(one.arg in fields for one in call.keywords)


def python_literals(text: str, computed: bool = True) -> list[Any]:
    """Those that no later one takes in. Without `computed`, anything but a literal is a `SyntaxError`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a warning would print the line
        try:
            tree = ast.parse(textwrap.dedent(text))
        except ValueError:
            raise SyntaxError from None
    reader, found = _Reader(computed), []
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr) and statement.value:
            found.append(value := reader.value(statement.value))
            for target in getattr(statement, "targets", [getattr(statement, "target", None)]):
                if isinstance(target, ast.Name):
                    reader.names[target.id] = value
    return [one for one in found if isinstance(one, list | dict) and id(one) not in reader.used]
