"""Writes each tool as the contract reaches it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..findings import Draft, FoundTool, Keys, short_form, without_empty
from ..flow.evaluate import Flow
from ..flow.scopes import Scope
from ..flow.values import Class, Instance, Library, LibraryObject
from ..injection import inject, inject_made_by, inject_self
from ..vocabulary import Vocabulary
from ..wiring import Wiring
from ..worlds.adk_session import state_parameter
from ..worlds.services import Services
from .free_text import free_text_of

_DISPATCH_PARAMETER = re.compile("name|tool|func|action|arg|input|param|payload")


@dataclass(frozen=True)
class ContextParameter:
    """A parameter through which a framework hands a tool the run's context, as in `ctx: RunContext[Customer]`."""

    name: str
    wrapper: str
    """The dotted name of the framework's class."""
    cls: Scope
    """The repo's class inside it."""


def context_parameters(flow: Flow, vocabulary: Vocabulary, body: Scope) -> Iterator[ContextParameter]:
    for parameter in body.given:
        types = flow.annotated(parameter.annotation, body.outer)
        if types and isinstance(types[0], Library) and vocabulary.means("contexts", types[0].dotted):
            classes = [inner.scope for inner in types if isinstance(inner, Class)]
            if classes:
                yield ContextParameter(parameter.name, types[0].dotted, classes[0])


def write_tools(wiring: Wiring, vocabulary: Vocabulary, services: Services, tools: Sequence[FoundTool]) -> None:
    """Write `tools` and `tool_defaults`, and ask about each tool that cannot be reached."""
    draft = wiring.draft
    reached: dict[str, Keys] = {}
    for tool in tools:
        if tool.server:
            keys: Keys | None = services.tool_keys(tool, tool.server)
        else:
            keys = _in_process_keys(wiring, vocabulary, tool)
        if keys is None:
            _ask_how_reached(draft, tool)
        else:
            reached[tool.name] = {**keys, **without_empty({"free_text": free_text_of(tool)})}

    defaults = _shared_keys(list(reached.values()))
    for key, value in defaults.items():
        draft.put(("tool_defaults", key), value, tools[0].where)
    for tool in tools:
        if tool.name in reached:
            own = {key: value for key, value in reached[tool.name].items() if key not in defaults}
            draft.put(("tools", tool.name), short_form(own), tool.where)


def _ask_how_reached(draft: Draft, tool: FoundTool) -> None:
    if tool.body:
        problem = "cannot be named from outside its function"
    else:
        problem = "is declared, but no function of the repo was found for it"
    fill = f"tools: {{{tool.name}: MODULE:FUNCTION}}"
    draft.ask(f"The tool {tool.name} {problem}. How is it reached?", fill, tool.where)


def _shared_keys(tools: list[Keys]) -> Keys:
    if len(tools) < 2:
        return {}
    shared = {}
    for key, value in tools[0].items():
        if key not in ("entry", "http", "free_text") and all(tool.get(key) == value for tool in tools):
            shared[key] = value
    return shared


def _in_process_keys(wiring: Wiring, vocabulary: Vocabulary, tool: FoundTool) -> Keys | None:
    if tool.body is None:
        return None
    keys = _reaching_keys(wiring, tool, tool.body)
    if keys is None:
        return None
    for_its_owner = keys.get("inject") or {}
    keys["inject"] = {**_inject_parameters(wiring, vocabulary, tool, tool.body), **for_its_owner}
    if tool.schema_in:
        keys["schema"] = wiring.entry(*tool.schema_in)
    return without_empty(keys)


