"""Evaluates calls, subscripts and operators."""

import ast
from collections.abc import Iterator
from functools import partial

from . import texts
from .evaluator import Evaluator
from .memo import MAX_VALUES
from .scopes import Scope, argument
from .values import Class, Entries, Function, Instance, Items, Library, LibraryObject, Setting, Text, Value

PASSES_THROUGH = {"list", "tuple", "set", "sorted", "dict", "copy.copy", "copy.deepcopy", "functools.partial"}
"""The calls whose result can stand for their first argument."""


def call_values(flow: Evaluator, call: ast.Call, scope: Scope) -> Iterator[Value]:
    if isinstance(call.func, ast.Attribute):
        for owner in flow.values(call.func.value, scope):
            yield from _builtin_method_values(flow, owner, call.func.attr, call, scope)
    for callee in flow.values(call.func, scope):
        if isinstance(callee, Function):
            yield from flow.returns(callee.scope, (call, scope))
        elif isinstance(callee, Class):
            yield Instance(callee.scope, call, scope)
        elif isinstance(callee, Library | LibraryObject):
            yield from _library_call_values(flow, callee.dotted, call, scope)


def _builtin_method_values(flow: Evaluator, owner: Value, method: str, call: ast.Call, scope: Scope) -> list[Value]:
    """Return what a method of a string, a path, a list or a dict gives."""
    if isinstance(owner, Text):
        return list(texts.method_text(owner, method, call, partial(flow.texts, scope=scope)))
    key = argument(call, 0)
    if isinstance(owner, Entries) and method == "get" and isinstance(key, ast.Constant):
        entry = flow.entry(owner, str(key.value))
        if entry:
            return flow.values(entry, owner.scope)
        return flow.values(argument(call, 1), scope)
    if not isinstance(owner, Items | Entries):
        return []
    if method in ("get", "pop"):
        return list(flow.items([owner]))
    return [owner]


def _library_call_values(flow: Evaluator, dotted: str, call: ast.Call, scope: Scope) -> Iterator[Value]:
    as_text = texts.library_text(dotted, call, partial(flow.texts, scope=scope), scope.at(call))
    if as_text is not None:
        yield from as_text
    elif dotted in PASSES_THROUGH and call.args:
        yield from flow.values(call.args[0], scope)
    elif dotted == "dict":
        pairs = tuple((ast.Constant(keyword.arg), keyword.value) for keyword in call.keywords)
        yield Entries(pairs, scope, call)
    elif dotted.endswith(".Depends"):
        for factory in flow.values(argument(call, 0), scope):
            if isinstance(factory, Function):
                yield from flow.returns(factory.scope)
    else:
        yield LibraryObject(dotted, call, scope)


def subscript_values(flow: Evaluator, node: ast.Subscript, scope: Scope) -> Iterator[Value]:
    keys = flow.texts(node.slice, scope)
    key = keys[0].literal if len(keys) == 1 else None
    if isinstance(node.value, ast.Attribute) and node.value.attr == "parents" and key and key.isdigit():
        yield from texts.parent(flow.texts(node.value.value, scope), int(key) + 1)
    for owner in flow.values(node.value, scope):
        if owner == Library("os.environ"):
            yield from texts.setting(flow.texts(node.slice, scope), [], scope.at(node), required=True)
        elif isinstance(owner, Entries) and key is not None and not key.isdigit():
            yield from flow.values(flow.entry(owner, key), owner.scope)
        elif isinstance(owner, Items | Entries) and isinstance(node.slice, ast.Slice):
            yield owner
        elif isinstance(owner, Items | Entries):
            yield from flow.items([owner])
        elif isinstance(owner, Library | Class):  # A generic class, as in `Agent[Context]`.
            yield owner


def boolean_values(flow: Evaluator, node: ast.BoolOp, scope: Scope) -> list[Value]:
    """Return the values of all the operands, except that `os.getenv("X") or "default"` is one setting."""
    values: list[Value] = []
    for operand in node.values:
        values += flow.values(operand, scope)
    match values:
        case [Text(parts=(Setting(default=None) as read,)), Text() as default]:
            return list(texts.setting([Text((read.name,))], [default], read.where))
    return values


def binary_values(flow: Evaluator, node: ast.BinOp, scope: Scope) -> list[Value]:
    """Return the collections that an operator combines, or else the strings or paths that it joins."""
    operands = [*flow.values(node.left, scope), *flow.values(node.right, scope)]
    collections: list[Value] = [value for value in operands if isinstance(value, Items | Entries)]
    if collections:
        return collections
    sides = [flow.texts(node.left, scope), flow.texts(node.right, scope)]
    if not any(sides):
        return []
    separator = "/" if isinstance(node.op, ast.Div) else ""
    return list(texts.join(sides, separator))


def collection_value(flow: Evaluator, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> Items:
    by_position = []
    all_values: list[Value] = []
    for element in node.elts[:MAX_VALUES]:
        values = flow.values(element, scope)
        if isinstance(element, ast.Starred):
            values = list(flow.items(values))
        by_position.append(values)
        all_values += values
    distinct = tuple(dict.fromkeys(all_values))
    if isinstance(node, ast.Tuple) and not any(isinstance(element, ast.Starred) for element in node.elts):
        return Items(distinct, tuple(by_position))
    return Items(distinct)


def dict_values(flow: Evaluator, node: ast.Dict, scope: Scope) -> Iterator[Value]:
    """Yield the entries that are written out, and then each dict that is taken in with `**`."""
    yield Entries.of_literal(node, scope)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            yield from flow.values(value, scope)
