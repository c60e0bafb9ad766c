"""Makes worlds of the repo's own web apps and MCP servers, and finds the requests that tools send to them."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..findings import FoundTool, Keys, escaped
from ..flow.evaluate import Flow
from ..flow.scopes import Scope, argument
from ..flow.source import Where
from ..flow.values import Instance, Library, LibraryObject, Setting, Text, creation_scope
from ..routes import Route
from ..wiring import Wiring
from .server_commands import stdio_command, web_command

_LISTING_PATH = re.compile(r"[^{]*/(?:get_|list_)?([a-z_]+)/?")
_PLURAL = re.compile(r"(?!docs|metrics|stats)\w+[^su]s")
_HTTP_CLIENTS = ("requests.", "httpx.", "aiohttp.", "urllib.request.")
_UNKNOWN = "\0"  # A URL may have a `?` of its own, so that cannot stand for what is not known.
# A host with a dot is someone else's. One with none is the machine itself, or a Compose service.
_OWN_URL = re.compile(
    rf"(?:http://(?P<host>127\.0\.0\.1|0\.0\.0\.0|[\w-]+)(?P<port>:\d+)?|{_UNKNOWN})(?P<path>/[^?]*)(?:\?.*)?"
)
_OLLAMA_PORT = ":11434"
_LOCAL_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0):\d+")

Server = LibraryObject | Instance


@dataclass(frozen=True)
class ServiceRequest:
    """A request that a tool sends to the repo's own web app."""

    app: LibraryObject
    where: Where
    setting: Setting | None
    """The variable that its URL starts with."""
    address: str
    """Its host and port."""


def service_requests(wiring: Wiring, routes: Sequence[Route], tools: Sequence[FoundTool]) -> list[ServiceRequest]:
    """Return the requests that the tools send to any of these routes."""
    if not routes:
        return []
    bodies = [tool.body for tool in tools if tool.body and not tool.route]
    requests = []
    for scope in wiring.calls.reached(*bodies):
        for call in scope.calls:
            for url in _requested_urls(wiring.flow, call, scope):
                request = _service_request(url, routes, scope.at(call))
                if request:
                    requests.append(request)
    return requests


def _requested_urls(flow: Flow, call: ast.Call, scope: Scope) -> Iterator[Text]:
    callees = flow.values(call.func, scope)
    if not any(isinstance(callee, Library) and callee.dotted.startswith(_HTTP_CLIENTS) for callee in callees):
        return
    base_urls: list[Text] = []
    for client in flow.values(getattr(call.func, "value", None), scope):
        if isinstance(client, LibraryObject):
            base_urls += flow.texts(argument(client.call, None, "base_url"), client.scope)
    base_parts = base_urls[0].parts if base_urls else ()
    for node in (*call.args[:2], argument(call, None, "url")):
        for url in flow.texts(node, scope):
            yield Text((*base_parts, *url.parts))


def _service_request(url: Text, routes: Sequence[Route], where: Where) -> ServiceRequest | None:
    match = _OWN_URL.fullmatch(url.spell(_UNKNOWN))
    if match is None or match["port"] == _OLLAMA_PORT:
        return None
    setting = url.parts[0] if isinstance(url.parts[0], Setting) else None
    if not (setting or match["host"]):
        return None
    for route in routes:
        if route.serves(match["path"]):
            return ServiceRequest(route.app, where, setting, f"{match['host']}{match['port'] or ':80'}")
    return None


class Services:
    """Writes a world for each of the repo's servers, when a tool first turns out to need it."""

    def __init__(self, wiring: Wiring, routes: Sequence[Route]) -> None:
        self._wiring = wiring
        self._draft = wiring.draft
        self.routes = routes
        self.worlds: dict[Server, str] = {}
        """The name of each server's world."""

    def listing_routes(self, app: LibraryObject) -> dict[str, Route]:
        """Return the routes that seem to list what an app keeps, each under the name of its table."""
        routes = [route for route in self.routes if route.app == app]
        posted_paths = {route.path for route in routes if route.method == "POST"}
        tables = {}
        for route in routes:
            match = _LISTING_PATH.fullmatch(route.path)
            if match is None or route.method != "GET" or route.guarded:
                continue
            if route.path in posted_paths or _PLURAL.fullmatch(match[1]):
                tables[match[1]] = route
        return tables

    def redirect(self, request: ServiceRequest) -> None:
        """Lead a tool's request to the world of its app."""
        world = self._http_world(request.app)
        setting = request.setting
        if setting:
            path = re.sub(r"^\w+://[^/]*", "", setting.default_text)
            self._draft.put(("worlds", world, "env", setting.name), "${url}" + escaped(path), setting.where)
        elif _LOCAL_ADDRESS.fullmatch(request.address):
            address = request.address.replace("0.0.0.0", "127.0.0.1")
            self._draft.put(("worlds", world, "listen"), address, request.where, "is fixed")
        else:
            question = f"The tools look for the service at {request.address}. Which variable can send them elsewhere?"
            self._draft.ask(question, f'worlds: {{{world}: {{env: {{VARIABLE: "${{url}}"}}}}}}', request.where)

    def tool_keys(self, tool: FoundTool, server: Server) -> Keys:
        """Return the keys of a tool that a server has."""
        if not (tool.route and isinstance(server, LibraryObject)):
            return {"world": self._mcp_world(tool, server)}
        world = self._http_world(server)
        # This is set only here. In a world with no listed tool, the gate would take every operation for one.
        if server.dotted.endswith(".FastAPI") and not argument(server.call, None, "openapi_url"):
            self._draft.put(("worlds", world, "openapi"), "/openapi.json", server.where)
        return {"world": world, "http": tool.route}

    def _http_world(self, app: LibraryObject) -> str:
        if app in self.worlds:
            return self.worlds[app]
        world = self._add_world(app, "api", "http_tool", web_command(self._wiring, app))
        if not self._draft.get("worlds", world, "uses"):
            for table, route in self.listing_routes(app).items():
                self._draft.put(("worlds", world, "state", table), str(route), route.where)
        return world

    def _mcp_world(self, tool: FoundTool, server: Server) -> str:
        if server in self.worlds:
            return self.worlds[server]
        if tool.endpoint and isinstance(server, LibraryObject):
            world = self._add_world(server, "server", "mcp", web_command(self._wiring, server))
            self._draft.put(("worlds", world, "endpoint"), tool.endpoint, tool.where)
            return world
        return self._add_world(server, "server", "mcp", stdio_command(self._wiring, server))

    def _add_world(self, server: Server, stem: str, kind: str, command: str) -> str:
        existing = self._draft.get("worlds")
        used = [name for name, world in existing.items() if world["kind"] not in (kind, "mcp", "in_process")]
        name = stem
        number = 1
        while name in existing:
            number += 1
            name = f"{stem}{number}"
        self.worlds[server] = name
        where = creation_scope(server).at(server.call or server.scope.node)
        self._draft.put(("worlds", name, "kind"), kind, where)
        self._draft.put(("worlds", name, "run"), command, where)
        if used:
            self._draft.put(("worlds", name, "uses"), used, where)
        return name