def _reaching_keys(wiring: Wiring, tool: FoundTool, body: Scope) -> Keys | None:
    """Return the `entry`, `dispatch` or `from` of a tool, with the `inject` that it takes to get that far."""
    key = "dispatch" if tool.dispatched else "entry"
    if tool.owner:
        return _method_keys(wiring, key, tool, body, tool.owner)
    if body.takes_self:
        return _method_keys(wiring, key, tool, body, Instance(body.outer))
    entry = wiring.entry(body)
    if entry:
        return {key: entry}
    if tool.dispatched:
        return None
    if tool.wrapper:
        keys = _wrapper_keys(wiring, tool.wrapper)
        if keys:
            return keys
    return _factory_keys(wiring, _outermost_function(body.parent))


def _method_keys(wiring: Wiring, key: str, tool: FoundTool, body: Scope, owner: Instance) -> Keys | None:
    holder = wiring.global_holding(owner)
    if holder:
        if tool.whole_object and body.name not in ("invoke", "run", "execute"):
            return {key: holder}
        return {key: f"{holder}.{body.name}"}
    is_found_by_name = tool.whole_object or tool.name == body.name or body.decorators
    if is_found_by_name and not tool.dispatched:
        return _factory_keys(wiring, owner.scope)
    if tool.wrapper and tool.wrapper in wiring.flow.items(wiring.flow.returns(tool.wrapper.scope)):
        return _wrapper_keys(wiring, tool.wrapper)
    for_self: Keys | None = {}
    if body.takes_self:
        for_self = inject_made_by(wiring, body.parameters[0].name, owner.scope)
    entry = wiring.entry(body)
    if entry is None or for_self is None:
        return None
    return {key: entry, "inject": for_self}


def _wrapper_keys(wiring: Wiring, wrapper: LibraryObject) -> Keys | None:
    """Reach the framework's own object: by its name, in a list at the top of a module, or from what makes it."""
    holder = wiring.global_holding(wrapper)
    if holder:
        return {"entry": holder}
    if wrapper.scope.parent is None:
        for name, bindings in wrapper.scope.bindings.items():
            if name.isidentifier() and wrapper in wiring.flow.items(wiring.flow.bound(bindings)):
                return {"from": wiring.entry(wrapper.scope, name)}
    return _factory_keys(wiring, _outermost_function(wrapper.scope))


def _outermost_function(scope: Scope | None) -> Scope | None:
    """Return the outermost function that is this scope or is around it."""
    outermost = None
    while scope:
        if scope.is_function:
            outermost = scope
        scope = scope.parent
    return outermost


def _factory_keys(wiring: Wiring, factory: Scope | None) -> Keys | None:
    if factory is None:
        return None
    if factory.name == "__init__":
        factory = factory.outer
    entry = wiring.entry(factory)
    if entry is None:
        return None
    if factory.is_class:
        return {"from": entry, "inject": inject(wiring, factory)}
    if not factory.results:
        return None
    for_self = inject_self(wiring, factory) or {}
    arguments = inject(wiring, factory) or {}
    return {"from": entry, "inject": {**for_self, **arguments}}


def _inject_parameters(wiring: Wiring, vocabulary: Vocabulary, tool: FoundTool, body: Scope) -> Keys:
    """Supply the parameters that the model does not give: the framework's context, and what the schema leaves out."""
    context: Keys = {}
    for parameter in context_parameters(wiring.flow, vocabulary, body):
        context |= inject_made_by(wiring, parameter.name, parameter.cls) or {}
    if wiring.session:
        session_parameter = state_parameter(wiring.flow, body)
        if session_parameter:
            context[session_parameter] = wiring.session

    names = [parameter.name for parameter in body.given]
    if tool.dispatched:
        missing = [name for name in names if not _DISPATCH_PARAMETER.search(name)]
    elif tool.declared is None:
        return context
    else:
        missing = [name for name in names if name not in tool.declared and name not in context]
        states = [name for name, world in wiring.draft.get("worlds").items() if world["kind"] == "in_process"]
        if states and missing and missing[0] == names[0]:  # The tool takes the state as its first argument.
            context[missing.pop(0)] = f"world:{states[0]}"
    supplied = inject(wiring, body, missing) or {}
    return {**supplied, **context}
