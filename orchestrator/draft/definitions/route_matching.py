"""Match a tool of a definition with the HTTP route of the repo that answers it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.discover.findings import FoundTool
from orchestrator.discover.flow.source import Where
from orchestrator.discover.routes import Route
from orchestrator.discover.tools.schemas import SchemaTools

from .exports import DefinedTool
from .handlers import Handlers, ToolCode
from .match import Match, loose_name
from .signature_reader import SignatureReader
from .signatures import Signature, differences

_VARIABLE = re.compile(r"\{([^{}]+)\}")
_HANDLER_AFFIX = re.compile("^handle_|_(hook|webhook|endpoint|tool)$")
_ENVELOPE_NAMES = {"vapi": "Vapi's tool-calls message", "retell": "Retell's {name, args, call}", "": "plain arguments"}


class RouteMatcher:
    def __init__(
        self, routes: Sequence[Route], tools: Sequence[DefinedTool], handlers: Handlers, schema_tools: SchemaTools
    ) -> None:
        self._routes = routes
        self._tools = tools
        self._handlers = handlers
        self._schema_tools = schema_tools
        self._signatures = SignatureReader(handlers)

    def is_handler(self, function: FoundTool) -> bool:
        return any(route.handler is function.body for route in self._routes)

    def route_at(self, method: str, path: str) -> Route | None:
        """Return the route that serves a path, preferring the same method and then the fewest variables."""
        serving = [route for route in self._routes if route.serves(path)]
        return min(serving, key=lambda route: (route.method != method, route.path.count("{")), default=None)

    def find(self, tool: DefinedTool) -> Route | None:
        """Return the likeliest route that can answer a tool."""
        for route in self._candidates(tool):
            branches = self._handlers.branches(route.handler)
            is_only_for_others = branches and tool.name not in branches and self.dispatches(route)
            if not is_only_for_others:
                return route
        return None

    def dispatches(self, route: Route) -> bool:
        """Return whether a route answers several tools, and chooses between them by name."""
        branches = self._handlers.branches(route.handler)
        sent_here = [tool for tool in self._tools if tool.envelope and tool.path and route.serves(tool.path)]
        if len(sent_here) > 1 or any(tool.name in branches for tool in self._tools):
            return True
        return bool(branches and self._handlers.envelopes(route.handler))

    def match(self, tool: DefinedTool, route: Route) -> Match:
        """Compare a tool with the route that answers it."""
        call_differences = []
        if tool.path and not (route.serves(tool.path) and route.method == tool.method):
            call_differences.append(f"the definition calls {tool.method} {tool.path}, and the repo serves {route}")
        envelope = self._envelope_taken(tool, route)
        if tool.envelope is not None and tool.envelope != envelope:
            sent = _ENVELOPE_NAMES[tool.envelope]
            call_differences.append(f"the definition sends {sent}, and {route} takes {_ENVELOPE_NAMES[envelope]}")

        signature, where = self._signature(tool, route, envelope)
        path, signature = _with_defined_variables(tool, route, signature)
        for name in _sent_in_body_but_read_from_query(tool, route, path, signature):
            call_differences.append(f"the definition sends {name} in the body, and {route} reads it from the query")

        found = FoundTool(tool.name, where, route.handler, server=route.app, route=f"{route.method} {path}")
        argument_differences = list(differences(tool.schema, signature, str(where.file)))
        return Match(found, call_differences, argument_differences, route, envelope)

    def _candidates(self, tool: DefinedTool) -> list[Route]:
        """Return the routes that may answer a tool, with the likeliest first."""
        candidates = []
        if tool.path:
            at_path = self.route_at(tool.method, tool.path)
            if at_path:
                candidates.append(at_path)

        named_alike = [route for route in self._routes if _is_named_after(route, tool)]
        candidates += sorted(named_alike, key=lambda route: route.method != tool.method)

        webhooks = [
            route for route in self._routes if route.method == "POST" and self._handlers.envelopes(route.handler)
        ]
        candidates += [route for route in webhooks if tool.name in self._handlers.branches(route.handler)]

        # A proxy or a mount may add a prefix to the path.
        parts = tool.path.split("/")
        for start in range(2, len(parts)):
            if parts[start]:
                route = self.route_at(tool.method, "/" + "/".join(parts[start:]))
                if route and not route.path.startswith("/{"):
                    candidates.append(route)

        if len(webhooks) == 1 and tool.envelope and not tool.path:
            candidates += webhooks
        return candidates

    def _envelope_taken(self, tool: DefinedTool, route: Route) -> str:
        """Return the envelope that the definition sends, unless the route is seen to take something else."""
        sent = tool.envelope or ""
        opened = self._handlers.envelopes(route.handler)
        if opened:
            return sent if sent in opened else opened[0]
        if sent and self._takes_plain_arguments(tool, route):
            return ""
        return sent

    def _takes_plain_arguments(self, tool: DefinedTool, route: Route) -> bool:
        taken = self._signatures.of_route(route.handler, "").named
        # Retell's envelope has a `name` too, so that one shows nothing.
        return any(name != "name" and name in tool.schema["properties"] for name in taken)

    def _signature(self, tool: DefinedTool, route: Route, envelope: str) -> tuple[Signature, Where]:
        """Return what the code for a tool takes, and where that code is."""
        if not self.dispatches(route):
            return self._signatures.of_route(route.handler, envelope), route.where
        code = self._dispatched_code(tool, route)
        if code is None:
            return Signature(), route.where
        if code.is_whole_function:
            return self._signatures.of_function(code.scope), code.where
        return self._signatures.of_code(code), code.where

    def _dispatched_code(self, tool: DefinedTool, route: Route) -> ToolCode | None:
        branches = self._handlers.branches(route.handler)
        if tool.name in branches:
            return branches[tool.name]
        function = self._schema_tools.implemented(tool.name, route.where, route.handler)
        if not function.body or function.dispatched or self.is_handler(function):
            return None
        return ToolCode.of(function.body)


def _is_named_after(route: Route, tool: DefinedTool) -> bool:
    last_part = route.path.rstrip("/").rpartition("/")[2]
    names = (route.handler.name, _HANDLER_AFFIX.sub("", route.handler.name), last_part)
    return any(loose_name(name) == loose_name(tool.name) for name in names)


def _with_defined_variables(tool: DefinedTool, route: Route, signature: Signature) -> tuple[str, Signature]:
    """Return a route's path and signature, with the definition's names for the variables in the path."""
    properties = tool.schema["properties"]
    # The paths are lined up from their ends, as either may have a prefix.
    route_parts = reversed(route.path.strip("/").split("/"))
    defined_parts = reversed(tool.path.strip("/").split("/"))
    new_names = {}
    for route_part, defined_part in zip(route_parts, defined_parts, strict=False):
        route_variable = _VARIABLE.fullmatch(route_part)
        defined_variable = _VARIABLE.fullmatch(defined_part)
        if route_variable and defined_variable and defined_variable[1] in properties:
            new_names[route_variable[1]] = defined_variable[1]
    path = _VARIABLE.sub(lambda variable: "{" + new_names.get(variable[1], variable[1]) + "}", route.path)

    # A variable that is no argument of the tool is not a difference: the user is asked for its value instead.
    not_arguments = set(_VARIABLE.findall(path)) - properties.keys()
    renamed = {new_names.get(name, name): argument for name, argument in signature.named.items()}
    named = {name: argument for name, argument in renamed.items() if name not in not_arguments}
    return path, replace(signature, named=named)


def _sent_in_body_but_read_from_query(tool: DefinedTool, route: Route, path: str, signature: Signature) -> list[str]:
    if tool.envelope is None or route.method in ("GET", "DELETE"):
        return []
    in_path = _VARIABLE.findall(path)
    from_query = [name for name, argument in signature.named.items() if argument.in_query and name not in in_path]
    return [name for name in from_query if f"{name}=" not in tool.webhook.url]
