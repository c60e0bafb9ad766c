"""Decide which of a file's services are started, which are replaced by worlds, and how the first reach the second.

A database server is never started from the file, as orch could neither reset nor grade it. A world stands in for it.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

from orchestrator.formats.database_images import DatabaseServer
from orchestrator.plugin import Neighbour, WorldUsageError, suggest

from .definition import Definition
from .rendering import Rendered


class Wiring:
    """The plan for running the service `name`. `uses` are the worlds that it may reach, and `kinds` are installed."""

    def __init__(
        self, file: Rendered, name: str, worlds: Mapping[str, Neighbour], uses: Sequence[str], kinds: Collection[str]
    ) -> None:
        if name not in file.services:
            raise WorldUsageError(f"{file.shown} has no service {name}. {suggest(name, file.services)}")
        self.services = {service: Definition(file, service) for service in file.services}
        self.main = self.services[name]
        self.started: list[Definition] = []
        """The services to start, each after those that it depends on."""
        self._worlds = worlds
        self._uses = uses
        self._kinds = kinds
        self._databases = self._find_databases()
        if name in self._databases:
            raise self.main.error(f"is a {self._databases[name].kind} server. Name the service that is in front of it.")
        self._replaced = self._replaced_by_name()
        """For each service that a world stands in for, the world's name."""
        self._visited: set[str] = set()
        self._visit(self.main)
        for database in self._databases:
            if self._is_needed(self.services[database]):
                self._replaced[database] = self._world_for_database(database)

    def _find_databases(self) -> dict[str, DatabaseServer]:
        databases = {}
        for name, service in self.services.items():
            server = service.database_server()
            if server:
                databases[name] = server
        return databases

    def _replaced_by_name(self) -> dict[str, str]:
        """Pair each other service with the first world that has its name, or that listens at one of its names."""
        replaced: dict[str, str] = {}
        for name, service in self.services.items():
            if service is self.main:
                continue
            for world in self._uses:
                hosts = {address.rpartition(":")[0] for address in self._worlds[world].addresses}
                if world == name or hosts.intersection(service.names):
                    replaced.setdefault(name, world)
        return replaced

    def _is_enabled(self, service: Definition) -> bool:
        return not service.profiles or bool(service.profiles & self.main.profiles)

    def _visit(self, service: Definition) -> None:
        """Add a service to those that are started, after all that it depends on."""
        if service.name in self._visited or not self._is_enabled(service):
            return
        self._visited.add(service.name)
        if service.name in self._databases or service.name in self._replaced:
            return
        service.refuse_dangers()
        for name in service.needs:
            if name in self.services:
                self._visit(self.services[name])
        self.started.append(service)

    def _is_needed(self, database: Definition) -> bool:
        if database.name in self._visited:
            return True
        if not self._is_enabled(database):
            return False
        # A service may use a database without saying that it depends on it.
        url = _url_pattern(database)
        values: list[str] = []
        for service in self.started:
            values += service.env.values()
        return any(url.search(value) for value in values)

    def _world_for_database(self, name: str) -> str:
        service = self.services[name]
        kind = self._databases[name].kind
        if kind not in self._kinds:
            raise service.error(
                f"is a {kind} server, and no kind {kind} is installed, so its data could be neither reset nor graded. "
                "Install a plugin that has that kind, or write one with `orch plugin new`."
            )
        if name in self._replaced:
            world = self._replaced[name]
            world_kind = self._worlds[world].kind
            if world_kind != kind:
                raise service.error(
                    f"is a {kind} server, and the world {world} is {world_kind}. Give it `kind: {kind}`."
                )
            return world

        # With no name to go by, there must be just one world and one server of this kind left to pair.
        taken = self._replaced.values()
        free_worlds = [world for world in self._uses if self._worlds[world].kind == kind and world not in taken]
        unpaired = self._visited - self._replaced.keys() - {name}
        has_rival = any(self._databases.get(other) == self._databases[name] for other in unpaired)
        if len(free_worlds) != 1 or has_rival:
            raise service.error(
                f"is a {kind} server, which orch runs only as a world. Add `{name}: {{kind: {kind}}}` to `worlds` in "
                f"orch.yaml, and `uses: [{name}]` to the world of {self.main.name}."
            )
        return free_worlds[0]

    def environment(self, service: Definition) -> dict[str, str]:
        """Return the file's variables for a service, with each URL of a database changed to lead to its world."""
        env = service.env
        for name, world_name in self._replaced.items():
            world = self._worlds[world_name]
            if name in self._databases and {"host", "port"} <= world.placeholders.keys():
                url = _url_pattern(self.services[name])
                env = {key: url.sub(_url_template(world), value) for key, value in env.items()}
        return env

    def routes(self, main_port: int) -> dict[int, int]:
        """Return, for each port at which the services can reach a world, that world's port in the sandbox."""
        listeners = self._listeners(main_port)
        routes = {}
        for world in self._worlds.values():
            routes.update({port: port for port in world.ports if port not in listeners})

        claims: dict[int, set[int]] = {}
        for name, world_name in self._replaced.items():
            for port in self._ports_of_replaced(name):
                if port in listeners:
                    raise self.services[name].error(
                        f"listens on port {port}, as {listeners[port]} does. Give each a port of its own."
                    )
                claims.setdefault(port, set()).add(_best_port(self._worlds[world_name]))
        for port, world_ports in claims.items():
            # Where two databases have one port, neither gets it: a write must never land in the wrong world.
            if len(world_ports) == 1:
                routes[port] = world_ports.pop()
        return routes

    def _listeners(self, main_port: int) -> dict[int, str]:
        """Return the name of the started service that listens on each port."""
        listeners = {main_port: self.main.name}
        for service in self.started:
            for port in service.ports:
                listener = listeners.setdefault(port, service.name)
                if listener != service.name:
                    raise service.error(
                        f"listens on port {port}, as {listener} does. Under orch the services share one address, "
                        "so give each a port of its own."
                    )
        return listeners

    def _ports_of_replaced(self, name: str) -> list[int]:
        ports = self.services[name].ports
        if not ports and name in self._databases:
            return [self._databases[name].port]
        return ports


def _best_port(world: Neighbour) -> int:
    """Return the port of a world's hard-coded address if it has one, as any credentials are let in there."""
    for address in world.addresses:
        port = int(address.rpartition(":")[2])
        if port in world.ports:
            return port
    return world.ports[0]


def _url_pattern(service: Definition) -> re.Pattern[str]:
    """Return a pattern for the login, host, port and path of a URL that leads to the service."""
    hosts = "|".join(re.escape(name) for name in service.names)
    return re.compile(rf"(?<=://)(?P<login>[^/\s]*@)?(?:{hosts})(?::\d+)?(?P<path>/[^?\s]*)?(?=$|[?\s,])")


def _url_template(world: Neighbour) -> str:
    """Return what replaces a match of `_url_pattern`. The scheme and the query stay: they belong to the driver."""
    parts = {name: quote(str(value), safe="") for name, value in world.placeholders.items()}
    login = ""
    if parts.get("password"):
        login = f"{parts.get('user', '')}:{parts['password']}@"
    path = r"\g<path>"
    if "database" in parts:
        path = f"/{parts['database']}"
    return f"{login}{parts['host']}:{parts['port']}{path}"
