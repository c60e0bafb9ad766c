"""Finds the routes of the repo's own FastAPI, Flask or Quart service."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .flow.evaluate import Flow
from .flow.scopes import Scope, argument, last_name
from .flow.source import Where, is_sideline
from .flow.values import LibraryObject

_METHODS = ("get", "post", "put", "patch", "delete")
_APP = re.compile(r"(fastapi|flask|quart)\b.*\.(FastAPI|Flask|Quart)")
_ROUTER = re.compile(r"(fastapi|flask|quart)\b.*\.(APIRouter|Blueprint)")
_GUARD = re.compile(r"(?i)current_?\w*user|auth|token|api_?key|login_required|jwt|verify|require_")
_TYPED_PARAMETER = re.compile(r"<(?:[^<>]*:)?(\w+)>|\{(\w+):\w+\}")  # `<int:id>` or `{id:int}`
_KNOWN_PATH = re.compile(r"/[^\s?$]*")


@dataclass(frozen=True)
class Route:
    """One method and path of a web app, with the function that handles it."""

    method: str
    path: str
    handler: Scope
    app: LibraryObject
    decorator: ast.Call

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def where(self) -> Where:
        return self.handler.at(self.decorator)

    @property
    def guarded(self) -> bool:
        """Whether the route seems to want a signed-in caller."""
        function = self.handler.node
        assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        guards = list(function.decorator_list)
        for node in (*ast.walk(function.args), *ast.walk(self.decorator)):
            if isinstance(node, ast.Call) and last_name(node) in ("Depends", "Security"):
                guards += node.args
        for parameter in function.args.args:
            if isinstance(parameter.annotation, ast.Name):  # It may be an alias for a dependency.
                guards.append(parameter.annotation)
        return any(_GUARD.search(last_name(guard)) for guard in guards)

    def serves(self, path: str) -> bool:
        """Say whether a request for this path would reach the route."""
        fixed_parts = re.split(r"\{\w+\}", self.path.rstrip("/"))
        pattern = "[^/]+".join(map(re.escape, fixed_parts))
        return bool(re.fullmatch(pattern, path.rstrip("/")))


@dataclass(frozen=True)
class _Mount:
    """Where a router is included."""

    parent: LibraryObject
    prefix: str


def find_routes(flow: Flow) -> list[Route]:
    """Return the routes that an app includes, and whose whole path the source shows."""
    mounts = _mounts(flow)
    routes = []
    for scope in flow.scopes:
        for declared in _declared_routes(flow, scope):
            route = _as_mounted(declared, mounts)
            if _APP.fullmatch(route.app.dotted) and _KNOWN_PATH.fullmatch(route.path):
                routes.append(route)
    return [route for route in routes if not is_sideline(route.handler.module.path)] or routes


def _as_mounted(route: Route, mounts: dict[LibraryObject, _Mount]) -> Route:
    for _ in range(len(mounts)):  # No chain of routers is longer, unless it is a circle.
        mount = mounts.get(route.app)
        if mount is None:
            break
        route = replace(route, app=mount.parent, path=mount.prefix + route.path)
    return route


def _text(flow: Flow, node: ast.AST | None, scope: Scope) -> str:
    """Return an argument's text: nothing if it is left out, and `?` if it is not known."""
    if node is None:
        return ""
    texts = flow.texts(node, scope)
    return texts[0].by_default if texts else "?"


def _apps_and_routers(flow: Flow, node: ast.AST | None, scope: Scope) -> list[LibraryObject]:
    values = flow.values(node, scope)
    objects = [value for value in (*values, *flow.items(values)) if isinstance(value, LibraryObject)]
    return [found for found in objects if _APP.fullmatch(found.dotted) or _ROUTER.fullmatch(found.dotted)]


def _mounts(flow: Flow) -> dict[LibraryObject, _Mount]:
    mounts: dict[LibraryObject, _Mount] = {}
    for scope in flow.scopes:
        for call in scope.calls:
            if isinstance(call.func, ast.Attribute) and call.func.attr in ("include_router", "register_blueprint"):
                parents = _apps_and_routers(flow, call.func.value, scope)
                if not parents:
                    continue
                for router in _apps_and_routers(flow, argument(call, 0, "router", "blueprint"), scope):
                    mounts.setdefault(router, _Mount(parents[0], _prefix(flow, call, scope, router)))
    return mounts


def _prefix(flow: Flow, inclusion: ast.Call, scope: Scope, router: LibraryObject) -> str:
    """FastAPI puts the prefix of the inclusion before the router's own, and Flask puts it in its place."""
    added = _text(flow, argument(inclusion, None, "prefix", "url_prefix"), scope)
    own = _text(flow, argument(router.call, None, "prefix", "url_prefix"), router.scope)
    if last_name(inclusion) == "include_router":
        return (added + own).rstrip("/")
    return (added or own).rstrip("/")


def _declared_routes(flow: Flow, handler: Scope) -> Iterator[Route]:
    """Yield a function's routes as its decorators declare them, so that `app` may still be a router."""
    if handler.is_class:
        return
    for decorator in handler.decorators:
        if not (isinstance(decorator, ast.Call) and isinstance(decorator.func, ast.Attribute)):
            continue
        if decorator.func.attr not in (*_METHODS, "route", "api_route"):
            continue
        written_path = _text(flow, argument(decorator, 0, "path", "rule"), handler.outer)
        path = _TYPED_PARAMETER.sub(r"{\1\2}", written_path)
        for app in _apps_and_routers(flow, decorator.func.value, handler.outer)[:1]:
            for method in _methods(flow, decorator, handler.outer):
                yield Route(method.upper(), path, handler, app, decorator)


def _methods(flow: Flow, decorator: ast.Call, scope: Scope) -> list[str]:
    if last_name(decorator) in _METHODS:
        return [last_name(decorator)]
    listed = getattr(argument(decorator, None, "methods"), "elts", ())
    methods = [_text(flow, node, scope).lower() for node in listed] or ["get"]
    return [method for method in methods if method in _METHODS]
