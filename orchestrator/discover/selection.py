"""Settles which of the tools that were found are this agent's."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from .flow.evaluate import Flow
from .flow.scopes import Scope
from .flow.source import Source, is_sideline
from .found import Draft, FoundTool
from .routes import Route
from .tools import Handover, ToolFinder
from .webhooks import route_tools, served

_UNPROVED = "The tools were taken by {}, as none is seen being given to an agent. Remove any that is not one."


def select_tools(
    finder: ToolFinder, flow: Flow, routes: Sequence[Route], draft: Draft
) -> tuple[list[FoundTool], list[Scope]]:
    """The tools, and the places that hand them over."""
    source, marked, seen = flow.source, finder.marked(), finder.handovers()
    handovers = _one_project(seen or finder.collections(), source, draft)
    if handovers and not seen:
        draft.ask(_UNPROVED.format("the name of their list or dict"), where=handovers[0].where, about_tools=True)
    tools: dict[str, FoundTool] = {}
    for handover in sorted(handovers, key=lambda one: -len(one.tools)):
        clashes = [one for one in handover.tools if one.name in tools and _differs(one, tools[one.name])]
        if len(clashes) > 1 or (clashes and len(handover.tools) == 1):
            names = ", ".join(dict.fromkeys(tool.name for tool in handover.tools))
            draft.ask(
                f"Another agent is given other tools of the same names ({names}). Is it the one to test?",
                where=handover.where,
            )
            handovers.remove(handover)
        else:
            tools = {**{tool.name: tool for tool in reversed(handover.tools)}, **tools}
    tools = tools or {tool.name: tool for tool in _unproved(finder, marked, flow, routes, draft)}
    for made in finder.borrowed()[:3] if not tools else ():
        draft.ask(
            f"The agent is given {made.dotted}, which is a library's. Only tools in the repo's own code are tested.",
            where=made.scope.at(made.call),
        )
    roots = {source.root_of(tool.body.module) for tool in tools.values() if tool.body}
    for tool in marked:
        if (
            tool.name not in tools
            and tool.body
            and source.root_of(tool.body.module) in roots
            and not is_sideline(tool.body.module.path)
        ):
            fill = f"tools: {{{tool.name}: MODULE:{tool.body.name}}}"
            draft.ask(
                f"{tool.name} is a tool that no agent is seen to be given, so it is left out. Is it used?",
                fill,
                tool.where,
            )
    found = served(flow, routes, list(tools.values()))
    return sorted(found, key=lambda tool: tool.where), list(dict.fromkeys(one.scope for one in handovers))


def _unproved(
    finder: ToolFinder, marked: list[FoundTool], flow: Flow, routes: Sequence[Route], draft: Draft
) -> list[FoundTool]:
    """Where nothing is seen to be given to an agent, the best sign that there is."""
    for why, tools in (
        ("a framework's decorator or class", marked),
        ("their decorator's name", finder.by_decorator_name()),
        ("their file's name", [one for one in finder.by_file_name() if not one.body or not _handles(one.body, routes)]),
    ):
        if tools:
            draft.ask(_UNPROVED.format(why), about_tools=True)
            return [tool for tool in tools if tool.body and not is_sideline(tool.body.module.path)] or tools
    return route_tools(flow, routes, draft)


def _handles(function: Scope, routes: Sequence[Route]) -> bool:
    return any(route.handler.module is function.module for route in routes)


def _differs(one: FoundTool, other: FoundTool) -> bool:
    return bool(one.body and other.body) and one.body is not other.body and not (one.server or other.server)


def _one_project(handovers: list[Handover], source: Source, draft: Draft) -> list[Handover]:
    """A repo may hold several programs. The one with the most tools is taken."""
    projects: defaultdict[PurePosixPath, list[Handover]] = defaultdict(list)
    for handover in handovers:
        body = next((tool.body for tool in handover.tools if tool.body), handover.scope)
        projects[source.root_of(body.module)].append(handover)
    ranked = sorted(projects, key=lambda root: -len({tool.name for one in projects[root] for tool in one.tools}))
    if others := ranked[1:]:
        listed = ", ".join(map(str, others[:8])) + ", …" * (len(others) > 8)
        draft.ask(f"There are agents in {listed} as well. For one of those, give its folder as --repo.")
    return projects[ranked[0]] if ranked else []
