"""Writes each tool and agent as the contract reaches it."""

import ast
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from .flow.scopes import FunctionNode, Scope, is_main_guard, last_name
from .flow.source import Module, Where
from .flow.values import Class, Function, Instance, Library, Made
from .found import FoundTool
from .vocabulary import Vocabulary
from .wiring import Wiring

_MESSAGE = re.compile(r"(user_?)?(message|msg|input|query|question|prompt|request|text|task|instruction)(_text)?")
_RUNS = {"invoke", "ainvoke", "run", "run_sync", "run_async", "kickoff", "stream", "astream", "create"}
_MOST_AGENTS = 3


def _factory(wiring: Wiring, body: Scope) -> Scope | None:
    """The outermost function around a closure."""
    outermost, current = None, body.parent
    while current:
        outermost, current = current if isinstance(current.node, FunctionNode) else outermost, current.parent
    return outermost if outermost and not outermost.in_class and wiring.entry(outermost) else None


def _reach(wiring: Wiring, tool: FoundTool, body: Scope) -> dict[str, Any] | None:
    key = "dispatch" if tool.dispatched else "entry"
    owner = tool.owner or (
        Instance(body.parent)
        if body.in_class and body.parent and body.given != body.parameters and not body.decorated("classmethod")
        else None
    )
    if owner and (holder := wiring.global_holding(owner)):
        return {
            key: holder
            if tool.whole_object and body.name not in ("invoke", "run", "execute")
            else f"{holder}.{body.name}"
        }
    if not owner and (entry := wiring.entry(body)):
        return {key: entry}
    maker = owner.scope if owner else _factory(wiring, body)
    if not (maker and (entry := wiring.entry(maker))) or tool.dispatched:
        return None
    return {"from": entry, "inject": wiring.inject(maker)}


def _context(wiring: Wiring, words: Vocabulary, tool: FoundTool, body: Scope) -> dict[str, Any]:
    """Parameters that the model does not give: those that a framework wraps, and those that its schema leaves out."""
    found: dict[str, Any] = {}
    for parameter, _ in body.given:
        types = wiring.flow.annotated(parameter.annotation, body.parent or body)
        if any(isinstance(one, Library) and words.means("contexts", one.dotted) for one in types[:1]):
            for carried in [one.scope for one in types if isinstance(one, Class)][:1]:
                found |= wiring.made_from(parameter.arg, carried, ask=True) or {}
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


def write_tools(wiring: Wiring, words: Vocabulary, tools: Sequence[FoundTool]) -> None:
    draft, written = wiring.draft, {}
    for tool in tools:
        if tool.server:
            written[tool.name] = {"world": _server(wiring, tool.server)}
        elif tool.body and (keys := _reach(wiring, tool, tool.body)):
            keys["inject"] = {**_context(wiring, words, tool, tool.body), **(keys.get("inject") or {})}
            keys["schema"] = wiring.entry(*tool.schema_in) if tool.schema_in else None
            written[tool.name] = {key: value for key, value in keys.items() if value}
        else:
            why = (
                "cannot be named from outside its function"
                if tool.body
                else "has a schema, but no function was found for it"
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
        if len(written) > 1 and k != "entry" and all(one.get(k) == v for one in written.values())
    }
    for key, value in shared.items():
        draft.put(("tool_defaults", key), value, tools[0].where)
    for tool in (tool for tool in tools if tool.name in written):
        own = {key: value for key, value in written[tool.name].items() if key not in shared}
        draft.put(("tools", tool.name), own["entry"] if list(own) == ["entry"] else own, tool.where)


def _server(wiring: Wiring, server: Made | Instance) -> str:
    scope = (server.caller if isinstance(server, Instance) else None) or server.scope
    where, holder = scope.at(server.call or scope.node), wiring.global_holding(server)
    worlds = wiring.draft.get("worlds")
    name = next((name for name in worlds if wiring.draft.sources.get(("worlds", name, "kind")) == str(where)), None)
    if name:
        return str(name)
    name = f"server{sum(world['kind'] == 'mcp' for world in worlds.values()) + 1}".removesuffix("1")
    is_low_level = isinstance(server, Made) and server.dotted.endswith(".Server")
    if holder and not is_low_level:  # whatever transport its own start-up chooses, this one speaks stdio
        module, _, attribute = holder.partition(":")
        command = f"python -c {shlex.quote(f'from {module} import {attribute}; {attribute}.run()')}"
    else:
        command = _main_command(wiring, scope)
    stores = [other for other, world in worlds.items() if world["kind"] != "mcp"]
    wiring.draft.put(("worlds", name, "kind"), "mcp", where)
    wiring.draft.put(("worlds", name, "run"), command, where)
    if stores:
        wiring.draft.put(("worlds", name, "uses"), stores, where)
    return name


