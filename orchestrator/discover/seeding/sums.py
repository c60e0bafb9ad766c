"""Columns that a CHECK fixes by arithmetic, as in `total = subtotal + tax`. Trying values would only find zeros."""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from orchestrator.records.data import Row, Table

_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def with_sums(table: Table, row: Row) -> Row:
    """Return the row with each column that a CHECK equates to a formula set to that formula's value."""
    row = dict(row)
    for check in table.checks:
        for column, formula in _equations(check):
            if column not in row:
                continue
            with suppress(KeyError, ValueError, ArithmeticError):  # It is not arithmetic on this row's numbers.
                value = _evaluate(formula, row)
                row[column] = int(value) if value == int(value) else float(value)
    return row


@lru_cache(256)
def _equations(check: str) -> list[tuple[str, ast.expr]]:
    """Return each column that a CHECK equates to a formula, with the formula."""
    try:
        condition = ast.parse(_as_python(check), mode="eval").body
    except (SyntaxError, ValueError):
        return []
    equations: list[tuple[str, ast.expr]] = []
    for clause in getattr(condition, "values", [condition]):
        match clause:
            case (
                ast.Compare(left=ast.Name(id=column), ops=[ast.Eq(), *_], comparators=[ast.BinOp() as formula, *_])
                | ast.Compare(left=ast.BinOp() as formula, ops=[ast.Eq(), *_], comparators=[ast.Name(id=column), *_])
            ):
                equations.append((column, formula))
    return equations


def _as_python(check: str) -> str:
    """Arithmetic in SQL, without its casts and quotes, reads as Python. The result is only parsed, never run."""
    condition = re.split(r"(?i)\bCHECK\b", check, maxsplit=1)[-1]
    condition = re.sub(r'::(double precision|\w+)|"', "", condition)
    condition = re.sub(r"(?i)\bAND\b", "and", condition)
    return re.sub(r"(?<![<>!=])=(?!=)", "==", condition).strip()


def _evaluate(node: ast.expr, row: Row) -> Decimal:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_evaluate(node.left, row), _evaluate(node.right, row))
    if isinstance(node, ast.Name):
        return Decimal(str(row[node.id]))
    return Decimal(str(ast.literal_eval(node)))
