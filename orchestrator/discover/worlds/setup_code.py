"""Finds the repo's own Python that makes a database's tables or seeds it, as possible `build` steps."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..findings import Keys, without_empty
from ..flow.scopes import Scope, last_name, script_only_nodes
from ..flow.source import Module, Where
from ..injection import inject
from ..wiring import Wiring
from .effects import CodeEffects, Effect

_SETUP_NAME = re.compile(
    r"(?i)seed|populat|init|setup|set_up|bootstrap|ensure|create_(all|table|db|database|schema)"
    r"|migrat|lifespan|startup|fixture|load_sample|reset_d"
)
_DATABASE_FILE = re.compile("db|database|schema|model")
_IMPORT_RANK = 0
_SCRIPT_RANK = 1
_FUNCTION_RANK = 2


@dataclass(frozen=True)
class BuildStep:
    """An item of a world's `build`, with what it does and where it was found."""

    keys: Keys
    effects: set[Effect]
    where: Where


@dataclass(frozen=True)
class CodeStep(BuildStep):
    """A step that imports a module, runs it as a script, or calls a function or a class."""

    scope: Scope
    rank: int
    """Among steps with the same effects, the one with the lowest rank is taken."""
    is_script: bool = False


def code_steps(wiring: Wiring, modules: Sequence[Module], tool_bodies: set[Scope]) -> list[CodeStep]:
    """Return the steps that these modules offer, best first."""
    source = wiring.flow.source
    effects = CodeEffects(wiring.flow, wiring.calls)
    steps: list[CodeStep] = []
    for module in modules:
        module_scope = wiring.flow.module_scopes[module]
        steps += _module_steps(wiring, effects, module_scope)
        steps += _definition_steps(wiring, effects, module_scope, tool_bodies)

    used_by_tools = source.imported_by([body.module for body in tool_bodies])
    models = [module for module in modules if module in used_by_tools and _declares_tables(module)]
    steps = [_with_models(wiring, step, models) for step in steps if Effect.BLOCKS not in step.effects]
    needs_lifespan = _dependent_on_lifespan(wiring, steps)
    return sorted((step for step in steps if step.scope not in needs_lifespan), key=lambda step: step.rank)


def _module_steps(wiring: Wiring, effects: CodeEffects, scope: Scope) -> Iterator[CodeStep]:
    """Yield what a module does as it is imported, and what it does as a script."""
    script_only = script_only_nodes(scope.module)
    stem = scope.module.path.stem

    on_import = [node for node in scope.nodes if node not in script_only]
    import_effects = effects.of_nodes(on_import, scope)
    if import_effects:
        keys = {"run": _module_command(wiring, scope, is_script=False)}
        yield CodeStep(keys, import_effects, _first_effect(effects, on_import, scope), scope, _IMPORT_RANK)

    if _SETUP_NAME.search(stem) or _DATABASE_FILE.search(stem):
        as_script = [node for node in scope.nodes if node in script_only]
        script_effects = effects.of_nodes(as_script, scope)
        if script_effects:
            keys = {"run": _module_command(wiring, scope, is_script=True)}
            where = _first_effect(effects, as_script, scope)
            yield CodeStep(keys, script_effects, where, scope, _SCRIPT_RANK, is_script=True)


def _first_effect(effects: CodeEffects, nodes: Sequence[ast.AST], scope: Scope) -> Where:
    for node in nodes:
        if effects.of_nodes([node], scope):
            return scope.at(node)
    return scope.where


def _module_command(wiring: Wiring, scope: Scope, is_script: bool) -> str:
    module = wiring.module(scope)
    if not _is_importable(module):
        return f"python {shlex.quote(posixpath.relpath(scope.module.path, wiring.folder))}"
    if is_script:
        return f"python -m {module}"
    return f"python -c {shlex.quote(f'import {module}')}"


def _is_importable(module: str) -> bool:
    return all(part.isidentifier() for part in module.split("."))


def _definition_steps(
    wiring: Wiring, effects: CodeEffects, module_scope: Scope, tool_bodies: set[Scope]
) -> Iterator[CodeStep]:
    """Yield the module's functions and classes that set the database up when they are called."""
    for node in module_scope.nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        target = module_scope.child(node)
        body = wiring.flow.members.methods(target).get("__init__") if target.is_class else target
        if body is None or body in tool_bodies:
            continue
        target_effects = _setup_effects(effects, target, body)
        if target_effects:
            step = _call_step(wiring, target, target_effects)
            if step:
                yield step


