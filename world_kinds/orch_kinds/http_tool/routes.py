"""The operations of a service, and which of them a request is."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote

from orch_kinds.serving.messages import Request

VARIABLE = re.compile(r"\{([^{}/]+)\}")
Schema = dict[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    """`path`, `query` or `header`."""
    schema: Schema = field(default_factory=dict)
    required: bool = False
    separator: str = ""
    """What joins the items of an array, if the name is not repeated for each."""
    deep: bool = False
    """Whether an object is written as `name[key]=value`."""


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str
    """With `{name}` for each argument in it."""
    base: str = ""
    """What the document's `servers` put before the path."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    """The part of the query that belongs to the route."""
    parameters: Sequence[Parameter] = ()
    media_type: str = ""
    body: Schema | None = None
    body_required: bool = False
    documented: bool = False
    description: str = ""
    success: int = 200
    """The status of an answer when all is well."""

    @classmethod
    def of(cls, route: str, name: str = "") -> "Operation":
        """From a route as a user writes it, such as `GET /orders/{id}` or `GET /search?kind=book&q={q}`."""
        method, _, target = route.partition(" ")
        path, _, query = target.partition("?")
        pairs = parse_qsl(query, keep_blank_values=True)
        fixed = {key: value for key, value in pairs if not VARIABLE.fullmatch(value)}
        parameters = [Parameter(one, "path", required=True) for one in VARIABLE.findall(path)]
        parameters += [Parameter(key, "query", required=True) for key, _ in pairs if key not in fixed]
        return cls(name or name_for(method, " ".join([path, *fixed.values()])), method, path, "", fixed, parameters)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        path = "([^/]+)".join(re.escape(unquote(part)) for part in VARIABLE.split(self.path)[::2])
        return re.compile(f"(?:{re.escape(self.base)})?{path}")

    def match(self, request: Request) -> dict[str, str] | None:
        """The arguments in its path, if the request is for this operation."""
        if request.method != self.method:
            return None
        # A slash or a percent sign within a segment stays encoded until the segments have been told apart.
        path = "/".join(unquote(one).replace("%", "%25").replace("/", "%2F") for one in request.path.split("/"))
        found = self._pattern.fullmatch(path)
        if not found or not set(self.fixed.items()) <= set(parse_qsl(request.query, keep_blank_values=True)):
            return None
        return dict(zip(VARIABLE.findall(self.path), map(unquote, found.groups()), strict=True))

    def is_like(self, route: "Operation") -> bool:
        """Whatever the arguments are called, and with or without the base path."""
        shapes = [VARIABLE.sub("{}", path).rstrip("/") for path in (self.path, self.base + self.path)]
        return self.method == route.method and VARIABLE.sub("{}", route.path).rstrip("/") in shapes

    def called(self, route: "Operation") -> "Operation":
        """With the names that the contract gives to it and to the arguments in its path."""
        names = dict(zip(VARIABLE.findall(self.path), VARIABLE.findall(route.path), strict=True))
        parameters = [
            replace(one, name=names.get(one.name, one.name)) if one.place == "path" else one
            for one in self.parameters
            if one.name not in route.fixed
        ]
        path = VARIABLE.sub(lambda match: f"{{{names[match[1]]}}}", self.path)
        return replace(self, name=route.name, path=path, fixed=route.fixed, parameters=parameters)


def name_for(method: str, path: str) -> str:
    return "_".join([method.lower(), *re.findall(r"\w+", unquote(path))])


def find(operations: Iterable[Operation], request: Request) -> Operation | None:
    """Of several that fit, the first with fixed text where the others have an argument."""

    def vagueness(one: Operation) -> tuple[list[int], int]:
        parts = (one.base + one.path).split("/")
        return [bool(VARIABLE.search(part)) + bool(VARIABLE.fullmatch(part)) for part in parts], -len(one.fixed)

    return min((one for one in operations if one.match(request) is not None), key=vagueness, default=None)


def named(known: Sequence[Operation], routes: Mapping[str, str | None]) -> dict[str, Operation]:
    """The contract's tools first, and then the other operations under their own names."""
    tools, taken = {}, set()
    for name, text in routes.items():
        route = Operation.of(text, name) if text else None
        alike = [one for one in known if (one.is_like(route) if route else one.name == name)]
        if route:
            alike = [one for one in alike if one.documented or one.fixed == route.fixed]
            alike.sort(key=lambda one: (one.path != route.path, not one.documented))
            tools[name] = alike[0].called(route) if alike and alike[0].documented else route
        elif alike:
            tools[name] = alike[0]
        taken |= {id(one) for one in alike[:1] if one.fixed == tools[name].fixed}
    for one in known:
        if id(one) not in taken:
            name, number = one.name, 1
            while name in tools or name in routes:
                number += 1
                name = f"{one.name}_{number}"
            tools[name] = replace(one, name=name)
    return tools
