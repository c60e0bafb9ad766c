"""Reads a contract from a repo's source. It never imports or runs the repo, and writes nothing.

The repo is someone else's code, whose dependencies are not installed yet, so all that is known of it comes from its
syntax trees and its text files. What those do not settle becomes an open question, never a silent guess.

`flow` says what an expression may be. On top of it, each part of the contract has a package, and `discover` runs them
in the order in which they need each other:

1. `tools` finds the tools. The modules that hold them show which of the repo's programs is the agent.
2. `runtime` finds that program's import root, dependencies and Python.
3. `worlds` finds the stores and services that the tools use, and how each is built.
4. `tools` and `agents` write how the contract reaches each tool and agent, which may mean injecting a world.
5. `runtime` adds the variables that the program needs and that no world sets.

All of them write to one `findings.Draft`, with the file and line of each finding. `writing` turns it into orch.yaml.
`seeding` comes later, once a world has been built and turns out to be empty.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from orchestrator.errors import InputError
from orchestrator.registry import Registry

from .agents.choice import write_agents
from .findings import Draft, FoundTool
from .flow.evaluate import Flow
from .flow.scopes import Scope
from .flow.source import Module, RepoSource, is_sideline
from .flow.values import LibraryObject
from .routes import Route, find_routes
from .runtime.layout import import_root, write_runtime
from .runtime.settings import example_values, write_settings
from .tools.entries import write_tools
from .tools.finder import ToolFinder
from .tools.selection import select_tools
from .vocabulary import Vocabulary
from .wiring import Wiring
from .worlds.build_steps import write_builds
from .worlds.compose import read_compose
from .worlds.connections import agent_connections
from .worlds.in_process import write_in_process_worlds
from .worlds.services import ServiceRequest, Services, service_requests
from .worlds.stores import StoreWriter

Chooser = Callable[[Flow, Sequence[Route], list[FoundTool], Draft], list[FoundTool]]

_MAX_UNREADABLE_FILES = 5


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The syntax trees all live to the end, and the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def discover(repo: Path, registry: Registry, choose: Chooser | None = None) -> Draft:
    """Return the contract that the repo's source implies.

    `choose` has the last word on which the tools are, for a caller that knows more than the source says.
    """
    if not repo.is_dir():
        raise InputError(f"{repo} is not a folder. Give the agent's repository with --repo.")
    draft = Draft()
    vocabulary = Vocabulary(registry.frameworks.values())
    source = RepoSource(repo, vocabulary.packages)
    flow = Flow(source)
    routes = find_routes(flow)

    tools, handover_scopes = select_tools(ToolFinder(flow, vocabulary), flow, routes, draft)
    if choose:
        tools = choose(flow, routes, tools, draft)
    for where, problem in sorted(source.unreadable.items())[:_MAX_UNREADABLE_FILES]:
        draft.ask(f"This file was not read, so any tool in it is missing: {problem}", where=where)
    if not tools:
        return draft

    tool_modules = _tool_modules(source, tools, handover_scopes)
    root = import_root(source, tool_modules)
    working_folder = write_runtime(source, root, tool_modules, draft)
    wiring = Wiring(flow, root, working_folder, draft)

    services = Services(wiring, routes)
    requests = service_requests(wiring, routes, tools)
    imported = source.imported_by([*tool_modules, *(request.app.scope.module for request in requests)])
    program = list(dict.fromkeys([*imported, *_modules_under(source, working_folder)]))
    examples = example_values(source, working_folder, draft)

    compose = read_compose(source, working_folder, draft)
    connections = agent_connections(flow, imported, program)
    example_texts = {name: example.value for name, example in examples.items()}
    stores = StoreWriter(wiring, compose, example_texts, registry.kinds).write(connections)
    write_builds(wiring, stores, tools, program)
    if not connections and not _service_lists_its_data(services, requests, tools):
        write_in_process_worlds(wiring, [tool for tool in tools if not tool.server])
    for request in requests:
        services.redirect(request)

    write_tools(wiring, vocabulary, services, tools)
    write_agents(wiring, vocabulary, services, tools, handover_scopes)

    importers = sorted(set(program) & set(source.importing(tool_modules)), key=lambda module: module.path)
    write_settings(flow, vocabulary, source.imported_by([*imported, *importers]), examples, draft)
    return draft


def _tool_modules(source: RepoSource, tools: Sequence[FoundTool], handover_scopes: Sequence[Scope]) -> list[Module]:
    """Return the modules that serve the tools over HTTP, define them, or hand them to an agent."""
    modules = [tool.server.scope.module for tool in tools if tool.server and (tool.route or tool.endpoint)]
    modules += [tool.body.module for tool in tools if tool.body]
    modules += [scope.module for scope in handover_scopes]
    if not modules:
        return [source.modules[PurePosixPath(tools[0].where.file)]]
    return list(dict.fromkeys(modules))


def _modules_under(source: RepoSource, folder: PurePosixPath) -> list[Module]:
    return [
        module
        for path, module in source.modules.items()
        if path.is_relative_to(folder) and not is_sideline(path.relative_to(folder))
    ]


def _service_lists_its_data(services: Services, requests: Sequence[ServiceRequest], tools: Sequence[FoundTool]) -> bool:
    """Say whether a web app behind the tools has routes from which its state can be read."""
    apps = [request.app for request in requests]
    apps += [tool.server for tool in tools if tool.route and isinstance(tool.server, LibraryObject)]
    return any(services.listing_routes(app) for app in apps)