def _setup_effects(effects: CodeEffects, target: Scope, body: Scope) -> set[Effect]:
    """Return the effects for which a function or a class counts as setup."""
    if _SETUP_NAME.search(target.name):
        return effects.of_function(body)
    if target.is_class:
        if Effect.SCHEMA in effects.of_function(body):
            return effects.of_function(body)
        return set()
    # Only the function's own statements are looked at first, because following every function to its end is slow.
    if Effect.SCHEMA not in effects.of_body(body):
        return set()
    # Any function that writes has the effect `ROWS`, but only one that is named for it is a seed.
    return effects.of_function(body) - {Effect.ROWS}


def _call_step(wiring: Wiring, target: Scope, effects: set[Effect]) -> CodeStep | None:
    """Return the step that calls a function or a class, or None if the source does not settle its arguments."""
    names = [required.name for required in wiring.required(target)]
    if _is_lifespan(target):
        injected = {name: _lifespan_argument(wiring, target, name) for name in names}
        keys = {"entry": wiring.entry(target), "inject": injected}
        return CodeStep(without_empty(keys), effects, target.where, target, _call_rank(target, has_arguments=False))

    supplied = inject(wiring, target, names, ask=False)
    if supplied is None:
        return None
    args = {}
    for name in names:
        if isinstance(supplied.get(name), dict):  # It is a plain value, and needs no factory.
            args[name] = supplied.pop(name)["value"]
    keys = {"entry": wiring.entry(target), "args": args, "inject": supplied}
    return CodeStep(without_empty(keys), effects, target.where, target, _call_rank(target, has_arguments=bool(names)))


def _is_lifespan(scope: Scope) -> bool:
    return scope.decorated("asynccontextmanager")


def _lifespan_argument(wiring: Wiring, lifespan: Scope, name: str) -> object:
    """A lifespan takes the app, which its module usually has under the same name."""
    module_scope = lifespan.outer
    if name in module_scope.bindings:
        return wiring.entry(module_scope, name)
    return {"value": None}


def _call_rank(target: Scope, has_arguments: bool) -> int:
    rank = _FUNCTION_RANK
    if not _SETUP_NAME.search(target.name):
        rank += 1
    if has_arguments:
        rank += 1
    if target.name.startswith("_"):
        rank += 1
    if _is_lifespan(target):
        rank += 2
    return rank


def _declares_tables(module: Module) -> bool:
    for node in module.nodes:
        if isinstance(node, ast.Name) and node.id == "__tablename__" and isinstance(node.ctx, ast.Store):
            return True
        if isinstance(node, ast.ClassDef) and any(keyword.arg == "table" for keyword in node.keywords):
            return True
    return False


def _with_models(wiring: Wiring, step: CodeStep, models: Sequence[Module]) -> CodeStep:
    """Return the step with an import of the models that it would miss.

    `create_all` makes only the tables whose classes have been imported, which an app does as it imports its routes.
    """
    loaded = set(wiring.flow.source.imported_by([step.scope.module]))
    missing = [wiring.module(wiring.flow.module_scopes[model]) for model in models if model not in loaded]
    if not missing or Effect.SCHEMA not in step.effects or not _calls_create_all(wiring, step.scope):
        return step
    module = wiring.module(step.scope)
    statement = _as_statement(step, module)
    if statement is None or not all(map(_is_importable, [*missing, module])):
        return step
    code = f"import {', '.join(missing)}; {statement}"
    return replace(step, keys={"run": f"python -c {shlex.quote(code)}"})


def _calls_create_all(wiring: Wiring, start: Scope) -> bool:
    names: set[str] = set()
    for scope in wiring.calls.reached(start):
        names.update(map(last_name, scope.nodes))
    return "create_all" in names


def _as_statement(step: CodeStep, module: str) -> str | None:
    """Return Python that does what the step does, or None if it has arguments or decorators."""
    if step.is_script:
        return f'import runpy; runpy.run_module("{module}", run_name="__main__")'
    if step.scope.parent is None:
        return f"import {module}"
    if list(step.keys) != ["entry"] or step.scope.decorators:
        return None
    name = step.scope.name
    if isinstance(step.scope.node, ast.AsyncFunctionDef):
        return f"from {module} import {name}; import asyncio; asyncio.run({name}())"
    return f"from {module} import {name}; {name}()"


def _dependent_on_lifespan(wiring: Wiring, steps: Sequence[CodeStep]) -> set[Scope]:
    """Return what is called by a lifespan that opens a pool or a connection. That may not work without the lifespan."""
    lifespans = []
    for step in steps:
        if _is_lifespan(step.scope):
            callees = wiring.calls.direct(step.scope)
            if any(re.search("pool|connect", callee.name) for callee in callees):
                lifespans.append(step.scope)
    return set(wiring.calls.reached(*lifespans)) - set(lifespans)
