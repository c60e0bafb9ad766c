"""Makes worlds of stores that are no database: the files that the tools write, and the objects that they change."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..findings import FoundTool
from ..flow.evaluate import Flow
from ..flow.scopes import Bound, Scope, argument, last_name
from ..flow.source import Where
from ..flow.values import Class, Entries, Library, LibraryObject
from ..wiring import Wiring
from .adk_session import SESSION_WORLD, write_session_world

_NOT_DATA = re.compile(r"\.log$|(token|credentials)\.(pickle|json)$")
_MUTATING_METHODS = {"append", "extend", "insert", "pop", "remove", "update", "setdefault", "clear"}


@dataclass(frozen=True)
class _Global:
    """A list or a dict at the top of a module."""

    scope: Scope
    name: str
    node: ast.AST

    @property
    def where(self) -> Where:
        return self.scope.at(self.node)


def write_in_process_worlds(wiring: Wiring, tools: Sequence[FoundTool]) -> None:
    """Write the worlds of tools that have no database, or ask where they keep their data."""
    draft = wiring.draft
    reached: list[Scope] = []
    for tool in tools:
        if tool.body:
            reached += wiring.calls.reached(tool.body)
    functions = list(dict.fromkeys(reached))

    changed: list[ast.AST] = []
    for function in functions:
        changed += _changed_by(function)
        for path, where in _files_written(wiring, function):
            draft.put(("worlds", "files", "kind"), "files", where)
            draft.add(("worlds", "files", "paths"), path, where)
    write_session_world(wiring, tools, changed)
    if any(world != SESSION_WORLD for world in draft.get("worlds")):
        return

    context = _changed_context_class(wiring, tools, changed)
    if context:
        wiring.state_classes[context] = "context"
        draft.put(("worlds", "context", "kind"), "in_process", context.where)
        draft.put(("worlds", "context", "entry"), wiring.entry(context), context.where, "is set by tools")

    has_world = bool(context or wiring.session)
    state = _state_entry(wiring, tools, _state_globals(wiring.flow, functions, only_changed=has_world))
    if state:
        entry, where = state
        draft.put(("worlds", "state", "kind"), "in_process", where)
        draft.put(("worlds", "state", "entry"), entry, where)
    elif not has_world:
        question = "No store was found, so only calls and replies can be graded. Where do the tools keep their data?"
        draft.ask(question, "worlds: {state: {kind: in_process, entry: MODULE:MAPPING}}")


def _files_written(wiring: Wiring, function: Scope) -> Iterator[tuple[str, Where]]:
    """Yield the data files under the working directory that a function writes, with `*` for what is not known."""
    for call in function.calls:
        for text in wiring.flow.texts(_written_path(wiring.flow, call, function), function):
            file = wiring.in_repo(text.by_default.replace("?", "*"))
            if file is None:
                continue
            path = posixpath.relpath(file, wiring.folder)
            if not path.startswith("..") and path != "*" and not _NOT_DATA.search(path):
                yield path, function.at(call)


def _written_path(flow: Flow, call: ast.Call, scope: Scope) -> ast.expr | None:
    """Return the expression for the file that a call writes, if it writes one."""
    name = last_name(call)
    owner = getattr(call.func, "value", None)
    if name in ("to_csv", "to_json"):
        return argument(call, 0)
    if name == "open":
        mode_position = 0 if owner else 1  # `path.open(mode)` or `open(path, mode)`.
        mode = flow.literal(argument(call, mode_position, "mode"), scope) or ""
        if re.search("[wa+]", mode):
            return owner or argument(call, 0)
    if name == "write_text":
        return owner or argument(call, 0)
    return None


def _changed_by(function: Scope) -> list[ast.AST]:
    """Return what a function assigns into, deletes from, or calls a method such as `append` on."""
    changed: list[ast.AST] = []
    for node in function.nodes:
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed.append(node)
        elif isinstance(node, ast.Call) and last_name(node) in _MUTATING_METHODS:
            changed.append(node.func.value if isinstance(node.func, ast.Attribute) else node)
    return changed


def _first_name(node: ast.AST) -> str:
    """Return `a` for `a.b[c].d(…)`."""
    if isinstance(node, ast.Call):
        return _first_name(node.func)
    if isinstance(node, ast.Subscript | ast.Attribute):
        return _first_name(node.value)
    return getattr(node, "id", "")


def _names_changed_by(function: Scope) -> set[str]:
    """Return the names that a function changes. After `order = ORDERS[key]`, a change to `order` changes `ORDERS`."""
    names = [_first_name(node) for node in _changed_by(function)]
    for name in names:  # The list grows as it is read.
        origins = {_first_name(binding.node) for binding in function.bindings.get(name, ())}
        names += origins.difference(names)
    return set(names)


def _changed_context_class(wiring: Wiring, tools: Sequence[FoundTool], changed: Sequence[ast.AST]) -> Scope | None:
    """Return the class, in the context that a framework hands to the tools, of which they set the most fields."""
    changed_names = {last_name(node) for node in changed}
    counts = {}
    for cls in _context_classes(wiring.flow, tools):
        count = len(changed_names.intersection(wiring.flow.members.fields(cls)))
        if count and not wiring.required(cls) and wiring.entry(cls):
            counts[cls] = count
    return max(counts, key=lambda cls: counts[cls], default=None)


def _context_classes(flow: Flow, tools: Sequence[FoundTool]) -> list[Scope]:
    """Return the repo's classes in the tools' context parameters, and then the classes of their fields."""
    classes = []
    for tool in tools:
        if tool.body is None:
            continue
        for parameter in tool.body.given:
            types = flow.annotated(parameter.annotation, tool.body.outer)
            if types and isinstance(types[0], Library) and "Context" in types[0].dotted:
                classes += [inner.scope for inner in types if isinstance(inner, Class)]
    field_classes = []
    for cls in classes:
        for field in flow.members.fields(cls).values():
            types = flow.annotated(field.node.annotation, field.scope)
            if types and isinstance(types[0], Class):
                field_classes.append(types[0].scope)
    return list(dict.fromkeys([*classes, *field_classes]))


def _state_globals(flow: Flow, functions: Sequence[Scope], only_changed: bool) -> list[_Global]:
    """Return the globals used by each function that changes something, or only those that it is seen to change."""
    found = []
    for function in functions:
        if not _changed_by(function):
            continue
        changed_names = _names_changed_by(function)
        for used in _globals_used(flow, function):
            if not only_changed or used.name in changed_names:
                found.append(used)
    return list(dict.fromkeys(found))


def _globals_used(flow: Flow, function: Scope) -> Iterator[_Global]:
    """Yield the lists and dicts at the top of a module that a function looks into."""
    own_globals = flow.module_scopes[function.module].bindings
    imported = [flow.module_scopes[module] for module in flow.source.imported_by([function.module])]
    parameters = {parameter.name for parameter in function.parameters}
    for node in function.nodes:
        container = _looked_into(node)
        if not isinstance(container, ast.Name | ast.Attribute):
            continue
        name = last_name(container)
        is_qualified = _first_name(container) != name
        if name in parameters or not (name in own_globals or is_qualified):
            continue
        for scope in imported:
            bindings = scope.bindings.get(name)
            if bindings and bindings[0].how is Bound.ASSIGNED and _is_collection(flow, bindings[0].node, scope):
                yield _Global(scope, name, bindings[0].node)


def _looked_into(node: ast.AST) -> ast.AST | None:
    """Return `x` for `x[…]`, `x.…` and `for … in x`."""
    if isinstance(node, ast.Subscript | ast.Attribute):
        return node.value
    return getattr(node, "iter", None)


def _is_collection(flow: Flow, node: ast.AST, scope: Scope) -> bool:
    """Say whether an expression is a list or a dict, written out or loaded."""
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.Dict | ast.List)
    return any(
        isinstance(value, Entries) or (isinstance(value, LibraryObject) and value.dotted.startswith("json.load"))
        for value in flow.values(node, scope)
    )


def _state_entry(wiring: Wiring, tools: Sequence[FoundTool], used: Sequence[_Global]) -> tuple[object, Where] | None:
    """Return the world's `entry`, and its place: a loader, one dict of tables, or each global as a table."""
    if _all_take_state_first(tools):
        loader = _nearest_loader(wiring, tools[0].where.file)
        if loader:
            return wiring.entry(loader), loader.where
    for found in used:
        if _is_dict_of_tables(wiring.flow, found.node, found.scope):
            return wiring.entry(found.scope, found.name), found.where
    if used:
        tables = {found.name.strip("_").lower(): wiring.entry(found.scope, found.name) for found in used}
        return tables, used[0].where
    return None


