"""Writes each tool as the contract reaches it."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .flow.scopes import FunctionNode, Scope
from .flow.values import Class, Instance, Library, Made
from .found import FoundTool
from .services import Services
from .sessions import state_parameter
from .vocabulary import Vocabulary
from .wiring import Wiring


def _outermost(scope: Scope | None) -> Scope | None:
    """The outermost function that is this scope or is around it."""
    found = None
    while scope:
        found, scope = scope if isinstance(scope.node, FunctionNode) else found, scope.parent
    return found


def instance_for(wiring: Wiring, method: Scope, ask: bool = True) -> dict[str, Any] | None:
    """What `inject` needs if a method is named through its class: an object for its `self`."""
    if method.given == method.parameters or method.decorated("classmethod") or not method.parent:
        return {}
    return wiring.made_from(method.parameters[0][0].arg, method.parent, ask)


def _from(wiring: Wiring, maker: Scope | None) -> dict[str, Any] | None:
    if maker and maker.name == "__init__":
        maker = maker.parent
    if not (maker and (entry := wiring.entry(maker))):
        return None
    if isinstance(maker.node, ast.ClassDef):
        return {"from": entry, "inject": wiring.inject(maker)}
    if not maker.results:
        return None
    return {"from": entry, "inject": {**(instance_for(wiring, maker) or {}), **(wiring.inject(maker) or {})}}


def _as_made(wiring: Wiring, made: Made) -> dict[str, Any] | None:
    """The framework's own object: by its name, in a list at the top of a module, or from the function that makes it."""
    if holder := wiring.global_holding(made):
        return {"entry": holder}
    for name, bindings in made.scope.bindings.items() if made.scope.parent is None else ():
        if name.isidentifier() and made in wiring.flow.items(wiring.flow.bound(bindings)):
            return {"from": wiring.entry(made.scope, name)}
    return _from(wiring, _outermost(made.scope))


def _reach(wiring: Wiring, tool: FoundTool, body: Scope) -> dict[str, Any] | None:
    key, entry = "dispatch" if tool.dispatched else "entry", wiring.entry(body)
    is_method = body.given != body.parameters and not body.decorated("classmethod")
    owner = tool.owner or (Instance(body.parent) if is_method and body.parent else None)
    if owner and (holder := wiring.global_holding(owner)):
        is_whole = tool.whole_object and body.name not in ("invoke", "run", "execute")
        return {key: holder if is_whole else f"{holder}.{body.name}"}
    if not owner:
        if entry or tool.dispatched:
            return {key: entry} if entry else None
        return (tool.made and _as_made(wiring, tool.made)) or _from(wiring, _outermost(body.parent))
    found_by_name = tool.whole_object or tool.name == body.name or getattr(body.node, "decorator_list", None)
    if found_by_name and not tool.dispatched:
        return _from(wiring, owner.scope)
    if tool.made and tool.made in wiring.flow.items(wiring.flow.returns(tool.made.scope)):
        return _as_made(wiring, tool.made)
    made = wiring.made_from(body.parameters[0][0].arg, owner.scope, ask=True) if is_method else {}
    return {key: entry, "inject": made} if entry and made is not None else None


def carried(wiring: Wiring, words: Vocabulary, body: Scope) -> Iterator[tuple[str, str, Scope]]:
    """Each context parameter of a tool: its name, the framework's wrapper, and the repo's class inside that."""
    for parameter, _ in body.given:
        types = wiring.flow.annotated(parameter.annotation, body.parent or body)
        if types and isinstance(types[0], Library) and words.means("contexts", types[0].dotted):
            yield from [(parameter.arg, types[0].dotted, one.scope) for one in types if isinstance(one, Class)][:1]


def _context(wiring: Wiring, words: Vocabulary, tool: FoundTool, body: Scope) -> dict[str, Any]:
    """Parameters that the model does not give: those that a framework wraps, and those that its schema leaves out."""
    found: dict[str, Any] = {}
    for name, _, cls in carried(wiring, words, body):
        found |= wiring.made_from(name, cls, ask=True) or {}
    if wiring.session and (parameter := state_parameter(wiring, body)):
        found[parameter] = wiring.session
    names = [one.arg for one, _ in body.given]
    if tool.dispatched:
        extra = [name for name in names if not re.search("name|tool|func|action|arg|input|param|payload", name)]
        return {**(wiring.inject(body, extra) or {}), **found}
    if tool.declared is None:
        return found
    extra = [name for name in names if name not in tool.declared and name not in found]
    memory = [name for name, world in wiring.draft.get("worlds").items() if world["kind"] == "in_process"]
    if memory and extra[:1] == names[:1] != []:
        found[extra.pop(0)] = f"world:{memory[0]}"
    return {**(wiring.inject(body, extra) or {}), **found}


def write_tools(wiring: Wiring, words: Vocabulary, services: Services, tools: Sequence[FoundTool]) -> None:
    draft = wiring.draft
    written: dict[str, dict[str, Any]] = {}
    for tool in tools:
        if tool.server:
            written[tool.name] = services.serving(tool, tool.server)
        elif tool.body and (keys := _reach(wiring, tool, tool.body)):
            keys["inject"] = {**_context(wiring, words, tool, tool.body), **(keys.get("inject") or {})}
            keys["schema"] = wiring.entry(*tool.schema_in) if tool.schema_in else None
            written[tool.name] = {key: value for key, value in keys.items() if value}
        else:
            why = (
                "cannot be named from outside its function"
                if tool.body
                else "is declared, but no function of the repo was found for it"
            )
            draft.ask(
                f"The tool {tool.name} {why}. How is it reached?",
                f"tools: {{{tool.name}: MODULE:FUNCTION}}",
                tool.where,
            )
    first = next(iter(written.values()), {})
    shared = {
        k: v
        for k, v in first.items()
        if len(written) > 1 and k not in ("entry", "http") and all(one.get(k) == v for one in written.values())
    }
    for key, value in shared.items():
        draft.put(("tool_defaults", key), value, tools[0].where)
    for tool in (tool for tool in tools if tool.name in written):
        own = {key: value for key, value in written[tool.name].items() if key not in shared}
        draft.put(("tools", tool.name), own["entry"] if list(own) == ["entry"] else own, tool.where)
