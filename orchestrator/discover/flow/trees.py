"""Parses source into syntax trees that are small and shallow enough to analyse."""

import ast
import warnings

from .new_syntax import without_new_syntax

_MAX_DEPTH = 50
_MAX_ITEMS = 1000
_LEAVES = (ast.Name, ast.Constant)
_FORMATTING = (ast.JoinedStr, ast.FormattedValue)  # `ast.unparse` accepts nothing else in their places.


def children(node: ast.AST) -> list[ast.AST]:
    """Return what `ast.iter_child_nodes` does, in a third of the time, and without `Load` and `Store`."""
    if isinstance(node, _LEAVES):
        return []
    found: list[ast.AST] = []
    for name in node._fields:
        value = getattr(node, name, None)
        if isinstance(value, list):
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and name != "ctx":
            found.append(value)
    return found


def parse(source: bytes) -> tuple[ast.Module, list[ast.AST]]:
    """Return the tree and a list of its nodes.

    Long literals are cut short, and expressions that are nested too deeply to recurse on become `None`.
    """
    tree = _parse_any_version(source)
    nodes: list[ast.AST] = [tree]
    depths = [0]
    for node, depth in zip(nodes, depths, strict=True):  # Both lists grow as they are read.
        if isinstance(node, ast.Constant):
            if isinstance(node.value, int) and node.value.bit_length() > 64:  # str() may refuse a huge integer.
                node.value = None
            continue
        _prune(node, depth)
        inner = children(node)
        inner_depth = 0 if isinstance(node, ast.stmt) else depth + 1
        nodes += inner
        depths += [inner_depth] * len(inner)
    return tree, nodes


def _parse_any_version(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except SyntaxError as error:
            try:
                older = without_new_syntax(source.decode("utf-8", "surrogateescape"))
                return ast.parse(older.encode("utf-8", "surrogateescape"))
            except (SyntaxError, ValueError):
                raise error from None


def _prune(node: ast.AST, depth: int) -> None:
    if depth > _MAX_DEPTH and isinstance(node, ast.expr) and not isinstance(node, _FORMATTING):
        node.__class__ = ast.Constant
        vars(node).update(value=None, kind=None)
    elif isinstance(node, ast.List | ast.Tuple | ast.Set):
        del node.elts[_MAX_ITEMS:]
    elif isinstance(node, ast.Dict):
        del node.keys[_MAX_ITEMS:]
        del node.values[_MAX_ITEMS:]
