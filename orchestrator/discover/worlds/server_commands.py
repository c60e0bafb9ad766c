"""The commands that start the repo's own web apps and MCP servers."""

import ast
import posixpath
import shlex

from ..findings import escaped
from ..flow.scopes import Scope, is_main_guard
from ..flow.source import ABOVE_REPO
from ..flow.values import Function, Instance, LibraryObject, creation_scope
from ..wiring import Wiring


def web_command(wiring: Wiring, app: LibraryObject) -> str:
    """Return the command that starts a web app at `${port}`."""
    holder = wiring.global_holding(app)
    entry = holder or _factory_entry(wiring, app.scope)
    if entry is None:
        question = "Which command starts this service at the port that orch gives it?"
        wiring.draft.ask(question, "run: COMMAND --port ${port}", app.where)
        return f"python -m {wiring.module(app.scope)}"

    module = app.scope.module
    attribute = entry.partition(":")[2]
    own_root = wiring.flow.source.root_of(module)
    has_other_root = wiring.root not in (own_root, ABOVE_REPO)
    if app.dotted.endswith(".FastAPI"):
        words = ["uvicorn", entry]
        if has_other_root:
            app_folder = posixpath.relpath(own_root, wiring.folder)
            words = ["uvicorn", f"{module.name(own_root)}:{attribute}", "--app-dir", app_folder]
        if not holder:
            words.append("--factory")
    else:
        if has_other_root:
            entry = f"{posixpath.relpath(module.path, wiring.folder)}:{attribute}"
        library = app.dotted.partition(".")[0]
        words = [library, "--app", entry, "run"]
    return f"python -m {escaped(shlex.join(words))} --port ${{port}}"


def stdio_command(wiring: Wiring, server: LibraryObject | Instance) -> str:
    """Return the command that starts an MCP server on stdio."""
    scope = creation_scope(server)
    is_low_level = isinstance(server, LibraryObject) and server.dotted.endswith(".Server")
    if is_low_level:
        return _main_command(wiring, scope)
    # Whatever transport the repo's own start-up chooses, a plain `run()` speaks stdio.
    holder = wiring.global_holding(server)
    if holder:
        module, _, name = holder.partition(":")
        return _python_command(f"from {module} import {name}; {name}.run()")
    is_factory = _is_plain_function(wiring, scope) and not scope.in_class and server in wiring.flow.returns(scope)
    if is_factory and wiring.entry(scope):
        return _python_command(f"from {wiring.module(scope)} import {scope.name}; {scope.name}().run()")
    return _main_command(wiring, scope)


def _factory_entry(wiring: Wiring, scope: Scope) -> str | None:
    if scope.parent is None or wiring.required(scope):
        return None
    return wiring.entry(scope)


def _is_plain_function(wiring: Wiring, scope: Scope) -> bool:
    """Say whether a scope is a function that is not async and needs no arguments."""
    return isinstance(scope.node, ast.FunctionDef) and not wiring.required(scope)


def _python_command(code: str) -> str:
    return f"python -c {shlex.quote(code)}"


def _main_command(wiring: Wiring, server_scope: Scope) -> str:
    """Return the command for the repo's own way to start a server: a script, or else a `main` function."""
    flow = wiring.flow
    importers = set(flow.source.importing([server_scope.module]))
    starters = [scope for module, scope in flow.module_scopes.items() if module in importers]
    for scope in sorted(starters, key=lambda scope: scope.module is not server_scope.module):
        if scope.module.path.name == "__main__.py" or any(map(is_main_guard, scope.module.tree.body)):
            return f"python -m {wiring.module(scope).removesuffix('.__main__')}"
    for scope in starters:
        for main in flow.named("main", scope):
            if isinstance(main, Function) and _is_plain_function(wiring, main.scope):
                return _python_command(f"from {wiring.module(main.scope)} import main; main()")
    question = "Which command starts the MCP server on stdio?"
    wiring.draft.ask(question, "worlds: {server: {run: COMMAND}}", server_scope.where)
    return f"python -m {wiring.module(server_scope)}"
