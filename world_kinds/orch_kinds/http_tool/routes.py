"""The operations of a service, and which of them a request is."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import parse_qsl, unquote

from orchestrator.formats.json_schema import Schema
from orchestrator.net.messages import Request

VARIABLE = re.compile(r"\{([^{}/]+)\}")


@dataclass(frozen=True)
class Parameter:
    """An argument that travels outside the body."""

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
    """A method and a path of the service, with its arguments. Each is a tool."""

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
    """Whether it comes from the OpenAPI document."""
    description: str = ""
    success: int = 200
    """The status of an answer when all is well."""

    @classmethod
    def of(cls, route: str, name: str = "") -> "Operation":
        """Read a route as a user writes it, such as `GET /orders/{id}` or `GET /search?kind=book&q={q}`."""
        method, _, target = route.partition(" ")
        path, _, query = target.partition("?")
        pairs = parse_qsl(query, keep_blank_values=True)
        fixed = {key: value for key, value in pairs if not VARIABLE.fullmatch(value)}
        parameters = [Parameter(variable, "path", required=True) for variable in VARIABLE.findall(path)]
        parameters += [Parameter(key, "query", required=True) for key, _ in pairs if key not in fixed]
        name = name or name_for(method, " ".join([path, *fixed.values()]))
        return cls(name, method, path, fixed=fixed, parameters=parameters)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        fixed_parts = VARIABLE.split(self.path)[::2]
        path = "([^/]+)".join(re.escape(unquote(part)) for part in fixed_parts)
        return re.compile(f"(?:{re.escape(self.base)})?{path}")

    def match(self, request: Request) -> dict[str, str] | None:
        """Return the arguments in the request's path, or None if the request is not for this operation."""
        if request.method != self.method:
            return None
        # A slash or a percent sign within a segment stays encoded until the segments have been told apart.
        segments = [unquote(segment).replace("%", "%25").replace("/", "%2F") for segment in request.path.split("/")]
        found = self._pattern.fullmatch("/".join(segments))
        if not found:
            return None
        query = parse_qsl(request.query, keep_blank_values=True)
        if not all(pair in query for pair in self.fixed.items()):
            return None
        values = [unquote(value) for value in found.groups()]
        return dict(zip(VARIABLE.findall(self.path), values, strict=True))

    def is_like(self, route: "Operation") -> bool:
        """Return whether the route is this one, whatever its arguments are called, with or without the base path."""
        shapes = (_shape(self.path), _shape(self.base + self.path))
        return self.method == route.method and _shape(route.path) in shapes

    def renamed_as(self, route: "Operation") -> "Operation":
        """Return this operation with the names that the contract's route gives to it and to its path's arguments."""
        new_names = dict(zip(VARIABLE.findall(self.path), VARIABLE.findall(route.path), strict=True))
        parameters = []
        for parameter in self.parameters:
            if parameter.name in route.fixed:
                continue
            if parameter.place == "path" and parameter.name in new_names:
                parameter = replace(parameter, name=new_names[parameter.name])
            parameters.append(parameter)
        path = VARIABLE.sub(lambda variable: "{" + new_names[variable[1]] + "}", self.path)
        return replace(self, name=route.name, path=path, fixed=route.fixed, parameters=parameters)


def _shape(path: str) -> str:
    return VARIABLE.sub("{}", path).rstrip("/")


def name_for(method: str, path: str) -> str:
    """Make up a tool's name, such as `get_orders_id` for GET /orders/{id}."""
    words = re.findall(r"\w+", unquote(path))
    return "_".join([method.lower(), *words])


def find_operation(operations: Iterable[Operation], request: Request) -> Operation | None:
    """Return the operation that a request is for. Of several, fixed text wins over an argument, from the left."""
    matching = [operation for operation in operations if operation.match(request) is not None]
    return min(matching, key=_vagueness, default=None)


def _vagueness(operation: Operation) -> tuple[list[int], int]:
    ranks = []
    for segment in (operation.base + operation.path).split("/"):
        if VARIABLE.fullmatch(segment):
            ranks.append(2)
        elif VARIABLE.search(segment):
            ranks.append(1)
        else:
            ranks.append(0)
    return ranks, -len(operation.fixed)


def operations_by_tool(known: Sequence[Operation], routes: Mapping[str, str | None]) -> dict[str, Operation]:
    """Return the contract's tools first, and then the other operations under their own names.

    `routes` has each tool of the contract, with its `http` route if it gives one.
    """
    tools: dict[str, Operation] = {}
    claimed: set[int] = set()  # by identity, as an operation cannot be hashed
    for name, written_route in routes.items():
        if written_route:
            route = Operation.of(written_route, name)
            source = _closest_to(route, known)
            tools[name] = route
            if source and source.documented:
                tools[name] = source.renamed_as(route)
        else:
            source = _with_name(name, known)
            if source:
                tools[name] = source
        if source and source.fixed == tools[name].fixed:
            claimed.add(id(source))

    for operation in known:
        if id(operation) in claimed:
            continue
        name = operation.name
        number = 1
        while name in tools or name in routes:
            number += 1
            name = f"{operation.name}_{number}"
        tools[name] = replace(operation, name=name)
    return tools


def _closest_to(route: Operation, known: Sequence[Operation]) -> Operation | None:
    """Return the known operation that a route stands for. The very same path wins, and then a documented one."""
    alike = [
        operation
        for operation in known
        if operation.is_like(route) and (operation.documented or operation.fixed == route.fixed)
    ]
    return min(alike, key=lambda operation: (operation.path != route.path, not operation.documented), default=None)


def _with_name(name: str, known: Sequence[Operation]) -> Operation | None:
    for operation in known:
        if operation.name == name:
            return operation
    return None
