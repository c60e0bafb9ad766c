"""Works out which store each connection leads to, and makes a world of each store."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from ..flow.values import Setting
from ..wiring import Wiring
from .address_clues import documented_schemes, installed_scheme
from .addresses import AddressWriter, file_in_repo
from .compose import ComposeFile, Container
from .connections import Connection
from .engines import Engine, engine_in
from .found_store import FoundStore


class StoreWriter:
    """Writes the worlds that are databases, apart from their `build`."""

    def __init__(
        self, wiring: Wiring, compose: ComposeFile, examples: Mapping[str, str], kinds: Collection[str]
    ) -> None:
        """`examples` has the variables of files such as .env.example, and `kinds` the installed kinds of world."""
        source = wiring.flow.source
        self._wiring = wiring
        self._draft = wiring.draft
        self._compose = compose
        self._kinds = kinds
        self._sql_servers = [container.engine for container in compose.containers if container.engine.is_sql_server]
        self._known_values = {**documented_schemes(source, wiring.folder), **examples, **compose.variables}
        install = self._draft.get("runtime", "install")
        self._dependencies = source.text(PurePosixPath(install)) if install else ""
        self._stores: dict[str, FoundStore] = {}

    def write(self, connections: Sequence[Connection]) -> list[FoundStore]:
        """Write a world for each store that these lead to, and return the stores. The first is the main one."""
        of_unknown_engine = []
        # Those with a variable go first, because a variable is the best way to point the agent at a world.
        for connection in sorted(connections, key=lambda connection: not connection.variables):
            deployed = self._deployed_address(connection)
            engine = self._engine(connection, deployed)
            if ":memory:" in connection.default_address and not connection.variables:
                question = "This SQLite database is only in memory, so it cannot be a world. Can it be given a file?"
                self._draft.ask(question, where=connection.where)
            elif engine is None:
                of_unknown_engine.append(connection)
            elif engine.kind not in self._kinds:
                self._ask_for_kind(engine)
            else:
                store = self._store_for(engine, connection)
                AddressWriter(self._wiring, store).point(connection, deployed)
        if of_unknown_engine:
            self._ask_for_engine(of_unknown_engine[0])
        for store in self._stores.values():
            AddressWriter(self._wiring, store).finish()
        return list(self._stores.values())

    def _deployed_address(self, connection: Connection) -> str:
        """Return the address as Compose, an example file or the listed driver has it, or else as the source does."""
        if connection.address is None:
            return ""
        default = connection.address.by_default
        match connection.address.parts:
            case (Setting(name=variable),):
                pass
            case _:
                return default

        known = self._known_values.get(variable, "")
        known_engine = engine_in(known)
        # An example file shows what could be set, and Compose shows what is.
        overrides_default = variable in self._compose.variables or not default.strip("?")
        if known_engine and (overrides_default or known_engine is connection.engine):
            return known
        if default == "?" and connection.engine is None:
            scheme = installed_scheme(self._dependencies, connection.is_async)
            if scheme and (not self._sql_servers or engine_in(f"{scheme}://") in self._sql_servers):
                return f"{scheme}://"
        return default

    def _engine(self, connection: Connection, deployed: str) -> Engine | None:
        engine = engine_in(deployed) or connection.engine
        if engine is None and self._sql_servers:
            return self._sql_servers[0]
        return engine

    def _store_for(self, engine: Engine, connection: Connection) -> FoundStore:
        file = None
        if engine.is_file and connection.address:
            file = file_in_repo(self._wiring, connection.default_address)
        for store in self._stores.values():
            if store.engine is engine and _leads_to(connection, file, store):
                store.connections.append(connection)
                return store

        name = self._new_name(engine, file)
        container = self._container_of(engine)
        store = FoundStore(name, engine, connection.where, container, file, [connection])
        self._stores[name] = store
        where = container.where if container else connection.where
        self._draft.put(("worlds", name, "kind"), engine.kind, where)
        if container and engine.plain_image and not container.image.startswith(engine.plain_image):
            self._write_image(name, container)
        return store

    def _new_name(self, engine: Engine, file: str | None) -> str:
        if not self._stores and engine.has_schema:
            return "db"
        stem = PurePosixPath(file).stem if file else engine.kind
        name = re.sub(r"\W+", "_", stem).strip("_")
        if name[:1].isalpha() and name not in self._draft.get("worlds"):
            return name
        return f"db{len(self._stores) + 1}"

    def _container_of(self, engine: Engine) -> Container | None:
        for container in self._compose.containers:
            if container.engine is engine:
                return container
        return None

    def _write_image(self, world: str, container: Container) -> None:
        if "$" in container.image:
            question = "Which image has this database's extensions? Compose takes part of its name from a variable."
            self._draft.ask(question, f"worlds: {{{world}: {{image: IMAGE}}}}", container.where)
        else:
            self._draft.put(("worlds", world, "image"), container.image, container.where, "has its extensions")

    def _ask_for_kind(self, engine: Engine) -> None:
        advice = f"Install {engine.plugin}." if engine.plugin else "`orch plugin new` starts one."
        self._draft.ask(f"The agent uses {engine.kind}, for which no kind is installed, so it has no world. {advice}")

    def _ask_for_engine(self, connection: Connection) -> None:
        variable = connection.variables[0].name if connection.variables else "VARIABLE"
        fill = f'worlds: {{db: {{kind: postgres, env: {{{variable}: "${{url}}"}}}}}}'
        self._draft.ask("Which database is this? The source does not say.", fill, connection.where)


def _leads_to(connection: Connection, file: str | None, store: FoundStore) -> bool:
    """Say whether a connection leads to a store of its engine. A program is taken to use one server of each engine."""
    if not store.engine.is_file:
        return True
    variables = set(connection.variables)
    if any(variables.intersection(other.variables) for other in store.connections):
        return True
    if file is None:
        return not variables
    return store.file is not None and PurePosixPath(file).name == PurePosixPath(store.file).name
