"""Finds the code that answers each tool of a definition, and lists where the two disagree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from orchestrator.discover.findings import Draft, FoundTool
from orchestrator.discover.flow.evaluate import Flow
from orchestrator.discover.flow.scopes import Scope
from orchestrator.discover.flow.source import Where, is_sideline
from orchestrator.discover.routes import Route
from orchestrator.discover.tools.schemas import SchemaTools
from orchestrator.draft.results import Conflict

from .arguments import Arguments, Reader, declared, differences
from .formats import Defined
from .handlers import Code, Handlers

_VARIABLE = re.compile(r"\{([^{}]+)\}")
_STYLES = {"vapi": "Vapi's tool-calls message", "retell": "Retell's {name, args, call}", "": "plain arguments"}


@dataclass(frozen=True)
class Match:
    tool: FoundTool
    route: Route | None = None
    envelope: str = ""
    agrees: bool = True
    """Whether the arguments do."""


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _parent(route: Route) -> str:
    return route.path.rstrip("/").rpartition("/")[0]


class Matcher:
    """A `Chooser` for discovery, which keeps what it has learnt."""

    def __init__(self, defined: Sequence[Defined], written: Mapping[str, Mapping[str, Any]]) -> None:
        self._defined, self._written = defined, written
        self.matches: dict[str, Match] = {}
        self.conflicts: list[Conflict] = []
        self.saw_code = False
        self.unknown: dict[str, Where] = {}
        """What the repo answers and the definition does not have."""

    def __call__(self, flow: Flow, routes: Sequence[Route], found: list[FoundTool], draft: Draft) -> list[FoundTool]:
        self._flow, self._routes, self._schemas = flow, routes, SchemaTools(flow)
        self._handlers = Handlers(flow)
        self._reader = Reader(self._handlers)
        self._branches, self._envelopes = cache(self._handlers.branches), cache(self._handlers.envelopes)
        self._functions = [one for one in found if one.body and not one.route]
        for tool in self._defined:
            if match := self._match(tool):
                self.matches[tool.name] = match
        self._note_unknown(found)
        self.saw_code = bool(routes or found)
        if self.matches or not self._functions:
            draft.questions = [one for one in draft.questions if not one.about_tools]
        if not self.matches:
            return self._functions
        kept = [one for one in self._functions if one.name in self.unknown]
        has_routes = any(one.route for one in self.matches.values())
        return [*(one.tool for one in self.matches.values()), *([] if has_routes else kept)]

    def _say(self, tool: Defined, detail: str) -> None:
        self.conflicts.append(Conflict(tool.name, detail))

    def _match(self, tool: Defined) -> Match | None:
        keys = self._written.get(tool.name, {})
        if isinstance(keys.get("http"), str):
            method, _, path = keys["http"].partition("?")[0].partition(" ")
            own = self._at(path.strip(), method.upper())
            return self._served(tool, own) if own else None
        function = self._function(tool, keys.get("entry"))
        is_hook = tool.envelope is not None and not keys.keys() & {"entry", "from", "dispatch"}
        route = self._route(tool) if is_hook or not function or self._is_handler(function) else None
        if route:
            return self._served(tool, route)
        if function and tool.path and is_hook:
            self._say(tool, f"no route serves {tool.method} {tool.path}, so a function of its name is taken")
        return self._called(tool, function, keys) if function else None

    def _is_handler(self, function: FoundTool) -> bool:
        return any(route.handler is function.body for route in self._routes)

    def _at(self, path: str, method: str) -> Route | None:
        fitting = [one for one in self._routes if one.serves(path)]
        return min(fitting, key=lambda one: (one.method != method, one.path.count("{")), default=None)

    def _route(self, tool: Defined) -> Route | None:
        def by_name(route: Route) -> bool:
            names = (route.handler.name, re.sub("^handle_|_(hook|webhook|endpoint|tool)$", "", route.handler.name))
            return plain(tool.name) in map(plain, (*names, route.path.rstrip("/").rpartition("/")[2]))

        at_path = self._at(tool.path, tool.method) if tool.path else None
        opening = [one for one in self._routes if one.method == "POST" and self._envelopes(one.handler)]
        parts = tool.path.split("/")
        ends = ("/" + "/".join(parts[start:]) for start in range(2, len(parts)) if parts[start])
        candidates = [
            at_path,
            *sorted(filter(by_name, self._routes), key=lambda one: one.method != tool.method),
            *(one for one in opening if tool.name in self._branches(one.handler)),
            # A proxy or a mount may add a prefix.
            *(one for end in ends if (one := self._at(end, tool.method)) and not one.path.startswith("/{")),
            *(one for one in opening if len(opening) == 1 and tool.envelope and not tool.path),
        ]
        return next((one for one in candidates if one and self._answers(one, tool)), None)

    def _dispatches(self, route: Route) -> bool:
        names = self._branches(route.handler).keys()
        sharing = [one for one in self._defined if one.envelope and one.path and route.serves(one.path)]
        is_shared = len(sharing) > 1 or any(one.name in names for one in self._defined)
        return is_shared or bool(names and self._envelopes(route.handler))

    def _code(self, route: Route, tool: Defined) -> Code | None:
        """Behind a route that several tools share."""
        if branch := self._branches(route.handler).get(tool.name):
            return branch
        found = self._schemas.implemented(tool.name, route.where, route.handler)
        return Code.of(found.body) if found.body and not found.dispatched and not self._is_handler(found) else None

    def _answers(self, route: Route, tool: Defined) -> bool:
        branches = self._branches(route.handler)
        return not (self._dispatches(route) and branches) or tool.name in branches

    def _served(self, tool: Defined, route: Route) -> Match:
        if tool.path and not (route.serves(tool.path) and route.method == tool.method):
            self._say(tool, f"the definition calls {tool.method} {tool.path}, and the repo serves {route}")
        opened, envelope = self._envelopes(route.handler), tool.envelope or ""
        if opened and envelope not in opened:
            envelope = opened[0]
        elif not opened and envelope and self._takes_plain(route, tool):
            envelope = ""
        if tool.envelope not in (None, envelope):
            sent = _STYLES[tool.envelope or ""]
            self._say(tool, f"the definition sends {sent}, and {route} takes {_STYLES[envelope]}")
        where = route.where
        if not self._dispatches(route):
            taken = self._reader.of_route(route.handler, envelope)
        elif code := self._code(route, tool):
            where = code.where
            taken = self._reader.of_function(code.scope) if code.whole else self._reader.of_code(code)
        else:
            taken = Arguments()
        path, own = self._path(tool, route)
        named = {own.get(name, name): one for name, one in taken.named.items()}
        in_path = set(_VARIABLE.findall(path))
        named = {name: one for name, one in named.items() if name in tool.schema["properties"] or name not in in_path}
        asked = [name for name, one in named.items() if one.in_query and name not in in_path]
        if tool.envelope is not None and route.method not in ("GET", "DELETE"):
            for name in (one for one in asked if f"{one}=" not in tool.hook.url):
                self._say(tool, f"the definition sends {name} in the body, and {route} reads it from the query")
        found = FoundTool(tool.name, where, route.handler, server=route.app, route=f"{route.method} {path}")
        return Match(found, route, envelope, self._compare(tool, replace(taken, named=named), where))

    def _takes_plain(self, route: Route, tool: Defined) -> bool:
        return bool(self._reader.of_route(route.handler, "").named.keys() - {"name"} & tool.schema["properties"].keys())

    @staticmethod
    def _path(tool: Defined, route: Route) -> tuple[str, dict[str, str]]:
        """The route's path with the definition's names for its variables, and those names."""
        pairs = zip(reversed(route.path.strip("/").split("/")), reversed(tool.path.strip("/").split("/")), strict=False)
        names = {
            own[1:-1]: other[1:-1]
            for own, other in pairs
            if _VARIABLE.fullmatch(own) and _VARIABLE.fullmatch(other) and other[1:-1] in tool.schema["properties"]
        }
        return _VARIABLE.sub(lambda found: f"{{{names.get(found[1], found[1])}}}", route.path), names

    def _function(self, tool: Defined, entry: Any) -> FoundTool | None:
        if isinstance(entry, str):
            module, _, name = entry.partition(":")
            for scope in (one for one in self._flow.scopes if _is_at(one, module, name)):
                same = (one for one in self._functions if one.body is scope)
                return next(same, FoundTool(tool.name, scope.at(scope.node), scope))
        if alike := [one for one in self._functions if plain(one.name) == plain(tool.name)]:
            return min(alike, key=lambda one: one.name != tool.name)
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", tool.name).lower()
        for top, name in (
            (top, name) for top in list(self._flow.module_scopes.values())[:1] for name in (tool.name, snake)
        ):
            found = self._schemas.implemented(name, Where(str(top.module.path), 1), top)
            if found.body and not is_sideline(found.body.module.path) and (name == tool.name or not found.dispatched):
                return replace(found, name=tool.name, declared=tuple(tool.schema["properties"]))
        return None

    def _called(self, tool: Defined, found: FoundTool, keys: Mapping[str, Any]) -> Match:
        body = found.body
        assert body
        if found.name != tool.name:
            self._say(tool, f"the repo calls it {found.name}")
            if not (found.dispatched or found.owner or found.server or found.wrapper):
                found = replace(found, name=tool.name, schema_in=None)
        if found.dispatched:
            code = self._branches(body).get(found.name)
            taken = Arguments() if not code else self._reader.of_code(code)
        else:
            supplied = [one.arg for one, _ in body.given if found.schema_in and one.arg not in (found.declared or ())]
            taken = self._reader.of_function(body, supplied)
        return Match(found, agrees=self._compare(tool, taken, found.where))

    def _compare(self, tool: Defined, taken: Arguments, where: Where) -> bool:
        details = list(differences(declared(tool.schema), taken, str(where.file)))
        self.conflicts += [Conflict(tool.name, detail) for detail in details]
        return not details

    def _note_unknown(self, found: Sequence[FoundTool]) -> None:
        names = {plain(one.name) for one in self._defined}
        bodies = [one.tool.body for one in self.matches.values() if not one.tool.dispatched]
        used = list(dict.fromkeys(one.route for one in self.matches.values() if one.route))
        others = {one.name: one.where for one in self._functions if one.body not in bodies and not used}
        for route in filter(self._dispatches, used):
            others |= {name: code.where for name, code in self._branches(route.handler).items()}
        listed = {one.route for one in found}
        for route in (one for one in self._routes if one.handler not in bodies):
            alike = [one for one in used if one.method == route.method]
            is_sibling = any(_parent(one) == _parent(route) and (_parent(one) or str(route) in listed) for one in alike)
            if is_sibling or (alike and self._envelopes(route.handler)):
                self.unknown[route.handler.name] = route.where
        self.unknown |= {name: where for name, where in others.items() if plain(name) not in names}


def _is_at(scope: Scope, module: str, name: str) -> bool:
    dotted = ".".join(scope.module.path.with_suffix("").parts).removesuffix(".__init__")
    return scope.name == name and hasattr(scope.node, "args") and f".{dotted}".endswith(f".{module}")
