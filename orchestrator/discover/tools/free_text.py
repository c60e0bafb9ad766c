"""Proposes `free_text`: the arguments that an agent words for itself, such as a reason or a note."""

import ast

from orchestrator.formats.names import words

from ..findings import FoundTool
from ..flow.scopes import Parameter, Scope

# A subject, a title or a message is often dictated by the user, and is then worth comparing.
_WORDS = {"reason", "note", "comment", "remark", "summary", "justification", "explanation", "rationale", "description"}
_NAMES_IN_A_TEXT_TYPE = {"str", "Optional", "Annotated", "Field", "None"}


def free_text_of(tool: FoundTool) -> list[str]:
    body = tool.body
    if body is None or tool.dispatched:
        return []
    names = []
    for parameter in body.given:
        is_given_by_the_model = tool.declared is None or parameter.name in tool.declared
        is_named_so = bool(_WORDS.intersection(words(parameter.name)[-1:]))
        if is_given_by_the_model and is_named_so and _is_text(parameter) and not _is_a_choice(body, parameter.name):
            names.append(parameter.name)
    return names


def _is_text(parameter: Parameter) -> bool:
    if parameter.annotation is None:
        return True
    names = {node.id for node in ast.walk(parameter.annotation) if isinstance(node, ast.Name)}
    return "str" in names and names <= _NAMES_IN_A_TEXT_TYPE


def _is_a_choice(body: Scope, name: str) -> bool:
    """Whether the tool compares the argument with something, or looks it up, as it would a reason from a list."""
    for node in ast.walk(body.node):
        tested: list[ast.expr] = []
        if isinstance(node, ast.Compare) and not all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            tested = [node.left, *node.comparators]
        elif isinstance(node, ast.Subscript):
            tested = [node.slice]
        elif isinstance(node, ast.Match):
            tested = [node.subject]
        if any(_is_the_text(expression, name) for expression in tested):
            return True
    return False


def _is_the_text(expression: ast.expr, name: str) -> bool:
    """Whether an expression is the argument, or that after methods such as `lower()`."""
    while isinstance(expression, ast.Call) and isinstance(expression.func, ast.Attribute):
        expression = expression.func.value
    return isinstance(expression, ast.Name) and expression.id == name
