"""Find the code that answers each tool of a definition, and list where the two disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.discover.findings import Draft, FoundTool
from orchestrator.discover.flow.evaluate import Flow
from orchestrator.discover.flow.source import Where
from orchestrator.discover.routes import Route
from orchestrator.discover.tools.schemas import SchemaTools

from ..results import Conflict
from .exports import DefinedTool
from .function_matching import FunctionMatcher
from .handlers import Handlers
from .match import Match, loose_name
from .route_matching import RouteMatcher


class Matcher:
    """Chooses the tools during a run of discovery, by the definition. It keeps what it learns for the merge."""

    def __init__(self, tools: Sequence[DefinedTool], written: Mapping[str, Mapping[str, Any]]) -> None:
        """`written` has the keys of each tool that the contract lists already."""
        self._tools = tools
        self._written = written
        self.matches: dict[str, Match] = {}
        self.saw_code = False
        self.undefined: dict[str, Where] = {}
        """The tools that the repo answers and the definition does not have."""

    @property
    def conflicts(self) -> list[Conflict]:
        conflicts = []
        for name, match in self.matches.items():
            conflicts += [Conflict(name, detail) for detail in (*match.call_differences, *match.argument_differences)]
        return conflicts

    def __call__(self, flow: Flow, routes: Sequence[Route], found: list[FoundTool], draft: Draft) -> list[FoundTool]:
        """Return the tools for the contract. `found` are those that discovery would have taken."""
        functions = [tool for tool in found if tool.body and not tool.route]
        handlers = Handlers(flow)
        schema_tools = SchemaTools(flow)
        route_matcher = RouteMatcher(routes, self._tools, handlers, schema_tools)
        function_matcher = FunctionMatcher(functions, handlers, schema_tools)
        for tool in self._tools:
            match = _match(tool, self._written.get(tool.name, {}), route_matcher, function_matcher)
            if match:
                self.matches[tool.name] = match
        self.saw_code = bool(routes or found)

        used_routes = list(dict.fromkeys(match.route for match in self.matches.values() if match.route))
        self._note_undefined_routes(routes, used_routes, found, handlers)
        if used_routes:
            for route in used_routes:
                if route_matcher.dispatches(route):
                    branches = handlers.branches(route.handler)
                    self._note_undefined({name: code.where for name, code in branches.items()})
        else:
            self._note_undefined({tool.name: tool.where for tool in functions if not self._is_matched(tool.body)})

        if self.matches or not functions:
            draft.questions = [question for question in draft.questions if not question.about_tools]
        if not self.matches:
            return functions
        chosen = [match.tool for match in self.matches.values()]
        if not used_routes:
            chosen += [function for function in functions if function.name in self.undefined]
        return chosen

    def _is_matched(self, function: object) -> bool:
        return any(match.tool.body is function and not match.tool.dispatched for match in self.matches.values())

    def _note_undefined(self, places: Mapping[str, Where]) -> None:
        defined_names = {loose_name(tool.name) for tool in self._tools}
        for name, where in places.items():
            if loose_name(name) not in defined_names:
                self.undefined[name] = where

    def _note_undefined_routes(
        self, routes: Sequence[Route], used_routes: Sequence[Route], found: Sequence[FoundTool], handlers: Handlers
    ) -> None:
        """Note each unused route that looks like a tool: it is beside a tool's route, or it opens an envelope."""
        taken_for_tools = {tool.route for tool in found}
        for route in routes:
            used_folders = [_folder(used) for used in used_routes if used.method == route.method]
            if not used_folders or self._is_matched(route.handler):
                continue
            # Routes of every sort share the top level, so being there counts only if discovery agrees.
            is_beside_a_tool = _folder(route) in used_folders and (_folder(route) or str(route) in taken_for_tools)
            if is_beside_a_tool or handlers.envelopes(route.handler):
                self.undefined[route.handler.name] = route.where


def _folder(route: Route) -> str:
    return route.path.rstrip("/").rpartition("/")[0]


def _match(
    tool: DefinedTool, written: Mapping[str, Any], routes: RouteMatcher, functions: FunctionMatcher
) -> Match | None:
    """Match one tool. What the contract says about it comes before any guess."""
    if isinstance(written.get("http"), str):
        method, _, path = written["http"].partition("?")[0].partition(" ")
        route = routes.route_at(method.upper(), path.strip())
        return routes.match(tool, route) if route else None

    function = functions.find(tool, written.get("entry"))
    is_written_as_function = any(key in written for key in ("entry", "from", "dispatch"))
    is_webhook = tool.envelope is not None and not is_written_as_function
    if is_webhook or not function or routes.is_handler(function):
        route = routes.find(tool)
        if route:
            return routes.match(tool, route)
    if not function:
        return None

    match = functions.match(tool, function)
    if is_webhook and tool.path:
        no_route = f"no route serves {tool.method} {tool.path}, so a function of its name is taken"
        return replace(match, call_differences=[no_route, *match.call_differences])
    return match
