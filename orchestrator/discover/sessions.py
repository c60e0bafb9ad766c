"""The state of a session in Google's ADK, which tools change through `tool_context.state`, as a world."""

import ast
from collections.abc import Iterator, Sequence

from .flow.scopes import Scope, argument, last_name
from .flow.source import Where, is_sideline
from .flow.values import Entries, Function, Library
from .found import FoundTool
from .wiring import Wiring

SESSION = "session"


def state_parameter(wiring: Wiring, body: Scope) -> str | None:
    """ADK knows its context by the annotation or by the name."""
    for parameter, _ in body.given:
        types = wiring.flow.annotated(parameter.annotation, body.parent or body)[:1]
        dotted = next((one.dotted for one in types if isinstance(one, Library)), "")
        if (dotted.startswith("google.adk.") and dotted.endswith("Context")) or (
            parameter.arg == "tool_context" and not types
        ):
            return parameter.arg
    return None


def _openings(wiring: Wiring) -> Iterator[tuple[str | None, Where]]:
    """What the repo starts its sessions with, where that is a global dict or comes from a plain function."""
    flow = wiring.flow
    for scope in (one for one in flow.scopes if not is_sideline(one.module.path)):
        for call in (one for one in scope.calls if last_name(one) == "create_session"):
            state = argument(call, None, "state")
            if isinstance(state, ast.Call) and last_name(state) in ("copy", "deepcopy", "dict"):
                state = state.args[0] if state.args else getattr(state.func, "value", None)
            for maker in flow.values(state.func, scope) if isinstance(state, ast.Call) else ():
                if isinstance(maker, Function) and not maker.scope.in_class and not wiring.required(maker.scope):
                    yield _within_root(wiring, maker.scope), maker.scope.at(maker.scope.node)
            for value in flow.values(state, scope):
                if isinstance(value, Entries) and value.scope.parent is None:
                    for name, bindings in value.scope.bindings.items():
                        if bindings[0].node is value.node:
                            yield _within_root(wiring, value.scope, name), value.scope.at(value.node)


def _within_root(wiring: Wiring, scope: Scope, *attributes: str) -> str | None:
    is_ours = wiring.root.name == ".." or scope.module.path.is_relative_to(wiring.root)
    return wiring.entry(scope, *attributes) if is_ours else None


def write_session(wiring: Wiring, tools: Sequence[FoundTool], changed: Sequence[ast.AST]) -> None:
    """`changed` is all that the tools assign into."""
    takers = [tool for tool in tools if tool.body and state_parameter(wiring, tool.body)]
    parts = (part for node in changed for part in ast.walk(node))
    if not takers or not any(isinstance(part, ast.Attribute) and part.attr == "state" for part in parts):
        return
    entry, where = next((one for one in _openings(wiring) if one[0]), (None, takers[0].where))
    wiring.draft.put(("worlds", SESSION, "kind"), "in_process", takers[0].where)
    wiring.draft.put(("worlds", SESSION, "entry"), entry or "builtins:dict", where, "is the session's state")
    if not entry:
        fill = f"worlds: {{{SESSION}: {{entry: MODULE:MAPPING}}}}"
        wiring.draft.ask("The session's state starts empty. Do the tools expect anything in it?", fill, where)
    wiring.session = f"world:{SESSION}"
