"""Syntax trees of a size that can be worked on."""

import ast
import warnings

from .newer import as_older

_DEEPEST = 50
_LONGEST = 1000
_LEAVES = (ast.Name, ast.Constant)
_FORMATTING = (ast.JoinedStr, ast.FormattedValue)  # `ast.unparse` takes nothing else in their places


def children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, in a third of the time, and without `Load` and `Store`."""
    found: list[ast.AST] = []
    for name in () if isinstance(node, _LEAVES) else node._fields:
        value = getattr(node, name, None)
        if isinstance(value, list):
            found += [one for one in value if isinstance(one, ast.AST)]
        elif isinstance(value, ast.AST) and name != "ctx":
            found.append(value)
    return found


def parse(source: bytes) -> tuple[ast.Module, list[ast.AST]]:
    """The tree and its nodes. Long literals lose their ends, and expressions too deep to recurse on their insides."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
        except SyntaxError as error:
            try:
                tree = ast.parse(as_older(source.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape"))
            except (SyntaxError, ValueError):
                raise error from None
    nodes: list[ast.AST] = [tree]
    depths = [0]
    for node, depth in zip(nodes, depths, strict=True):
        if isinstance(node, ast.Constant):
            if isinstance(node.value, int) and node.value.bit_length() > 64:  # str() may refuse it
                node.value = None
            continue
        if depth > _DEEPEST and isinstance(node, ast.expr) and not isinstance(node, _FORMATTING):
            node.__class__ = ast.Constant
            vars(node).update(value=None, kind=None)
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            del node.elts[_LONGEST:]
        elif isinstance(node, ast.Dict):
            del node.keys[_LONGEST:], node.values[_LONGEST:]
        nodes += (inner := children(node))
        depths += [0 if isinstance(node, ast.stmt) else depth + 1] * len(inner)
    return tree, nodes
