"""Settles which of the tools that were found are this agent's."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from ..findings import Draft, FoundTool
from ..flow.evaluate import Flow
from ..flow.scopes import Scope
from ..flow.source import RepoSource, Where, is_sideline
from ..routes import Route
from .finder import Handover, ToolFinder
from .webhooks import route_tools, with_serving_routes

_MAX_LIBRARY_TOOLS = 3
_MAX_OTHER_PROGRAMS = 8


def select_tools(
    finder: ToolFinder, flow: Flow, routes: Sequence[Route], draft: Draft
) -> tuple[list[FoundTool], list[Scope]]:
    """Return the agent's tools, and the scopes that hand them over."""
    marked = finder.marked()
    seen = finder.handovers()
    handovers = _of_largest_program(seen or finder.collections(), flow.source, draft)
    if handovers and not seen:
        _ask_about_guess(draft, "the name of their list or dict", handovers[0].where)
    tools, handovers = _merge(handovers, draft)
    if not tools:
        tools = {tool.name: tool for tool in _guess(finder, marked, flow, routes, draft)}
    if not tools:
        for library_tool in finder.library_tools()[:_MAX_LIBRARY_TOOLS]:
            draft.ask(
                f"The agent is given {library_tool.dotted}, which is a library's. "
                "Only tools in the repo's own code are tested.",
                where=library_tool.where,
            )
    _ask_about_unused(marked, tools, flow.source, draft)
    selected = with_serving_routes(flow, routes, list(tools.values()))
    scopes = list(dict.fromkeys(handover.scope for handover in handovers))
    return sorted(selected, key=lambda tool: tool.where), scopes


def _of_largest_program(handovers: list[Handover], source: RepoSource, draft: Draft) -> list[Handover]:
    """A repo may hold several programs. Return the handovers of the one that has the most tools."""
    if not handovers:
        return []
    by_root: defaultdict[PurePosixPath, list[Handover]] = defaultdict(list)
    tool_names: defaultdict[PurePosixPath, set[str]] = defaultdict(set)
    for handover in handovers:
        bodies = [tool.body for tool in handover.tools if tool.body]
        scope = bodies[0] if bodies else handover.scope
        root = source.root_of(scope.module)
        by_root[root].append(handover)
        tool_names[root].update(tool.name for tool in handover.tools)
    largest, *others = sorted(by_root, key=lambda root: -len(tool_names[root]))
    if others:
        listed = ", ".join(map(str, others[:_MAX_OTHER_PROGRAMS]))
        if len(others) > _MAX_OTHER_PROGRAMS:
            listed += ", …"
        draft.ask(f"There are agents in {listed} as well. For one of those, give its folder as --repo.")
    return by_root[largest]


def _merge(handovers: list[Handover], draft: Draft) -> tuple[dict[str, FoundTool], list[Handover]]:
    """Return the tools by name, and the handovers that they come from. Where two disagree, the larger wins."""
    tools: dict[str, FoundTool] = {}
    kept = list(handovers)
    for handover in sorted(handovers, key=lambda handover: -len(handover.tools)):
        clashes = [tool for tool in handover.tools if tool.name in tools and _differ(tool, tools[tool.name])]
        if len(clashes) > 1 or (clashes and len(handover.tools) == 1):
            names = ", ".join(dict.fromkeys(tool.name for tool in handover.tools))
            draft.ask(
                f"Another agent is given other tools of the same names ({names}). Is it the one to test?",
                where=handover.where,
            )
            kept.remove(handover)
        else:
            first_of_each_name = {tool.name: tool for tool in reversed(handover.tools)}
            tools = {**first_of_each_name, **tools}
    return tools, kept


def _differ(first: FoundTool, second: FoundTool) -> bool:
    if first.server or second.server or not first.body or not second.body:
        return False
    return first.body is not second.body


def _guess(
    finder: ToolFinder, marked: list[FoundTool], flow: Flow, routes: Sequence[Route], draft: Draft
) -> list[FoundTool]:
    """Return the tools by the best sign that there is, for a repo where none is seen being given to an agent."""
    route_modules = {route.handler.module for route in routes}
    by_sign = {
        "a framework's decorator or class": marked,
        "their decorator's name": finder.by_decorator_name(),
        "their file's name": [
            tool for tool in finder.by_file_name() if tool.body and tool.body.module not in route_modules
        ],
    }
    for sign, tools in by_sign.items():
        if tools:
            _ask_about_guess(draft, sign)
            return [tool for tool in tools if tool.body and not is_sideline(tool.body.module.path)] or tools
    return route_tools(flow, routes, draft)


def _ask_about_guess(draft: Draft, sign: str, where: Where | str = "") -> None:
    question = f"The tools were taken by {sign}, as none is seen being given to an agent. Remove any that is not one."
    draft.ask(question, where=where, about_tools=True)


def _ask_about_unused(
    marked: list[FoundTool], selected: dict[str, FoundTool], source: RepoSource, draft: Draft
) -> None:
    roots = {source.root_of(tool.body.module) for tool in selected.values() if tool.body}
    for tool in marked:
        if tool.name in selected or tool.body is None:
            continue
        if source.root_of(tool.body.module) in roots and not is_sideline(tool.body.module.path):
            draft.ask(
                f"{tool.name} is a tool that no agent is seen to be given, so it is left out. Is it used?",
                f"tools: {{{tool.name}: MODULE:{tool.body.name}}}",
                tool.where,
            )
