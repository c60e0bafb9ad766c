"""Says how the agent is pointed at a database's world.

The best way is `env`, which sets the variables that the address is read from. Where the address is fixed in the
source, the world has to come to the agent: a file is put at `path`, and a server answers at `listen`.
"""

import posixpath
import re
from urllib.parse import urlsplit

from ..flow.source import Where
from ..flow.values import Setting, Text
from ..wiring import Wiring
from .address_clues import in_user_folder, most_named_file
from .connections import Connection
from .found_store import FoundStore

_FILE_SCHEME = re.compile(r"^(sqlite[\w+]*:///|file:)")
# The parts of a server's address, each with a pattern for the last word of a variable that holds it.
_PARTS = {"host": "HOST|SERVER", "port": "PORT", "user": "USER", "password": "PASS|PWD", "database": "NAME|DB|DATABASE"}


def file_in_repo(wiring: Wiring, address: str) -> str | None:
    """Return the file that an SQLite address names, relative to the repo, if it is known and lies within the repo."""
    path = _FILE_SCHEME.sub("", address).partition("?mode")[0]
    file = wiring.in_repo(path)
    if file is None or "?" in file:
        return None
    return file


class AddressWriter:
    """Writes the `env`, `path` or `listen` of one store's world."""

    def __init__(self, wiring: Wiring, store: FoundStore) -> None:
        self._wiring = wiring
        self._draft = wiring.draft
        self._store = store

    def point(self, connection: Connection, deployed: str) -> None:
        """Lead one connection to the world. `deployed` is its address as the repo is usually run."""
        address = connection.address
        if address is None:
            self._point_separate_parts(connection)
        elif self._store.engine.is_file:
            self._point_at_file(connection, address, deployed)
        elif len(address.parts) == 1 and address.settings:
            self._set(address.settings[0], self._url(connection, deployed))
        else:
            self._point_assembled_url(connection, deployed)

    def finish(self) -> None:
        """Make the best guess, or ask, if no connection's address could be followed."""
        world = self._draft.get("worlds", self._store.name)
        if "env" in world or "path" in world or "listen" in world:
            return
        if not self._store.engine.is_file:
            self._listen("", self._store.where)
        elif not self._move_user_folder() and not self._ask_about_file_outside_repo():
            self._guess_file()

    def _set(self, setting: Setting, value: str) -> None:
        if setting.name not in self._draft.get("worlds", self._store.name, "env"):
            self._draft.put(("worlds", self._store.name, "env", setting.name), value, setting.where)

    def _put_path(self, file: str, where: Where, why: str) -> None:
        path = posixpath.relpath(file, self._wiring.folder)
        self._draft.put(("worlds", self._store.name, "path"), path, where, why)

    def _listen(self, url: str, where: Where) -> None:
        address = _host_and_port(url, self._store.engine.port)
        self._draft.put(("worlds", self._store.name, "listen"), address, where, "has no variable for all of it")

    def _url(self, connection: Connection, deployed: str) -> str:
        """Return the URL for a variable. A driver's suffix, as in `postgresql+asyncpg`, has to be kept."""
        scheme, separator, _ = deployed.partition("://")
        if not (separator and "+" in scheme):
            scheme = self._store.engine.async_scheme if connection.is_async else ""
        if not scheme:
            return "${url}"
        if self._store.engine.is_file:
            return scheme + ":///${path}"
        return scheme + "://${user}:${password}@${host}:${port}/${database}"

    def _point_separate_parts(self, connection: Connection) -> None:
        parts = connection.parts
        if not parts:
            return
        if all(part in parts and parts[part].settings for part in _PARTS):
            for part, text in parts.items():
                self._set(text.settings[0], f"${{{part}}}")
            return
        defaults = {part: text.by_default for part, text in parts.items()}
        self._listen(f"x://{defaults.get('host', '')}:{defaults.get('port', '')}", connection.where)

    def _point_assembled_url(self, connection: Connection, deployed: str) -> None:
        by_part = {_part_held_by(setting): setting for setting in connection.variables}
        if by_part.keys() == _PARTS.keys():
            for part, setting in by_part.items():
                self._set(setting, f"${{{part}}}")
        else:
            self._listen(deployed, connection.where)

    def _point_at_file(self, connection: Connection, address: Text, deployed: str) -> None:
        last_part = address.parts[-1]
        # After a folder, as in f"data/{NAME}", a variable cannot hold the world's absolute path.
        folder = _FILE_SCHEME.sub("", Text(address.parts[:-1]).by_default).strip("?/")
        if isinstance(last_part, Setting) and len(address.settings) == 1 and not folder:
            holds_url = len(address.parts) == 1 and (connection.is_url or "://" in address.by_default)
            self._set(last_part, self._url(connection, deployed) if holds_url else "${path}")
        else:
            file = file_in_repo(self._wiring, address.by_default)
            if file and "path" not in self._draft.get("worlds", self._store.name):
                self._put_path(file, connection.where, "is fixed")
        if not connection.is_url:
            self._wiring.addresses[address] = f"${{{self._store.name}.path}}"

    def _move_user_folder(self) -> bool:
        """If the file is in the home or temporary folder, move that folder to the root, and return True."""
        for connection in self._store.connections:
            modules = self._wiring.flow.source.imported_by([connection.module])
            found = in_user_folder(connection.default_address, modules)
            if found:
                variable, path = found
                where = connection.where
                self._draft.put(("runtime", "env", variable), ".", where, "moves its database under the root")
                self._draft.put(("worlds", self._store.name, "path"), path, where, f"is fixed, under {variable}")
                return True
        return False

    def _ask_about_file_outside_repo(self) -> bool:
        """If the file is fixed outside the repo, ask for a variable, and return True."""
        for connection in self._store.connections:
            path = _FILE_SCHEME.sub("", connection.default_address)
            is_fixed = not connection.variables and path.startswith("/") and "?" not in path
            if is_fixed and not file_in_repo(self._wiring, path):
                placeholder = "${url}" if connection.is_url else "${path}"
                self._draft.ask(
                    f"This database is fixed at {path}, outside the repo, where no world can be put. "
                    "Have the code take the path from a variable, with that as its default. Which variable?",
                    f'worlds: {{{self._store.name}: {{env: {{VARIABLE: "{placeholder}"}}}}}}',
                    connection.where,
                )
                return True
        return False

    def _guess_file(self) -> None:
        store = self._store
        source = self._wiring.flow.source
        question = "Where does the agent look for this database? It has to be told, or look under its root."
        importers = source.importing([connection.module for connection in store.connections])
        mention = most_named_file(source.imported_by(importers))
        is_partly_known = any(connection.default_address.strip("?") for connection in store.connections)
        if mention and not is_partly_known:
            name, where = mention
            file = file_in_repo(self._wiring, name)
            if file:
                store.file = file
                self._put_path(file, where, "names it")
                question = f"Is this database {name}? The source names that file, but was not seen to open it."
        fill = f'worlds: {{{store.name}: {{path: FILE}}}}   # or  env: {{VARIABLE: "${{path}}"}}'
        self._draft.ask(question, fill, store.where)


def _part_held_by(setting: Setting) -> str | None:
    last_word = setting.name.upper().rpartition("_")[2]
    for part, pattern in _PARTS.items():
        if re.search(pattern, last_word):
            return part
    return None


def _host_and_port(url: str, default_port: int) -> str:
    """Return `host:port` for a URL, or for a string of keywords such as `host=db port=5432`."""
    keywords = dict(re.findall(r"\b(host|port)=([\w.-]+)", url))
    try:
        parts = urlsplit(url.replace("?", ""))
        host = keywords.get("host") or parts.hostname
        port = keywords.get("port") or parts.port
    except ValueError:
        return f"localhost:{default_port}"
    return f"{host or 'localhost'}:{port or default_port}"
