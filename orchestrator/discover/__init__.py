"""Reads a contract from a repo's source. It never imports or runs the repo, and writes nothing.

What the source does not settle becomes an open question, never a silent guess.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from orchestrator.errors import InputError
from orchestrator.registry import Registry

from .agents import write_agents
from .building import Calls, ways_in_code
from .compose import read_compose
from .connections import connections
from .entrypoints import write_tools
from .flow.evaluate import Flow
from .flow.source import Module, Source, is_sideline
from .flow.values import Made
from .found import Draft, FoundTool
from .layout import import_root, write_runtime
from .memory import write_memory
from .recipes import write_build
from .routes import Route, find_routes
from .selection import select_tools
from .services import Services, own_requests
from .settings import example_values, write_settings
from .stores import Stores
from .tools import ToolFinder
from .vocabulary import Vocabulary
from .wiring import Wiring

Chooser = Callable[[Flow, Sequence[Route], list[FoundTool], Draft], list[FoundTool]]


@contextmanager
def _uncollected() -> Iterator[None]:
    """The syntax trees all live to the end, and the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_uncollected()
def discover(repo: Path, registry: Registry, choose: Chooser | None = None) -> Draft:
    """`choose` has the last word on which the tools are, for a caller that knows more than the source says."""
    if not repo.is_dir():
        raise InputError(f"{repo} is not a folder. Give the agent's repository with --repo.")
    draft, words = Draft(), Vocabulary(registry.frameworks.values())
    source = Source(repo, words.packages)
    flow = Flow(source)
    routes = find_routes(flow)
    tools, givers = select_tools(ToolFinder(flow, words), flow, routes, draft)
    tools = choose(flow, routes, tools, draft) if choose else tools
    for where, problem in sorted(source.unreadable.items())[:5]:
        draft.ask(f"This file was not read, so any tool in it is missing: {problem}", where=where)
    if not tools:
        return draft
    apps = [tool.server.scope for tool in tools if tool.server and (tool.route or tool.endpoint)]
    homes = list(dict.fromkeys(one.module for one in (*apps, *(tool.body for tool in tools), *givers) if one))
    homes = homes or [source.modules[PurePosixPath(tools[0].where.file)]]
    root = import_root(source, homes)
    folder = write_runtime(source, root, homes, draft)
    wiring = Wiring(flow, root, folder, draft)
    # What the tools import, then whatever else belongs to the same program.
    services, requests = Services(wiring, routes), own_requests(flow, routes, tools)
    near = source.imported_by([*homes, *(one.app.scope.module for one in requests)])
    inside = PurePosixPath(".") if root.name == ".." else folder
    rest = [
        one
        for path, one in source.modules.items()
        if path.is_relative_to(inside) and not is_sideline(path.relative_to(inside))
    ]
    program = list(dict.fromkeys([*near, *rest]))
    examples = example_values(source, folder)
    stores = Stores(wiring, read_compose(source, folder, draft), examples, registry.kinds)
    has_store = _write_stores(wiring, stores, tools, near, program)
    behind = [one.app for one in requests] + [tool.server for tool in tools if tool.route]
    if not has_store and not any(isinstance(app, Made) and services.tables(app) for app in behind):
        write_memory(wiring, Calls(flow), [tool for tool in tools if not tool.server])
    for request in requests:
        services.answer(request)
    write_tools(wiring, words, services, tools)
    write_agents(wiring, words, services, tools, givers)
    users = sorted(set(program) & set(source.importing(homes)), key=lambda one: one.path)
    write_settings(flow, words, source.imported_by([*near, *users]), examples, draft)
    return draft


def _write_stores(
    wiring: Wiring, stores: Stores, tools: list[FoundTool], near: list[Module], program: list[Module]
) -> bool:
    flow, calls = wiring.flow, Calls(wiring.flow)
    found = list(connections(flow, near))
    found = [one for one in found if not _keeps_history(one.where.file)] or found or list(connections(flow, program))
    stores.add(found)
    ways = ways_in_code(wiring, calls, program, {tool.body for tool in tools if tool.body}) if stores.found else []
    for number, store in enumerate(stores.found.values()):
        homes = {connection.module for connection in store.connections}
        own = [
            way
            for way in ways
            if len(stores.found) == 1 or not homes.isdisjoint(flow.source.imported_by([way.scope.module]))
        ]
        has_server = any(tool.server for tool in tools)
        write_build(wiring, store, own if store.engine.has_schema else [], number == 0, has_server)
    return bool(found)


def _keeps_history(file: str) -> bool:
    return any(word in PurePosixPath(file).stem for word in ("checkpoint", "transcript", "telemetry", "tracing"))