def _is_dict_of_tables(flow: Flow, node: ast.AST, scope: Scope) -> bool:
    """Say whether an expression is a dict of a few named collections, and not one collection of rows."""
    for value in flow.values(node, scope):
        if isinstance(value, Entries):
            keys = [flow.literal(key, value.scope) or "" for key, _ in value.pairs]
            return bool(keys) and all(key.isidentifier() and key.endswith("s") for key in keys)
    return False


def _all_take_state_first(tools: Sequence[FoundTool]) -> bool:
    """Say whether all the tools have the same first parameter, which their schemas leave out."""
    first_names = set()
    for tool in tools:
        if tool.body is None or not tool.body.given or tool.declared is None:
            return False
        first_name = tool.body.given[0].name
        if first_name in tool.declared:
            return False
        first_names.add(first_name)
    return len(first_names) == 1


def _nearest_loader(wiring: Wiring, file: str) -> Scope | None:
    """Return the function nearest to a file that takes no arguments and returns a dict of tables."""
    loaders = []
    for module_scope in wiring.flow.module_scopes.values():
        for bindings in module_scope.bindings.values():
            defined = [binding.scope.child(binding.node) for binding in bindings if binding.how is Bound.DEFINED]
            loaders += [scope for scope in defined if _is_loader(wiring, scope)]
    return max(loaders, key=lambda loader: len(posixpath.commonpath([file, loader.module.path])), default=None)


def _is_loader(wiring: Wiring, scope: Scope) -> bool:
    if not scope.is_function or wiring.required(scope):
        return False
    returned = [node.value for node in scope.nodes if isinstance(node, ast.Return) and node.value]
    return any(_is_dict_of_tables(wiring.flow, value, scope) for value in returned)
