"""Stores that are no database: the agent's own dicts and lists, and the files that its tools write."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from .building import Calls
from .flow.scopes import Scope, argument, last_name
from .flow.values import Class, Entries, Function, Library, Made
from .found import FoundTool
from .sessions import SESSION, write_session
from .wiring import Wiring

_NOT_DATA = re.compile(r"\.log$|(token|credentials)\.(pickle|json)$")
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "update", "setdefault", "clear"}


def _base_name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _changed(scope: Scope) -> list[ast.AST]:
    """What a function assigns into, deletes from, or calls a method such as `append` on."""
    return [
        node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else node
        for node in scope.nodes
        if (isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.Call) and last_name(node) in _MUTATORS)
    ]


def _names_changed(scope: Scope) -> set[str]:
    """With those that they were taken from: after `order = ORDERS[key]`, changing one changes the other."""
    names = [_base_name(node) for node in _changed(scope)]
    for name in names:
        sources = {_base_name(binding.node) for binding in scope.bindings.get(name, ())}
        names += sources.difference(names)
    return set(names)


def _context_state(wiring: Wiring, tools: Sequence[FoundTool], scopes: Sequence[Scope]) -> Scope | None:
    """The class, in the context that a framework hands to the tools, whose fields they set."""
    flow = wiring.flow
    annotations = (
        flow.annotated(parameter.annotation, tool.body.parent or tool.body)
        for tool in tools
        if tool.body and not tool.server
        for parameter, _ in tool.body.given
    )
    classes = [
        one.scope
        for types in annotations
        if types and isinstance(types[0], Library) and "Context" in types[0].dotted
        for one in types
        if isinstance(one, Class)
    ]
    classes += [
        one.scope
        for cls in dict.fromkeys(classes)
        for node, scope in flow.members.fields(cls).values()
        for one in flow.annotated(node.annotation, scope)[:1]
        if isinstance(one, Class)
    ]
    changed = {
        last_name(node.value if isinstance(node, ast.Subscript) else node) for one in scopes for node in _changed(one)
    }
    counts = {cls: len(changed.intersection(flow.members.fields(cls))) for cls in classes if not wiring.required(cls)}
    return max(
        (cls for cls, count in counts.items() if count and wiring.entry(cls)), key=counts.__getitem__, default=None
    )


def _globals_used(wiring: Wiring, scope: Scope) -> Iterator[tuple[Scope, str, ast.AST]]:
    """The lists and dicts at the top of a module that a function looks into."""
    top = wiring.flow.tops[scope.module]
    imported = [wiring.flow.tops[one] for one in wiring.flow.source.imported_by([scope.module])]
    for node in scope.nodes:
        inner = node.value if isinstance(node, ast.Subscript | ast.Attribute) else getattr(node, "iter", None)
        if not isinstance(inner, ast.Name | ast.Attribute):
            continue
        if (name := last_name(inner)) in [one.arg for one, _ in scope.parameters]:
            continue
        for home in imported if name in top.bindings or _base_name(inner) != name else ():
            for binding in home.bindings.get(name, [])[:1]:
                if binding.how == "is" and (
                    isinstance(binding.node, ast.Dict | ast.List) or _is_loaded(wiring, binding.node, home)
                ):
                    yield home, name, binding.node


def _is_loaded(wiring: Wiring, node: ast.AST, scope: Scope) -> bool:
    return isinstance(node, ast.Call) and any(
        isinstance(one, Entries) or (isinstance(one, Made) and one.dotted.startswith("json.load"))
        for one in wiring.flow.values(node, scope)
    )


def _is_database(wiring: Wiring, node: ast.AST, scope: Scope) -> bool:
    """A dict of a few named collections, and not one collection of rows."""
    values = [one for one in wiring.flow.values(node, scope) if isinstance(one, Entries)]
    keys = [wiring.flow.literal(key, one.scope) or "" for one in values[:1] for key, _ in one.pairs]
    return bool(keys) and all(key.isidentifier() and key.endswith("s") for key in keys)


def _loader(wiring: Wiring, tools: Sequence[FoundTool]) -> Scope | None:
    """Where every tool takes the state as its first argument: the nearest function that returns its collections."""
    firsts = {
        tool.body.given[0][0].arg if tool.body and tool.body.given and tool.declared is not None else None
        for tool in tools
    }
    if len(firsts) != 1 or None in firsts or any(set(tool.declared or ()) & firsts for tool in tools):
        return None
    near = PurePosixPath(tools[0].where.file)
    loaders = [
        value.scope
        for top in wiring.flow.tops.values()
        for value in wiring.flow.bound(
            one for bindings in top.bindings.values() for one in bindings if one.how == "defined"
        )
        if isinstance(value, Function) and not wiring.required(value.scope)
        if any(
            isinstance(one, ast.Return) and one.value and _is_database(wiring, one.value, value.scope)
            for one in value.scope.nodes
        )
    ]
    return max(loaders, key=lambda one: len(posixpath.commonpath([near, one.module.path])), default=None)


def _files_written(wiring: Wiring, scope: Scope) -> Iterator[tuple[str, ast.Call]]:
    for call in scope.calls:
        name, owner = last_name(call), getattr(call.func, "value", None)
        mode = wiring.flow.literal(argument(call, 0 if owner else 1, "mode"), scope) or ""
        if name == "write_text" or (name == "open" and set(mode) & set("wa+")) or name in ("to_csv", "to_json"):
            for text in wiring.flow.texts(owner if owner and not name.startswith("to_") else argument(call, 0), scope):
                file = wiring.in_repo(text.usual.replace("?", "*"))
                path = posixpath.relpath(file, wiring.folder) if file else ".."
                if not path.startswith("..") and path != "*" and not _NOT_DATA.search(path):
                    yield path, call


def write_memory(wiring: Wiring, calls: Calls, tools: Sequence[FoundTool]) -> None:
    draft = wiring.draft
    scopes = list(
        dict.fromkeys(scope for tool in tools if tool.body and not tool.server for scope in calls.reached(tool.body))
    )
    for scope in scopes:
        for path, call in _files_written(wiring, scope):
            draft.put(("worlds", "files", "kind"), "files", scope.at(call))
            draft.add(("worlds", "files", "paths"), path, scope.at(call))
    write_session(wiring, tools, [node for scope in scopes for node in _changed(scope)])
    if set(draft.get("worlds")) - {SESSION}:
        return
    if context := _context_state(wiring, tools, scopes):
        wiring.states[context] = "context"
        draft.put(("worlds", "context", "kind"), "in_process", context.at(context.node))
        draft.put(("worlds", "context", "entry"), wiring.entry(context), context.at(context.node), "is set by tools")
    used = {
        (home, name): node
        for scope in scopes
        if _changed(scope)
        for home, name, node in _globals_used(wiring, scope)
        if not (context or wiring.session) or name in _names_changed(scope)
    }
    whole = [(home, name, node) for (home, name), node in used.items() if _is_database(wiring, node, home)]
    entry: object = None
    if loader := _loader(wiring, tools):
        entry, where = wiring.entry(loader), loader.at(loader.node)
    elif whole:
        entry, where = wiring.entry(*whole[0][:2]), whole[0][0].at(whole[0][2])
    elif used:
        entry = {name.strip("_").lower(): wiring.entry(home, name) for home, name in used}
        where = next(home.at(node) for (home, _), node in used.items())
    if entry:
        draft.put(("worlds", "state", "kind"), "in_process", where)
        draft.put(("worlds", "state", "entry"), entry, where)
    elif not (context or wiring.session):
        question = "No store was found, so only calls and replies can be graded. Where do the tools keep their data?"
        draft.ask(question, "worlds: {state: {kind: in_process, entry: MODULE:MAPPING}}")
