"""How a store's schema and seed are made. orch never writes a schema: it names the repo's own way, or asks."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from .flow.evaluate import Flow
from .flow.scopes import FunctionNode, Scope, is_main_guard, last_name
from .flow.source import Module, Where, closure
from .flow.values import Class, Function
from .wiring import Wiring

_CREATES = re.compile(r"(?i)\bCREATE\s+(VIRTUAL\s+)?TABLE\b")
_INSERTS = re.compile(r"(?i)\b(INSERT\s+(OR\s+\w+\s+)?INTO|^COPY\s)", re.MULTILINE)
_RUN_LATER = re.compile(r"(?is)\bTRIGGER\b[^;]{0,1000}?\bBEGIN\b.{0,20000}?;\s*END\b|\bAS\s+(\$\w*\$).{0,20000}?\1")
_SETS_UP = re.compile(
    r"(?i)seed|populat|init|setup|set_up|bootstrap|ensure|create_(all|table|db|database|schema)|migrat|lifespan|startup|fixture|load_sample|reset_d"
)
_MAKES_TABLES = {"create_all", "create_tables", "generate_schemas", "to_sql"}
_ADDS_ROWS = {"add_all", "bulk_save_objects", "bulk_create", "to_sql"}
_NEVER_ENDS = {"input", "run_app", "serve", "run_demo_loop", "kickoff", "invoke", "ainvoke", "launch", "mainloop"}


class Calls:
    """Which of the repo's functions each one leads to."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.direct = cache(self._direct)
        self.effects = cache(self._effects)
        self._of_body = cache(lambda scope: self.own_effects(scope.nodes, scope))

    def of(self, nodes: Sequence[ast.AST], scope: Scope) -> Iterator[Scope]:
        defined = self._flow.members.defined
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            # `run_sync(create)` calls what it is given. To follow every call's arguments would be most of the work.
            parts = (call.func, *call.args) if "run" in last_name(call) else (call.func,)
            own = (part for part in parts if not isinstance(part, ast.Attribute) or part.attr in defined)
            for callee in (one for part in own for one in self._flow.values(part, scope)):
                if isinstance(callee, Function):
                    yield callee.scope
                elif isinstance(callee, Class):
                    yield from (
                        one
                        for name, one in self._flow.members.methods(callee.scope).items()
                        if name in ("__init__", "__post_init__")
                    )

    def _direct(self, scope: Scope) -> list[Scope]:
        return list(dict.fromkeys(self.of(scope.nodes, scope)))

    def reached(self, *starts: Scope) -> list[Scope]:
        return closure(starts, self.direct)

    def own_effects(self, nodes: Sequence[ast.AST], scope: Scope) -> set[str]:
        """`schema`, `rows`, and `runs` for something that starts the agent or waits for a person."""
        found = {"schema" for node in nodes if isinstance(node, ast.Attribute) and node.attr in _MAKES_TABLES}
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            name = last_name(call)
            if call.args and ("exec" in name or name == "text"):
                sql = " ".join(text.usual for text in self._flow.texts(call.args[0], scope))
                found |= sql_effects(sql) if sql or name != "executescript" else {"schema"}
            if name in _ADDS_ROWS or (name == "add" and re.search("sess|db", ast.unparse(call.func))):
                found.add("rows")
            is_server = name == "run" and re.fullmatch(r"(uvicorn|app|mcp|server|agent)\.run", ast.unparse(call.func))
            if name in _NEVER_ENDS or is_server:
                found.add("runs")
        return found

    def _effects(self, scope: Scope) -> set[str]:
        return {effect for one in self.reached(scope) for effect in self._of_body(one)}


@dataclass(frozen=True)
class Way:
    step: dict[str, Any]
    effects: set[str]
    where: Where
    rank: int
    """Among ways with the same effects, the lowest is taken."""
    scope: Scope


def _statements(wiring: Wiring, calls: Calls, top: Scope) -> Iterator[Way]:
    """What a module does as it is imported, and as it is run."""
    module = wiring.module(top)
    guarded = {node for statement in top.module.tree.body if is_main_guard(statement) for node in ast.walk(statement)}
    as_script = bool(
        _SETS_UP.search(top.module.path.stem) or re.search("db|database|schema|model", top.module.path.stem)
    )
    for is_script in (False, True) if as_script and guarded else (False,):
        nodes = [node for node in top.nodes if (node in guarded) == is_script]
        effects = calls.own_effects(nodes, top).union(*map(calls.effects, calls.of(nodes, top)))
        first = next(
            (
                node
                for node in nodes
                if calls.own_effects([node], top) or any(map(calls.effects, calls.of([node], top)))
            ),
            top.node,
        )
        command = f"python -m {module}" if is_script else f"python -c {shlex.quote(f'import {module}')}"
        if not all(map(str.isidentifier, module.split("."))):
            command = f"python {shlex.quote(posixpath.relpath(top.module.path, wiring.folder))}"
        yield Way({"run": command}, effects, top.at(first), 1 if is_script else 0, top)


