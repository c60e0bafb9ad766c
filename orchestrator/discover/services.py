"""The worlds that the repo's own servers become, and the commands that start them."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .building import Calls
from .flow.evaluate import Flow
from .flow.scopes import Scope, argument, is_main_guard
from .flow.source import Where
from .flow.values import Function, Instance, Library, Made, Setting, Text
from .found import FoundTool
from .routes import Route
from .wiring import Wiring

_LIST = r"[^{]*/(?:get_|list_)?([a-z_]+)/?"
_PLURAL = r"(?!docs|metrics|stats)\w+[^su]s"
_CLIENTS = ("requests.", "httpx.", "aiohttp.", "urllib.request.")
# A host with a dot is someone else's. One with none is the machine itself, or a Compose service.
_OWN_URL = re.compile(r"(?:http://(127\.0\.0\.1|0\.0\.0\.0|[\w-]+)(:\d+)?|\0)(/[^?]*)?(?:\?.*)?")


@dataclass(frozen=True)
class Request:
    """One that a tool makes of the repo's own service."""

    app: Made
    where: Where
    setting: Setting | None
    address: str


def _spelt(text: Text) -> str:
    parts = (_spelt(part.default) if isinstance(part, Setting) and part.default else part for part in text.parts)
    return "".join(part if isinstance(part, str) else "\0" for part in parts)


def _urls(flow: Flow, call: ast.Call, scope: Scope) -> Iterator[Text]:
    if any(isinstance(one, Library) and one.dotted.startswith(_CLIENTS) for one in flow.values(call.func, scope)):
        clients = [one for one in flow.values(getattr(call.func, "value", None), scope) if isinstance(one, Made)]
        bases = [base for one in clients for base in flow.texts(argument(one.call, None, "base_url"), one.scope)]
        for node in (*call.args[:2], argument(call, None, "url")):
            yield from (Text((*(bases[0].parts if bases else ()), *one.parts)) for one in flow.texts(node, scope))


def own_requests(flow: Flow, routes: Sequence[Route], tools: Sequence[FoundTool]) -> list[Request]:
    found = []
    bodies = [tool.body for tool in tools if tool.body and not tool.route]
    for scope in Calls(flow).reached(*bodies) if routes else ():
        for call, url in ((one, url) for one in scope.calls for url in _urls(flow, one, scope)):
            match, first = _OWN_URL.fullmatch(_spelt(url)), url.parts[0]
            setting = first if isinstance(first, Setting) else None
            if match and match[3] and match[2] != ":11434" and (setting or match[1]):  # that port is Ollama's
                apps = [route.app for route in routes if route.serves(match[3])]
                found += [Request(app, scope.at(call), setting, f"{match[1]}{match[2] or ':80'}") for app in apps[:1]]
    return found


