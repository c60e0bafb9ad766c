"""Settles which of the tools that were found are this agent's."""

from collections import defaultdict
from pathlib import PurePosixPath

from .flow.source import Module, Source, is_sideline
from .found import Draft, FoundTool
from .tools import Handover, ToolFinder


def select_tools(finder: ToolFinder, source: Source, draft: Draft) -> tuple[list[FoundTool], list[Module]]:
    """The tools, and the modules that hand them over."""
    marked = finder.marked()
    handovers = _one_project(finder.handovers() or finder.collections(), source, draft)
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
    if not tools:
        unproved = [tool for tool in marked if tool.body and not is_sideline(tool.body.module.path)] or marked
        tools = {tool.name: tool for tool in unproved or finder.by_file_name()}
        if tools:
            why = "a framework's decorator or class" if marked else "their file's name"
            draft.ask(
                f"The tools were taken by {why}, as none is seen being given to an agent. Remove any that is not one."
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
    return sorted(tools.values(), key=lambda tool: tool.where), list(
        dict.fromkeys(one.scope.module for one in handovers)
    )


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
