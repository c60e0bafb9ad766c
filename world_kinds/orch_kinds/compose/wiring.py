"""Decides which of a file's services are started, which are worlds, and how the first reach the second."""

import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

from orchestrator.plugin import Neighbour, WorldUsageError, suggest

from .definition import Definition
from .engines import engine_of
from .rendering import Rendered


def _url_to(service: Definition) -> re.Pattern[str]:
    hosts = "|".join(map(re.escape, service.names))
    return re.compile(rf"(?<=://)(?P<login>[^/\s]*@)?(?:{hosts})(?::\d+)?(?P<path>/[^?\s]*)?(?=$|[?\s,])")


class Wiring:
    def __init__(
        self, file: Rendered, name: str, worlds: Mapping[str, Neighbour], uses: Sequence[str], kinds: Collection[str]
    ) -> None:
        if name not in file.services:
            raise WorldUsageError(f"{file.shown} has no service {name}. {suggest(name, file.services)}")
        self.services = {one: Definition(file, one) for one in file.services}
        self.main = self.services[name]
        self.started: list[Definition] = []
        """Each after those that it depends on."""
        self._worlds, self._uses, self._kinds = worlds, uses, kinds
        self._engines = {one: engine for one, service in self.services.items() if (engine := engine_of(service))}
        if name in self._engines:
            raise self.main.error(f"is a {self._engines[name].kind} server. Name the service that is in front of it.")
        self._replaced = {one: world for one in self.services if one != name and (world := self._named_world(one))}
        self._seen: set[str] = set()
        self._visit(self.main)
        values = [value for service in self.started for value in service.env.values()]
        for one in self._engines:  # a service may use one without saying that it depends on it
            url = _url_to(self.services[one])
            if one in self._seen or (self._is_on(self.services[one]) and any(map(url.search, values))):
                self._replaced[one] = self._engine_world(one)

    def _named_world(self, name: str) -> str | None:
        for world in self._uses:
            hosts = [address.rpartition(":")[0] for address in self._worlds[world].addresses]
            if world == name or set(hosts) & set(self.services[name].names):
                return world
        return None

    def _is_on(self, service: Definition) -> bool:
        return not service.profiles or bool(service.profiles & self.main.profiles)

    def _visit(self, service: Definition) -> None:
        if service.name in self._seen or not self._is_on(service):
            return
        self._seen.add(service.name)
        if service.name not in self._engines and service.name not in self._replaced:
            service.refuse_dangers()
            for name in service.needs:
                if name in self.services:
                    self._visit(self.services[name])
            self.started.append(service)

    def _engine_world(self, name: str) -> str:
        service, kind = self.services[name], self._engines[name].kind
        if kind not in self._kinds:
            raise service.error(
                f"is a {kind} server, and no kind {kind} is installed, so its data could be neither reset nor graded. "
                "Install a plugin that has that kind, or write one with `orch plugin new`."
            )
        if world := self._replaced.get(name):
            if (other := self._worlds[world].kind) != kind:
                raise service.error(f"is a {kind} server, and the world {world} is {other}. Give it `kind: {kind}`.")
            return world
        free = [one for one in self._uses if self._worlds[one].kind == kind and one not in self._replaced.values()]
        rivals = [
            one for one in self._seen - set(self._replaced) - {name} if self._engines.get(one) == self._engines[name]
        ]
        if len(free) != 1 or rivals:
            raise service.error(
                f"is a {kind} server, which orch runs only as a world. Add `{name}: {{kind: {kind}}}` to `worlds` in "
                f"orch.yaml, and `uses: [{name}]` to the world of {self.main.name}."
            )
        return free[0]

    def environment(self, service: Definition) -> dict[str, str]:
        """The file's variables, with each URL of an engine changed to lead to its world."""
        env = service.env
        for name in self._replaced.keys() & self._engines.keys():
            url, world = _url_to(self.services[name]), self._worlds[self._replaced[name]]
            if {"host", "port"} <= world.placeholders.keys():
                env = {key: url.sub(_relocation(world), value) for key, value in env.items()}
        return env

    def routes(self, own_port: int) -> dict[int, int]:
        """For each port at which the annex answers, the sandbox's port that it stands for."""
        owners = {own_port: self.main.name}
        for service in self.started:
            for port in service.ports:
                if owners.setdefault(port, service.name) != service.name:
                    raise service.error(
                        f"listens on port {port}, as {owners[port]} does. Under orch the services share one address, "
                        "so give each a port of its own."
                    )
        wanted: dict[int, set[int]] = {}
        for name, stand_in in self._replaced.items():
            world = self._worlds[stand_in]
            for port in self.services[name].ports or ([self._engines[name].port] if name in self._engines else []):
                if port in owners:
                    raise self.services[name].error(
                        f"listens on port {port}, as {owners[port]} does. Give each a port of its own."
                    )
                # A hard-coded address lets in any credentials, so it is the better one.
                fixed = [int(address.rpartition(":")[2]) for address in world.addresses]
                wanted.setdefault(port, set()).add([*(one for one in fixed if one in world.ports), *world.ports][0])
        # Where two engines have one port, neither gets it: a write must never land in the wrong world.
        routes = {port: min(choices) for port, choices in wanted.items() if len(choices) == 1}
        mirrored = {port: port for world in self._worlds.values() for port in world.ports if port not in owners}
        return mirrored | routes


def _relocation(world: Neighbour) -> str:
    """A template for `re.sub`. The URL keeps its scheme and its query, which belong to the service's driver."""
    parts = {name: quote(str(value), safe="") for name, value in world.placeholders.items()}
    login = f"{parts.get('user', '')}:{parts['password']}@" if parts.get("password") else ""
    path = f"/{parts['database']}" if "database" in parts else r"\g<path>"
    return f"{login}{parts['host']}:{parts['port']}{path}"
