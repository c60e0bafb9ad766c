"""Reads from the repo's source what it will do about an exception that is about to be raised.

Code that falls back on another module, or on a default, has done without. Code that lets the exception through, or
catches it and apologises, has not.
"""

from __future__ import annotations

import ast
import functools
import linecache
import traceback
import types
from collections.abc import Iterator

from . import failures

_BLANKETS = {"Exception", "BaseException"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def does_without(frame: types.FrameType, error: type[BaseException]) -> bool:
    """Return whether the repo's code goes on with its work if this exception is raised where the frame now stands."""
    names = {kind.__name__ for kind in error.__mro__}
    for caller, line in traceback.walk_stack(frame):
        if not failures.in_repo(caller.f_code.co_filename):
            continue
        for block in _blocks_around(caller.f_code.co_filename, line):
            if isinstance(block, (ast.With, ast.AsyncWith)):
                managers = set().union(*(_names_in(item.context_expr) for item in block.items))
                if "suppress" in managers and managers & names:
                    return True
                continue
            handler = next((handler for handler in block.handlers if _caught_by(handler) & names), None)
            if handler is None or isinstance(handler.body[-1], ast.Raise):
                continue
            return not _gives_up(block, handler, in_function=caller.f_code.co_name != "<module>")
    return False


@functools.cache
def _tree(filename: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(filename)))


def _blocks_around(filename: str, line: int) -> Iterator[ast.Try | ast.With | ast.AsyncWith]:
    """Yield the statements that guard a line within its function, the innermost first."""
    around = [node for node in ast.walk(_tree(filename)) if _has_in_its_body(node, line)]
    for node in reversed(around):
        if isinstance(node, _FUNCTIONS):
            return
        if isinstance(node, (ast.Try, ast.With, ast.AsyncWith)):
            yield node


def _has_in_its_body(node: ast.AST, line: int) -> bool:
    body = getattr(node, "body", None)
    return isinstance(body, list) and bool(body) and body[0].lineno <= line <= body[-1].end_lineno


def _names_in(node: ast.AST) -> set[str]:
    return {getattr(part, "id", None) or getattr(part, "attr", "") for part in ast.walk(node)}


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    return _names_in(handler.type) if handler.type else _BLANKETS


def _gives_up(block: ast.Try, handler: ast.ExceptHandler, in_function: bool) -> bool:
    inside = [node for statement in handler.body for node in ast.walk(statement)]
    answers = [node.value for node in inside if isinstance(node, (ast.Return, ast.Assign, ast.Yield)) and node.value]
    if in_function and any(_has_a_sentence(answer) for answer in answers):
        return True
    if any(isinstance(node, ast.Call) and "exit" in _names_in(node.func) for node in inside):
        return True
    if not _caught_by(handler) & _BLANKETS:  # it expects this very error
        return False
    if any(isinstance(node, (ast.Import, ast.ImportFrom)) for node in inside):
        return False
    # A handler for any error is a fallback only if it guards little else, or sets what the block would have set.
    if _assigned_in(block.body) & _assigned_in(handler.body) and not in_function:
        return False
    guards_work = any(isinstance(node, ast.Call) for statement in block.body for node in ast.walk(statement))
    return guards_work or any(isinstance(node, ast.Return) for node in inside)


def _assigned_in(statements: list[ast.stmt]) -> set[str]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _has_a_sentence(value: ast.AST) -> bool:
    texts = [node.value for node in ast.walk(value) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return any(" " in text.strip() or text.endswith((".", "!")) for text in texts)
