"""The routes of the repo's own FastAPI, Flask or Quart service."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .flow.evaluate import Flow
from .flow.scopes import Scope, argument, last_name
from .flow.source import Where, is_sideline
from .flow.values import Made

_METHODS = ("get", "post", "put", "patch", "delete")
_APP = re.compile(r"(fastapi|flask|quart)\b.*\.(FastAPI|Flask|Quart)")
_ROUTER = re.compile(r"(fastapi|flask|quart)\b.*\.(APIRouter|Blueprint)")
_GUARD = re.compile(r"(?i)current_?\w*user|auth|token|api_?key|login_required|jwt|verify|require_")


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Scope
    app: Made
    decorator: ast.Call

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def where(self) -> Where:
        return self.handler.at(self.decorator)

    @property
    def guarded(self) -> bool:
        """Whether it seems to want a signed-in caller."""
        node = self.handler.node
        assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        calls = (one for part in (node.args, self.decorator) for one in ast.walk(part) if isinstance(one, ast.Call))
        guards = [one for call in calls if last_name(call) in ("Depends", "Security") for one in call.args]
        guards += [one.annotation for one in node.args.args if isinstance(one.annotation, ast.Name)]  # an alias of one
        return any(_GUARD.search(last_name(one)) for one in (*guards, *node.decorator_list))

    def serves(self, path: str) -> bool:
        pattern = "[^/]+".join(map(re.escape, re.split(r"\{\w+\}", self.path.rstrip("/"))))
        return bool(re.fullmatch(pattern, path.rstrip("/")))


def _text(flow: Flow, node: ast.AST | None, scope: Scope) -> str:
    return next((text.usual for text in flow.texts(node, scope)), "?" if node else "")


def _holders(flow: Flow, node: ast.AST | None, scope: Scope) -> list[Made]:
    values = flow.values(node, scope)
    return [one for one in [*values, *flow.items(values)] if isinstance(one, Made) and _is_holder(one)]


def _is_holder(made: Made) -> bool:
    return bool(_APP.fullmatch(made.dotted) or _ROUTER.fullmatch(made.dotted))


def _places(flow: Flow) -> dict[Made, tuple[Made, str]]:
    """For each router, what includes it and under which prefix."""
    found: dict[Made, tuple[Made, str]] = {}
    for scope in flow.scopes:
        for call in scope.calls:
            if isinstance(call.func, ast.Attribute) and call.func.attr in ("include_router", "register_blueprint"):
                added = _text(flow, argument(call, None, "prefix", "url_prefix"), scope)
                for parent in _holders(flow, call.func.value, scope)[:1]:
                    for router in _holders(flow, argument(call, 0, "router", "blueprint"), scope):
                        own = _text(flow, argument(router.call, None, "prefix", "url_prefix"), router.scope)
                        prefix = added + own if call.func.attr == "include_router" else added or own
                        found.setdefault(router, (parent, prefix.rstrip("/")))
    return found


def _declared(flow: Flow, handler: Scope) -> Iterator[tuple[Made, str, str, ast.Call]]:
    outer = handler.parent or handler
    for call in getattr(handler.node, "decorator_list", ()) if not isinstance(handler.node, ast.ClassDef) else ():
        verb = last_name(call)
        if isinstance(getattr(call, "func", None), ast.Attribute) and verb in (*_METHODS, "route", "api_route"):
            listed = getattr(argument(call, None, "methods"), "elts", ())
            methods = [verb] if verb in _METHODS else [_text(flow, one, outer).lower() for one in listed] or ["get"]
            path = _text(flow, argument(call, 0, "path", "rule"), outer)
            path = re.sub(r"<(?:[^<>]*:)?(\w+)>|\{(\w+):\w+\}", lambda found: f"{{{found[1] or found[2]}}}", path)
            for holder in _holders(flow, call.func.value, outer)[:1]:
                yield from ((holder, method.upper(), path, call) for method in methods if method in _METHODS)


def find_routes(flow: Flow) -> list[Route]:
    """Only those that an app includes, and whose whole path the source shows."""
    places, found = _places(flow), []
    for handler in flow.scopes:
        for holder, method, path, call in _declared(flow, handler):
            for _ in places:  # no chain of routers is longer, unless it is a circle
                holder, prefix = places.get(holder, (holder, ""))
                path = prefix + path
            if _APP.fullmatch(holder.dotted) and re.fullmatch(r"/[^\s?$]*", path):
                found.append(Route(method, path, handler, holder, call))
    return [one for one in found if not is_sideline(one.handler.module.path)] or found
