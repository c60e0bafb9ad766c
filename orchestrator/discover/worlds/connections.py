"""Finds where the source connects to a store, and with which address."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..flow.evaluate import Flow
from ..flow.scopes import Scope, argument, last_name
from ..flow.source import Module, Where
from ..flow.values import Entries, Instance, Library, LibraryObject, Setting, Text
from .engines import ENGINES, Engine, engine_in

_CONNECTORS: dict[str, Engine | None] = {
    **{engine.connectors: engine for engine in ENGINES if engine.connectors},
    # With these, the URL says which engine it is.
    r"(sqlalchemy|sqlmodel)\b.*\.create_(async_)?engine": None,
    r"databases\.Database|.*SQLDatabase\.from_uri|dataset\.connect": None,
}
_MAY_CONNECT = re.compile(r"connect|Connection|Database|pool|Redis|Valkey|from_ur[li]|[cC]lient|driver|engine")
# Where one call is given several addresses, these are not the agent's.
_SCRATCH_ADDRESS = re.compile(r"(?i):memory:|(^|[/_.-])(test|testing|te?mp|example|backup)([_.-][^/]*)?$")
_MONITORING_FOLDERS = {"metrics", "telemetry", "tracing", "observability"}
_HISTORY_FILE = re.compile("checkpoint|transcript|telemetry|tracing")
_URL_KEYWORDS = ("url", "dsn", "conninfo", "database_uri", "filename")
_PART_BY_KEYWORD = {
    "host": "host",
    "port": "port",
    "user": "user",
    "username": "user",
    "password": "password",
    "dbname": "database",
    "database": "database",
    "db": "database",
    "name": "database",
}


@dataclass
class Connection:
    """A place in the source that connects to a store."""

    engine: Engine | None
    where: Where
    module: Module
    address: Text | None = None
    """A URL or a file's path."""
    parts: dict[str, Text] = field(default_factory=dict)
    """Its host, port, user, password and database, if they are given separately."""
    is_url: bool = True
    is_async: bool = False

    @property
    def variables(self) -> list[Setting]:
        """The variables that go into its address."""
        return self.address.settings if self.address else []

    @property
    def default_address(self) -> str:
        """Its address when no variable is set, with `?` for what is not known."""
        return self.address.by_default if self.address else "?"


def agent_connections(flow: Flow, imported: Sequence[Module], program: Sequence[Module]) -> list[Connection]:
    """Return the connections in the modules that the tools import, or failing that in the whole program.

    Those that only keep the conversation's history count only if there are no others.
    """
    found = list(_connections(flow, imported))
    for_data = [connection for connection in found if not _keeps_history(connection)]
    return for_data or found or list(_connections(flow, program))


def _keeps_history(connection: Connection) -> bool:
    return bool(_HISTORY_FILE.search(PurePosixPath(connection.where.file).stem))


def _connections(flow: Flow, modules: Sequence[Module]) -> Iterator[Connection]:
    for module in modules:
        if _MONITORING_FOLDERS.intersection(module.path.parts):
            continue
        yield from _in_django_settings(flow, flow.module_scopes[module])
        for scope in flow.scopes_in([module]):
            yield from _in_flask_config(flow, scope)
            for call in scope.calls:
                yield from _in_call(flow, call, scope)


def _in_call(flow: Flow, call: ast.Call, scope: Scope) -> Iterator[Connection]:
    if not _MAY_CONNECT.search(last_name(call)):
        return
    for callee in flow.values(call.func, scope):
        for pattern, engine in _CONNECTORS.items():
            if isinstance(callee, Library) and re.fullmatch(pattern, callee.dotted):
                yield from _opened_by(flow, call, scope, engine)


