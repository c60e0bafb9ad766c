"""Columns that a CHECK fixes by arithmetic, as in `total = subtotal + tax`. Trying values would only find zeros."""

import ast
import contextlib
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

from orchestrator.records.data import Row, Table

_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


@lru_cache(256)
def _equations(check: str) -> list[tuple[str, ast.expr]]:
    """Arithmetic in SQL, less its casts and quotes, reads as Python. It is only parsed."""
    text = re.sub(r'::(double precision|\w+)|"', "", re.split(r"(?i)\bCHECK\b", check, maxsplit=1)[-1])
    text = re.sub(r"(?<![<>!=])=(?!=)", "==", re.sub(r"(?i)\bAND\b", "and", text))
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return []
    return [
        (name.id, formula)
        for node in getattr(tree, "values", [tree])
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq)
        for name, formula in ((node.left, node.comparators[0]), (node.comparators[0], node.left))
        if isinstance(name, ast.Name) and isinstance(formula, ast.BinOp)
    ]


def _value(node: ast.expr, row: Row) -> Decimal:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, row), _value(node.right, row))
    return Decimal(str(row[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)))


def with_sums(table: Table, row: Row) -> Row:
    for name, formula in (one for check in table.checks for one in _equations(check) if one[0] in row):
        with contextlib.suppress(KeyError, ValueError, ArithmeticError):  # not arithmetic on this row's numbers
            value = _value(formula, row)
            row = {**row, name: int(value) if value == int(value) else float(value)}
    return row
