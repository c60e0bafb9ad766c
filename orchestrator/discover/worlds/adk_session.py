"""Makes a world of a session's state in Google's ADK, which tools change through `tool_context.state`."""

import ast
from collections.abc import Iterator, Sequence

from ..findings import FoundTool
from ..flow.evaluate import Flow
from ..flow.scopes import Scope, argument, last_name
from ..flow.source import ABOVE_REPO, Where, is_sideline
from ..flow.values import Entries, Function, Library
from ..wiring import Wiring

SESSION_WORLD = "session"


def state_parameter(flow: Flow, body: Scope) -> str | None:
    """Return the parameter through which ADK gives a tool its context. ADK goes by the annotation or by the name."""
    for parameter in body.given:
        match flow.annotated(parameter.annotation, body.outer):
            case [] if parameter.name == "tool_context":
                return parameter.name
            case [Library(dotted=dotted), *_] if dotted.startswith("google.adk.") and dotted.endswith("Context"):
                return parameter.name
    return None


def write_session_world(wiring: Wiring, tools: Sequence[FoundTool], changed: Sequence[ast.AST]) -> None:
    """Write the world if the tools change the state. `changed` is every expression that they assign into."""
    tools_with_state = [tool for tool in tools if tool.body and state_parameter(wiring.flow, tool.body)]
    if not tools_with_state or not any(map(_mentions_state, changed)):
        return
    draft = wiring.draft
    tool_where = tools_with_state[0].where
    initial = _initial_state(wiring)
    entry, where = initial or ("builtins:dict", tool_where)
    draft.put(("worlds", SESSION_WORLD, "kind"), "in_process", tool_where)
    draft.put(("worlds", SESSION_WORLD, "entry"), entry, where, "is the session's state")
    if initial is None:
        fill = f"worlds: {{{SESSION_WORLD}: {{entry: MODULE:MAPPING}}}}"
        draft.ask("The session's state starts empty. Do the tools expect anything in it?", fill, where)
    wiring.session = f"world:{SESSION_WORLD}"


def _mentions_state(expression: ast.AST) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr == "state" for node in ast.walk(expression))


def _initial_state(wiring: Wiring) -> tuple[str, Where] | None:
    """Return the entry of what the repo starts its sessions with, and its place in the source."""
    for scope in wiring.flow.scopes:
        if is_sideline(scope.module.path):
            continue
        for call in scope.calls:
            if last_name(call) == "create_session":
                for entry, where in _entries_of_state(wiring, argument(call, None, "state"), scope):
                    if entry:
                        return entry, where
    return None


def _entries_of_state(wiring: Wiring, state: ast.expr | None, scope: Scope) -> Iterator[tuple[str | None, Where]]:
    """Yield the plain functions that the state comes from, and the global dicts that it is or is a copy of."""
    flow = wiring.flow
    if isinstance(state, ast.Call) and last_name(state) in ("copy", "deepcopy", "dict"):
        state = state.args[0] if state.args else getattr(state.func, "value", None)
    if isinstance(state, ast.Call):
        for callee in flow.values(state.func, scope):
            if isinstance(callee, Function) and not callee.scope.in_class and not wiring.required(callee.scope):
                yield _entry_under_root(wiring, callee.scope), callee.scope.where
    for value in flow.values(state, scope):
        if isinstance(value, Entries) and value.scope.parent is None:
            for name, bindings in value.scope.bindings.items():
                if bindings[0].node is value.node:
                    yield _entry_under_root(wiring, value.scope, name), value.scope.at(value.node)


def _entry_under_root(wiring: Wiring, scope: Scope, *attributes: str) -> str | None:
    if wiring.root == ABOVE_REPO or scope.module.path.is_relative_to(wiring.root):
        return wiring.entry(scope, *attributes)
    return None