def _opened_by(flow: Flow, call: ast.Call, scope: Scope, engine: Engine | None) -> Iterator[Connection]:
    """Yield a connection for each address that a connecting call may be given."""
    is_url = not (engine and engine.is_file)
    parts = _parts_in_call(flow, call, scope) if is_url else {}
    address_node = _address_argument(call, is_url)
    for url in flow.values(address_node, scope):
        if isinstance(url, LibraryObject) and url.dotted.endswith("URL.create"):
            parts = _parts_in_call(flow, url.call, url.scope)
            driver = flow.literal(argument(url.call, 0, "drivername"), url.scope)
            engine = engine_in(f"{driver}://")

    addresses = flow.texts(address_node, scope)
    if not addresses:
        yield _from_parts(engine, scope.at(call), scope.module, parts)
    real = [address for address in addresses if address.settings or not _SCRATCH_ADDRESS.search(address.by_default)]
    for address in real or addresses:
        yield Connection(
            engine or engine_in(address.by_default),
            scope.at(call),
            scope.module,
            address,
            is_url=is_url,
            is_async="async" in last_name(call),
        )


def _address_argument(call: ast.Call, is_url: bool) -> ast.expr | None:
    position = 0
    if "Pool" in last_name(call) and len(call.args) != 1:  # The pool's two sizes come first.
        position = 2
    if is_url:
        return argument(call, position, *_URL_KEYWORDS)
    return argument(call, position, "database", *_URL_KEYWORDS)


def _parts_in_call(flow: Flow, call: ast.Call, scope: Scope) -> dict[str, Text]:
    parts: dict[str, Text] = {}
    for keyword in call.keywords:
        if keyword.arg:
            parts |= _parts(flow, [(keyword.arg, keyword.value)], scope)
            continue
        for unpacked in flow.values(keyword.value, scope):
            if isinstance(unpacked, Entries):
                parts |= _parts_in_dict(flow, unpacked)
    return parts


def _parts_in_dict(flow: Flow, entries: Entries) -> dict[str, Text]:
    named = [(flow.literal(key, entries.scope) or "", node) for key, node in entries.pairs]
    return _parts(flow, named, entries.scope)


def _parts(flow: Flow, named: Iterable[tuple[str, ast.AST]], scope: Scope) -> dict[str, Text]:
    parts = {}
    for name, node in named:
        if name.lower() in _PART_BY_KEYWORD:
            texts = flow.texts(node, scope)
            if texts:
                parts[_PART_BY_KEYWORD[name.lower()]] = texts[0]
    return parts


def _from_parts(engine: Engine | None, where: Where, module: Module, parts: dict[str, Text]) -> Connection:
    if engine and engine.is_file:  # For a file, only the part that names the database means anything.
        return Connection(engine, where, module, parts.get("database"), is_url=False)
    return Connection(engine, where, module, parts=parts)


def _in_django_settings(flow: Flow, module_scope: Scope) -> Iterator[Connection]:
    for databases in flow.bound(module_scope.bindings.get("DATABASES", ())):
        if not isinstance(databases, Entries):
            continue
        node = flow.entry(databases, "default")
        where = databases.scope.at(node or databases.scope.node)
        for default in flow.values(node, databases.scope):
            if isinstance(default, Entries):
                backend = flow.literal(flow.entry(default, "ENGINE"), default.scope) or ""
                yield _from_parts(engine_in(backend), where, module_scope.module, _parts_in_dict(flow, default))
            elif isinstance(default, LibraryObject | Instance | Text):
                address = _django_url(flow, default, where)
                yield Connection(engine_in(address.by_default), where, module_scope.module, address)


def _django_url(flow: Flow, database: LibraryObject | Instance | Text, where: Where) -> Text:
    """Return the URL that dj-database-url or django-environ reads. Unless told otherwise, both use DATABASE_URL."""
    urls: list[Text] = []
    if isinstance(database, Text):
        urls = [database]
    elif isinstance(database, LibraryObject):
        urls = flow.texts(argument(database.call, 0, "default"), database.scope)
    elif database.call and database.caller:
        urls = flow.texts(argument(database.call, 0, "default"), database.caller)
    for url in urls:
        if url.settings:
            return url
    default = urls[0] if urls else None
    return Text((Setting("DATABASE_URL", default, where),))


def _in_flask_config(flow: Flow, scope: Scope) -> Iterator[Connection]:
    for node in scope.nodes:
        if isinstance(node, ast.Assign) and "SQLALCHEMY_DATABASE_URI" in ast.unparse(node.targets[0]):
            for address in flow.texts(node.value, scope):
                yield Connection(engine_in(address.by_default), scope.at(node), scope.module, address)