def _functions(wiring: Wiring, calls: Calls, top: Scope, tools: set[Scope]) -> Iterator[Way]:
    for scope in (
        top.child(node) for node in top.nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    ):
        is_function = isinstance(scope.node, FunctionNode)
        body = scope if is_function else wiring.flow.members.methods(scope).get("__init__")
        named = bool(_SETS_UP.search(scope.name))
        if body is None or body in tools:
            continue
        # Following every function to its end is slow, and what these lead to would be dropped below.
        if is_function and not named and "schema" not in calls.own_effects(body.nodes, body):
            continue
        if not (effects := calls.effects(body)):
            continue
        # Any function that writes has the effect `rows`; only one that is named for it is a seed.
        if not named:
            makes_tables = "schema" in (calls.own_effects(body.nodes, body) if is_function else effects)
            effects = effects - ({"rows"} if is_function else set()) if makes_tables else set()
        is_lifespan = scope.decorated("asynccontextmanager")
        app = {
            name: wiring.entry(top, name) if name in top.bindings else {"value": None}
            for name, *_ in wiring.required(scope)
            if is_lifespan
        }
        rest = [name for name, *_ in wiring.required(scope) if name not in app]
        inject = wiring.inject(scope, rest, ask=False) if effects else None
        if inject is not None:
            args = {name: inject.pop(name)["value"] for name in rest if isinstance(inject.get(name), dict)}
            step = {"entry": wiring.entry(scope), "args": args, "inject": {**app, **inject}}
            rank = 2 + (not named) + bool(rest) + 2 * is_lifespan + scope.name.startswith("_")
            yield Way({key: value for key, value in step.items() if value}, effects, scope.at(scope.node), rank, scope)


def _declares_tables(module: Module) -> bool:
    return any(
        (isinstance(node, ast.Name) and node.id == "__tablename__" and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.ClassDef) and any(one.arg == "table" for one in node.keywords))
        for node in module.nodes
    )


def _with_models(wiring: Wiring, calls: Calls, way: Way, models: Sequence[Module]) -> Way:
    """`create_all` makes only the tables whose classes were imported, which an app does by chance of its routes."""
    source = wiring.flow.source
    loaded = set(source.imported_by([way.scope.module]))
    missing = [one for one in models if one not in loaded]
    nodes = (node for scope in calls.reached(way.scope) for node in scope.nodes)
    if not missing or "schema" not in way.effects or not any(last_name(node) == "create_all" for node in nodes):
        return way
    names, module = [wiring.module(wiring.flow.tops[one]) for one in missing], wiring.module(way.scope)
    if not all(part.isidentifier() for name in (*names, module) for part in name.split(".")):
        return way
    if way.scope.parent is None:
        is_script = way.step["run"].startswith("python -m")
        then = f'import runpy; runpy.run_module("{module}", run_name="__main__")' if is_script else f"import {module}"
    elif list(way.step) == ["entry"] and not getattr(way.scope.node, "decorator_list", ()):
        is_async, call = isinstance(way.scope.node, ast.AsyncFunctionDef), f"{way.scope.name}()"
        then = f"from {module} import {way.scope.name}; " + (
            f"import asyncio; asyncio.run({call})" if is_async else call
        )
    else:
        return way
    code = f"import {', '.join(names)}; {then}"
    return replace(way, step={"run": f"python -c {shlex.quote(code)}"})


def ways_in_code(wiring: Wiring, calls: Calls, modules: Sequence[Module], tools: set[Scope]) -> list[Way]:
    tops = [wiring.flow.tops[module] for module in modules]
    ways = [way for top in tops for way in (*_statements(wiring, calls, top), *_functions(wiring, calls, top, tools))]
    ways = [way for way in ways if way.effects and "runs" not in way.effects]
    users = wiring.flow.source.imported_by([tool.module for tool in tools])
    models = [one for one in modules if one in users and _declares_tables(one)]
    ways = [_with_models(wiring, calls, way, models) for way in ways]
    # What a lifespan calls may rely on what it did first, such as opening a pool.
    lifespans = [way.scope for way in ways if way.scope.decorated("asynccontextmanager")]
    opening = [scope for scope in lifespans if any(re.search("pool|connect", one.name) for one in calls.direct(scope))]
    dependent = set(calls.reached(*opening)) - set(opening)
    return sorted((way for way in ways if way.scope not in dependent), key=lambda way: way.rank)


def sql_effects(text: str) -> set[str]:
    text = _RUN_LATER.sub("", text)
    return {effect for effect, pattern in (("schema", _CREATES), ("rows", _INSERTS)) if pattern.search(text)}
