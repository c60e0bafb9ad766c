"""Makes a world of each store that the source connects to, and says how the agent is pointed at it."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from .compose import Composition, Container
from .connections import Connection
from .drivers import documented_urls, in_users_folder, installed_scheme, named_file
from .engines import Engine, engine_in
from .flow.source import Where
from .flow.values import Setting, Text
from .layout import text_of
from .wiring import Wiring

_FILE_SCHEME = re.compile(r"^(sqlite[\w+]*:///|file:)")
_PART_NAMES = {
    "host": "HOST|SERVER",
    "port": "PORT",
    "user": "USER",
    "password": "PASS|PWD",
    "database": "NAME|DB|DATABASE",
}


@dataclass
class Store:
    name: str
    engine: Engine
    where: Where
    container: Container | None = None
    file: str | None = None
    """For SQLite, its usual file, relative to the repo."""
    connections: list[Connection] = field(default_factory=list)


class Stores:
    def __init__(
        self,
        wiring: Wiring,
        compose: Composition,
        examples: dict[str, tuple[str, Where]],
        kinds: Collection[str],
    ) -> None:
        self._wiring, self._draft, self._folder = wiring, wiring.draft, wiring.folder
        self._compose, self._kinds = compose, kinds
        self._sql_servers = [one.engine for one in compose.containers if one.engine.is_sql_server]
        self._known = {**documented_urls(wiring.flow.source, wiring.folder), **examples, **compose.variables}
        install = self._draft.get("runtime", "install")
        self._dependencies = text_of(wiring.flow.source, PurePosixPath(install)) if install else ""
        self.found: dict[str, Store] = {}

    def _deployed(self, connection: Connection) -> str:
        """The address as Compose or an example file gives it, else as the source does."""
        address = connection.address
        if address is None:
            return ""
        only = address.parts[0] if len(address.parts) == 1 else None
        name = only.name if isinstance(only, Setting) else ""
        given = self._known.get(name, ("",))[0]
        # An example file shows what could be set, and Compose what is.
        applies = name in self._compose.variables or not address.usual.strip("?")
        if (engine := engine_in(given)) and (applies or engine is connection.engine):
            return given
        is_open = name and address.usual == "?" and not connection.engine
        if is_open and (scheme := installed_scheme(self._dependencies, connection.is_async)):
            fits = not self._sql_servers or engine_in(f"{scheme}://") in self._sql_servers
            return f"{scheme}://" if fits else address.usual
        return address.usual

    def _engine(self, connection: Connection) -> Engine | None:
        return engine_in(self._deployed(connection)) or connection.engine or next(iter(self._sql_servers), None)

    def _file(self, path: str) -> str | None:
        """Relative to the repo, if it is within it."""
        file = self._wiring.in_repo(_FILE_SCHEME.sub("", path).partition("?mode")[0])
        return file if file and "?" not in file else None

    def add(self, found: Sequence[Connection]) -> None:
        redirected = [one for one in found if one.address and one.address.settings]
        unknown = []
        for connection in [*redirected, *(one for one in found if one not in redirected)]:
            engine, usual = self._engine(connection), connection.address.usual if connection.address else "?"
            if ":memory:" in usual and connection not in redirected:
                self._draft.ask(
                    "This SQLite database is only in memory, so it cannot be a world. Can it be given a file?",
                    where=connection.where,
                )
            elif not engine:
                unknown.append(connection)
            elif engine.kind not in self._kinds:
                way = f"Install {engine.plugin}." if engine.plugin else "`orch plugin new` starts one."
                self._draft.ask(
                    f"The agent uses {engine.kind}, for which no kind is installed, so it has no world. {way}"
                )
            else:
                self._point(self._store(engine, connection), connection)
        for connection in unknown[:1]:
            name = next((one.name for one in (connection.address or Text(("",))).settings), "VARIABLE")
            fill = f'worlds: {{db: {{kind: postgres, env: {{{name}: "${{url}}"}}}}}}'
            self._draft.ask("Which database is this? The source does not say.", fill, connection.where)
        for store in self.found.values():
            if {"env", "path", "listen"}.isdisjoint(self._draft.get("worlds", store.name)):
                self._place(store)

    def _place(self, store: Store) -> None:
        """For a store whose address could not be followed."""
        if not store.engine.is_file:
            self._listen(store, "", store.where)
            return
        source = self._wiring.flow.source
        for one in store.connections:
            if one.address and (found := in_users_folder(one.address.usual, source.imported_by([one.module]))):
                self._draft.put(("runtime", "env", found[0]), ".", one.where, "moves its database under the root")
                self._draft.put(("worlds", store.name, "path"), found[1], one.where, f"is fixed, under {found[0]}")
                return
        for one in store.connections:
            fixed = _FILE_SCHEME.sub("", one.address.usual) if one.address and not one.address.settings else ""
            if fixed.startswith("/") and "?" not in fixed and not self._file(fixed):
                self._draft.ask(
                    f"This database is fixed at {fixed}, outside the repo, where no world can be put. "
                    "Have the code take the path from a variable, with that as its default. Which variable?",
                    f'worlds: {{{store.name}: {{env: {{VARIABLE: "${{{"url" if one.is_url else "path"}}}"}}}}}}',
                    one.where,
                )
                return
        question = "Where does the agent look for this database? It has to be told, or look under its root."
        named = named_file(source.imported_by(source.importing([one.module for one in store.connections])))
        unread = all(not one.address or not one.address.usual.strip("?") for one in store.connections)
        if named and unread and (file := self._file(named[0])):
            store.file = file
            self._draft.put(("worlds", store.name, "path"), posixpath.relpath(file, self._folder), named[1], "names it")
            question = f"Is this database {named[0]}? The source names that file, but was not seen to open it."
        fill = f'worlds: {{{store.name}: {{path: FILE}}}}   # or  env: {{VARIABLE: "${{path}}"}}'
        self._draft.ask(question, fill, store.where)

    def _store(self, engine: Engine, connection: Connection) -> Store:
        file = self._file(connection.address.usual) if engine.is_file and connection.address else None
        same = [store for store in self.found.values() if store.engine is engine]
        variables = set(connection.address.settings) if connection.address else set()
        for store in same:
            shares = any(one.address and variables & set(one.address.settings) for one in store.connections)
            if (
                not engine.is_file
                or shares
                or (file is None and not variables)
                or (file and store.file and PurePosixPath(file).name == PurePosixPath(store.file).name)
            ):
                store.connections.append(connection)
                return store
        stem = re.sub(r"\W+", "_", PurePosixPath(file).stem if file else engine.kind).strip("_")
        name = (
            "db"
            if not self.found and engine.has_schema
            else stem
            if stem[:1].isalpha() and stem not in self._draft.get("worlds")
            else f"db{len(self.found) + 1}"
        )
        container = next((one for one in self._compose.containers if one.engine is engine), None)
        store = self.found[name] = Store(name, engine, connection.where, container, file, [connection])
        self._draft.put(("worlds", name, "kind"), engine.kind, container.where if container else connection.where)
        if container and engine.plain_image and not container.image.startswith(engine.plain_image):
            self._name_image(name, container)
        return store

    def _name_image(self, world: str, container: Container) -> None:
        if "$" in container.image:
            question = "Which image has this database's extensions? Compose takes part of its name from a variable."
            self._draft.ask(question, f"worlds: {{{world}: {{image: IMAGE}}}}", container.where)
        else:
            self._draft.put(("worlds", world, "image"), container.image, container.where, "has its extensions")

    def _set(self, store: Store, setting: Setting, value: str) -> None:
        if setting.name not in self._draft.get("worlds", store.name, "env"):
            self._draft.put(("worlds", store.name, "env", setting.name), value, setting.where)

    def _point(self, store: Store, connection: Connection) -> None:
        address, deployed = connection.address, self._deployed(connection)
        if address is None:
            host = connection.parts.get("host")
            fixed = [
                name
                for name in ("host", "port", "user", "password", "database")
                if not connection.parts.get(name, Text(("",))).settings
            ]
            if connection.parts and fixed:
                self._listen(
                    store,
                    f"x://{host.usual if host else ''}:{connection.parts.get('port', Text(('',))).usual}",
                    connection.where,
                )
                return
            for part, text in connection.parts.items():
                self._set(store, text.settings[0], f"${{{part}}}")
        elif store.engine.is_file:
            self._point_at_file(store, connection, address, deployed)
        elif len(address.parts) == 1 and address.settings:
            self._set(store, address.settings[0], self._url(store, connection, deployed))
        else:
            roles = {
                next(
                    (
                        part
                        for part, names in _PART_NAMES.items()
                        if re.search(names, one.name.upper().rpartition("_")[2])
                    ),
                    "",
                ): one
                for one in address.settings
            }
            if set(roles) == set(_PART_NAMES):
                for part, setting in roles.items():
                    self._set(store, setting, f"${{{part}}}")
            else:
                self._listen(store, deployed, connection.where)

    def _url(self, store: Store, connection: Connection, deployed: str) -> str:
        """A driver's suffix, as in postgresql+asyncpg, has to be kept."""
        scheme = deployed.partition("://")[0] if "+" in deployed.partition("://")[0] and "://" in deployed else ""
        scheme = scheme or (store.engine.async_scheme if connection.is_async else "")
        if not scheme:
            return "${url}"
        return (
            f"{scheme}:///${{path}}"
            if store.engine.is_file
            else f"{scheme}://${{user}}:${{password}}@${{host}}:${{port}}/${{database}}"
        )

    def _point_at_file(self, store: Store, connection: Connection, address: Text, deployed: str) -> None:
        last = address.parts[-1]
        # After a folder, as in f"data/{NAME}", a variable cannot hold the world's absolute path.
        has_folder = _FILE_SCHEME.sub("", Text(address.parts[:-1]).usual).strip("?/")
        if isinstance(last, Setting) and len(address.settings) == 1 and not has_folder:
            whole_url = len(address.parts) == 1 and (connection.is_url or "://" in address.usual)
            self._set(store, last, self._url(store, connection, deployed) if whole_url else "${path}")
        elif (file := self._file(address.usual)) and "path" not in self._draft.get("worlds", store.name):
            self._draft.put(
                ("worlds", store.name, "path"), posixpath.relpath(file, self._folder), connection.where, "is fixed"
            )
        if not connection.is_url:
            self._wiring.addresses[address] = f"${{{store.name}.path}}"

    def _listen(self, store: Store, url: str, where: Where) -> None:
        keywords = dict(re.findall(r"\b(host|port)=([\w.-]+)", url))
        try:
            parts = urlsplit(url.replace("?", ""))
            host, port = keywords.get("host") or parts.hostname, keywords.get("port") or parts.port
        except ValueError:
            host = port = None
        self._draft.put(
            ("worlds", store.name, "listen"),
            f"{host or 'localhost'}:{port or store.engine.port}",
            where,
            "has no variable for all of it",
        )
