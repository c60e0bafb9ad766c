"""What running a piece of SQL or Python would do to a database."""

import ast
import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache

from ..flow.call_graph import CallGraph
from ..flow.evaluate import Flow
from ..flow.scopes import Scope, last_name

_CREATES_TABLE = re.compile(r"(?i)\bCREATE\s+(VIRTUAL\s+)?TABLE\b")
_INSERTS_ROWS = re.compile(r"(?i)\b(INSERT\s+(OR\s+\w+\s+)?INTO|^COPY\s)", re.MULTILINE)
# The body of a trigger or of a stored function does not run when it is defined.
_STORED_CODE = re.compile(r"(?is)\bTRIGGER\b[^;]{0,1000}?\bBEGIN\b.{0,20000}?;\s*END\b|\bAS\s+(\$\w*\$).{0,20000}?\1")
_MAKES_TABLES = {"create_all", "create_tables", "generate_schemas", "to_sql"}
_ADDS_ROWS = {"add_all", "bulk_save_objects", "bulk_create", "to_sql"}
_BLOCKS = {"input", "run_app", "serve", "run_demo_loop", "kickoff", "invoke", "ainvoke", "launch", "mainloop"}
_STARTS_SERVER = re.compile(r"(uvicorn|app|mcp|server|agent)\.run")


class Effect(Enum):
    """Something that code does, which decides whether it can be a build step."""

    SCHEMA = auto()  # It makes tables.
    ROWS = auto()  # It inserts rows.
    BLOCKS = auto()  # It starts the agent or a server, or waits for a person.


def sql_effects(sql: str) -> set[Effect]:
    executed = _STORED_CODE.sub("", sql)
    effects = set()
    if _CREATES_TABLE.search(executed):
        effects.add(Effect.SCHEMA)
    if _INSERTS_ROWS.search(executed):
        effects.add(Effect.ROWS)
    return effects


class CodeEffects:
    """Finds the effects of the repo's Python."""

    def __init__(self, flow: Flow, calls: CallGraph) -> None:
        self._flow = flow
        self._calls = calls
        self.of_body = cache(self._of_body)
        self.of_function = cache(self._of_function)

    def of_nodes(self, nodes: Sequence[ast.AST], scope: Scope) -> set[Effect]:
        """Return the effects of these nodes, and of all the functions that they lead to."""
        effects = self._direct(nodes, scope)
        for function in self._calls.of(nodes, scope):
            effects |= self.of_function(function)
        return effects

    def _of_body(self, function: Scope) -> set[Effect]:
        """Return the effects of a function's own statements."""
        return self._direct(function.nodes, function)

    def _of_function(self, function: Scope) -> set[Effect]:
        """Return the effects of a function, and of all the functions that it leads to."""
        effects: set[Effect] = set()
        for reached in self._calls.reached(function):
            effects |= self.of_body(reached)
        return effects

    def _direct(self, nodes: Sequence[ast.AST], scope: Scope) -> set[Effect]:
        effects = set()
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr in _MAKES_TABLES:
                effects.add(Effect.SCHEMA)
            elif isinstance(node, ast.Call):
                effects |= self._of_call(node, scope)
        return effects

    def _of_call(self, call: ast.Call, scope: Scope) -> set[Effect]:
        name = last_name(call)
        if call.args and ("exec" in name or name == "text"):
            sql = " ".join(text.by_default for text in self._flow.texts(call.args[0], scope))
            if name == "executescript" and not sql:  # A script that is read from a file is usually the schema.
                return {Effect.SCHEMA}
            return sql_effects(sql)
        if name in _ADDS_ROWS or (name == "add" and re.search("sess|db", ast.unparse(call.func))):
            return {Effect.ROWS}
        if name in _BLOCKS or (name == "run" and _STARTS_SERVER.fullmatch(ast.unparse(call.func))):
            return {Effect.BLOCKS}
        return set()