class Services:
    def __init__(self, wiring: Wiring, routes: Sequence[Route]) -> None:
        self._wiring, self._draft, self.routes = wiring, wiring.draft, routes
        self.worlds: dict[Made | Instance, str] = {}

    def command(self, app: Made) -> str:
        """Starts a web app at `${port}`."""
        wiring, module = self._wiring, app.scope.module
        holder = wiring.global_holding(app)
        entry = holder or (wiring.entry(app.scope) if app.scope.parent and not wiring.required(app.scope) else None)
        if entry is None:
            question = "Which command starts this service at the port that orch gives it?"
            self._draft.ask(question, "run: COMMAND --port ${port}", app.scope.at(app.call))
            return f"python -m {wiring.module(app.scope)}"
        root, attribute = wiring.flow.source.root_of(module), entry.partition(":")[2]
        elsewhere = root != wiring.root and wiring.root.name != ".."
        if app.dotted.endswith(".FastAPI"):
            target = f"{module.name(root)}:{attribute}" if elsewhere else entry
            options = ["--app-dir", posixpath.relpath(root, wiring.folder)] * elsewhere + ["--factory"] * (not holder)
            words = ["uvicorn", target, *options]
        else:
            target = f"{posixpath.relpath(module.path, wiring.folder)}:{attribute}" if elsewhere else entry
            words = [app.dotted.partition(".")[0], "--app", target, "run"]
        return f"python -m {shlex.join(words).replace('${', '$${')} --port ${{port}}"

    def _add(self, server: Made | Instance, stem: str, kind: str, command: str) -> str:
        worlds, where = self._draft.get("worlds"), _where(server)
        behind = [other for other, world in worlds.items() if world["kind"] not in (kind, "mcp", "in_process")]
        names = (f"{stem}{number if number > 1 else ''}" for number in range(1, len(worlds) + 2))
        name = self.worlds[server] = next(name for name in names if name not in worlds)
        self._draft.put(("worlds", name, "kind"), kind, where)
        self._draft.put(("worlds", name, "run"), command, where)
        if behind:
            self._draft.put(("worlds", name, "uses"), behind, where)
        return name

    def tables(self, app: Made) -> dict[str, Route]:
        """The routes that seem to list what the service keeps."""
        lists = (one for one in self.routes if one.app == app and one.method == "GET" and not one.guarded)
        added_to = {one.path for one in self.routes if one.app == app and one.method == "POST"}
        named = ((found[1], one) for one in lists if (found := re.fullmatch(_LIST, one.path)))
        return {name: one for name, one in named if one.path in added_to or re.fullmatch(_PLURAL, name)}

    def http(self, app: Made) -> str:
        if app not in self.worlds:
            name = self._add(app, "api", "http_tool", self.command(app))
            for table, route in self.tables(app).items() if not self._draft.get("worlds", name, "uses") else ():
                self._draft.put(("worlds", name, "state", table), str(route), route.where)
        return self.worlds[app]

    def answer(self, request: Request) -> None:
        """Sends what the tools ask of the service to its world."""
        name, setting = self.http(request.app), request.setting
        if setting:
            path = re.sub(r"^\w+://[^/]*", "", setting.default.usual if setting.default else "").replace("${", "$${")
            self._draft.put(("worlds", name, "env", setting.name), f"${{url}}{path}", setting.where)
        elif re.fullmatch(r"(localhost|127\.0\.0\.1|0\.0\.0\.0):\d+", request.address):
            address = request.address.replace("0.0.0.0", "127.0.0.1")
            self._draft.put(("worlds", name, "listen"), address, request.where, "is fixed")
        else:
            question = f"The tools look for the service at {request.address}. Which variable can send them elsewhere?"
            self._draft.ask(question, f'worlds: {{{name}: {{env: {{VARIABLE: "${{url}}"}}}}}}', request.where)

    def serving(self, tool: FoundTool, server: Made | Instance) -> dict[str, str]:
        """The keys of a tool that a server has."""
        if tool.route and isinstance(server, Made):
            name = self.http(server)
            # Only here: in a world with no listed tool, the gate would take every operation for one, even the chat.
            if server.dotted.endswith(".FastAPI") and not argument(server.call, None, "openapi_url"):
                self._draft.put(("worlds", name, "openapi"), "/openapi.json", _where(server))
            return {"world": name, "http": tool.route}
        if server not in self.worlds and tool.endpoint and isinstance(server, Made):
            name = self._add(server, "server", "mcp", self.command(server))
            self._draft.put(("worlds", name, "endpoint"), tool.endpoint, tool.where)
        elif server not in self.worlds:
            self._add(server, "server", "mcp", _stdio_command(self._wiring, server))
        return {"world": self.worlds[server]}


def _home(server: Made | Instance) -> Scope:
    return (server.caller if isinstance(server, Instance) else None) or server.scope


def _where(server: Made | Instance) -> Where:
    return _home(server).at(server.call or server.scope.node)


def _stdio_command(wiring: Wiring, server: Made | Instance) -> str:
    holder = wiring.global_holding(server)
    is_low_level = isinstance(server, Made) and server.dotted.endswith(".Server")
    if holder and not is_low_level:  # whatever transport its own start-up chooses, this one speaks stdio
        module, _, attribute = holder.partition(":")
        return f"python -c {shlex.quote(f'from {module} import {attribute}; {attribute}.run()')}"
    scope = _home(server)
    if (
        not is_low_level
        and isinstance(scope.node, ast.FunctionDef)
        and not (scope.in_class or wiring.required(scope))
        and server in wiring.flow.returns(scope)
        and wiring.entry(scope)
    ):
        return f"python -c {shlex.quote(f'from {wiring.module(scope)} import {scope.name}; {scope.name}().run()')}"
    return _main_command(wiring, scope)


def _main_command(wiring: Wiring, scope: Scope) -> str:
    users = set(wiring.flow.source.importing([scope.module]))
    starters = [top for module, top in wiring.flow.tops.items() if module in users]
    for top in sorted(starters, key=lambda top: top.module is not scope.module):
        if top.module.path.name == "__main__.py" or any(map(is_main_guard, top.module.tree.body)):
            return f"python -m {wiring.module(top).removesuffix('.__main__')}"
    for top in starters:
        for main in wiring.flow.named("main", top):
            if (
                isinstance(main, Function)
                and isinstance(main.scope.node, ast.FunctionDef)
                and not wiring.required(main.scope)
            ):
                return f"python -c {shlex.quote(f'from {wiring.module(main.scope)} import main; main()')}"
    wiring.draft.ask(
        "Which command starts the MCP server on stdio?", "worlds: {server: {run: COMMAND}}", scope.at(scope.node)
    )
    return f"python -m {wiring.module(scope)}"