def _main_command(wiring: Wiring, scope: Scope) -> str:
    source = wiring.flow.source
    starters = [top for module, top in wiring.flow.tops.items() if scope.module in source.imported_by([module])]
    for top in sorted(starters, key=lambda top: top.module is not scope.module):
        if top.module.path.name == "__main__.py" or any(map(is_main_guard, top.module.tree.body)):
            return f"python -m {wiring.module(top).removesuffix('.__main__')}"
    for top in starters:
        for main in wiring.flow.named("main", top):
            if (
                isinstance(main, Function)
                and isinstance(main.scope.node, ast.FunctionDef)
                and not wiring.required(main.scope)
            ):
                return f"python -c {shlex.quote(f'from {wiring.module(main.scope)} import main; main()')}"
    wiring.draft.ask(
        "Which command starts the MCP server on stdio?", "worlds: {server: {run: COMMAND}}", scope.at(scope.node)
    )
    return f"python -m {wiring.module(scope)}"


def _agent_candidates(
    wiring: Wiring, words: Vocabulary, modules: Sequence[Module], bodies: set[Scope]
) -> Iterator[tuple[int, str, Any, Where]]:
    """Each with a rank; the lowest is likeliest."""
    flow = wiring.flow

    def is_agent(value: object) -> bool:
        return isinstance(value, Made) and words.means("agents", value.dotted)

    for top in (flow.tops[module] for module in modules):
        helpers = {
            node.id
            for call in top.calls
            for one in call.keywords
            for node in ast.walk(one)
            if isinstance(node, ast.Name)
        }
        for name, bindings in top.bindings.items():
            if name.startswith("_") or bindings[0].how == "import" or "." in name:
                continue
            for value in flow.bound(bindings)[:1]:
                where = top.at(bindings[0].node)
                if is_agent(value):
                    yield (
                        (1 if re.search("root|main|triage|orchestrat", name) else 5 if name in helpers else 2),
                        name,
                        wiring.entry(top, name),
                        where,
                    )
                elif isinstance(value, Function) and value.scope not in bodies and value.scope.parent is top:
                    function, needs = value.scope, [one for one, *_ in wiring.required(value.scope)]
                    if any(map(is_agent, flow.returns(function))):
                        if (inject := wiring.inject(function, ask=False)) is not None:
                            yield (
                                3,
                                name,
                                {"from": wiring.entry(function), **({"inject": inject} if inject else {})},
                                where,
                            )
                    elif len(needs) == 1 and _MESSAGE.fullmatch(needs[0]) and not function.node.decorator_list:  # type: ignore[attr-defined]
                        runs = any(last_name(call) in _RUNS for call in function.calls)
                        if runs or "agent" in str(top.module.path) or name in ("run", "chat", "respond", "reply"):
                            yield 0 if runs else 4, name, wiring.entry(function), where


def write_agents(wiring: Wiring, words: Vocabulary, tools: Sequence[FoundTool], modules: Sequence[Module]) -> None:
    source, bodies = wiring.flow.source, {tool.body for tool in tools if tool.body}
    homes = {*modules, *(body.module for body in bodies)}
    users = [
        one
        for one in source.modules.values()
        if one.path.is_relative_to(wiring.root) and not homes.isdisjoint(source.imported_by([one]))
    ]
    ranked = sorted(_agent_candidates(wiring, words, users, bodies), key=lambda found: found[0])
    best = [found for found in ranked if found[0] == ranked[0][0]]
    for _, name, keys, where in best[:_MOST_AGENTS]:
        wiring.draft.put(("agents", name), keys, where)
    if len(best) > 1:
        wiring.draft.ask(
            f"Which of {', '.join(name for _, name, *_ in best[:12])} is the agent? The first is the default."
        )
    elif not best:
        question = "Which function takes the user's message and returns the reply? Only `orch run` needs one."
        wiring.draft.ask(question, "agents: {current: MODULE:FUNCTION}")
