"""Finds where the source connects to a store, and with which address."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .engines import ENGINES, Engine, engine_in
from .flow.evaluate import Flow
from .flow.scopes import Scope, argument, last_name
from .flow.source import Module, Where
from .flow.values import Entries, Instance, Library, Made, Setting, Text

_CONNECTORS: dict[str, Engine | None] = {engine.connectors: engine for engine in ENGINES if engine.connectors}
# With these, the URL says which engine it is.
_CONNECTORS[r"(sqlalchemy|sqlmodel)\b.*\.create_(async_)?engine"] = None
_CONNECTORS[r"databases\.Database|.*SQLDatabase\.from_uri|dataset\.connect"] = None
_LAST_NAMES = re.compile(r"connect|Connection|Database|pool|Redis|Valkey|from_ur[li]|[cC]lient|driver|engine")
# Where one call is given several addresses, these are not the agent's.
_TRIAL = re.compile(r"(?i):memory:|(^|[/_.-])(test|testing|te?mp|example|backup)([_.-][^/]*)?$")
_WATCHING = {"metrics", "telemetry", "tracing", "observability"}
_ADDRESS = ("database", "url", "dsn", "conninfo", "database_uri", "filename")
_PARTS = {"host": "host", "port": "port", "user": "user", "username": "user", "password": "password"}
_PARTS |= {"dbname": "database", "database": "database", "db": "database", "name": "database"}


@dataclass
class Connection:
    engine: Engine | None
    where: Where
    module: Module
    address: Text | None = None
    """A URL or a file's path."""
    parts: dict[str, Text] = field(default_factory=dict)
    """Or its host, port, user, password and database, one by one."""
    is_url: bool = True
    is_async: bool = False


def _entries(flow: Flow, entries: Entries) -> Iterator[tuple[str, ast.AST, Scope]]:
    return ((flow.literal(key, entries.scope) or "", node, entries.scope) for key, node in entries.pairs)


def _keywords(flow: Flow, call: ast.Call, scope: Scope) -> Iterator[tuple[str, ast.AST, Scope]]:
    for keyword in call.keywords:
        if keyword.arg:
            yield keyword.arg, keyword.value, scope
        for entries in () if keyword.arg else flow.values(keyword.value, scope):
            if isinstance(entries, Entries):
                yield from _entries(flow, entries)


def _parts(flow: Flow, named: Iterator[tuple[str, ast.AST, Scope]]) -> dict[str, Text]:
    return {
        _PARTS[name.lower()]: text
        for name, node, scope in named
        if name.lower() in _PARTS
        for text in flow.texts(node, scope)[:1]
    }


def _in_parts(engine: Engine | None, where: Where, module: Module, parts: dict[str, Text]) -> Connection:
    """Of a file, only the part that names the database says anything."""
    if engine and engine.is_file:
        return Connection(engine, where, module, parts.get("database"), is_url=False)
    return Connection(engine, where, module, None, parts)


def _at_call(flow: Flow, call: ast.Call, scope: Scope) -> Iterator[Connection]:
    for callee in flow.values(call.func, scope) if _LAST_NAMES.search(last_name(call)) else ():
        for pattern, engine in _CONNECTORS.items():
            if isinstance(callee, Library) and re.fullmatch(pattern, callee.dotted):
                yield from _opened(flow, call, scope, engine)


def _opened(flow: Flow, call: ast.Call, scope: Scope, engine: Engine | None) -> Iterator[Connection]:
    where, is_async, is_url = scope.at(call), "async" in last_name(call), not (engine and engine.is_file)
    parts = _parts(flow, _keywords(flow, call, scope)) if is_url else {}
    first = argument(call, 0 if "Pool" not in last_name(call) or len(call.args) == 1 else 2, *_ADDRESS[is_url:])
    for url in (
        one for one in flow.values(first, scope) if isinstance(one, Made) and one.dotted.endswith("URL.create")
    ):
        parts = _parts(flow, _keywords(flow, url.call, url.scope))
        engine = engine_in(f"{flow.literal(argument(url.call, 0, 'drivername'), url.scope)}://")
    addresses = flow.texts(first, scope)
    addresses = [one for one in addresses if one.settings or not _TRIAL.search(one.usual)] or addresses
    for address in addresses:
        yield Connection(engine or engine_in(address.usual), where, scope.module, address, {}, is_url, is_async)
    if not addresses:
        yield _in_parts(engine, where, scope.module, parts)


def _given_url(flow: Flow, value: Made | Instance | Text) -> list[Text]:
    if isinstance(value, Text):
        return [value]
    scope = value.scope if isinstance(value, Made) else value.caller
    return flow.texts(argument(value.call, 0, "default"), scope) if value.call and scope else []


def _django(flow: Flow, top: Scope) -> Iterator[Connection]:
    for databases in flow.bound(top.bindings.get("DATABASES", ())):
        if not isinstance(databases, Entries):
            continue
        node, home = flow.entry(databases, "default"), databases.scope
        where = home.at(node or home.node)
        for default in flow.values(node, home):
            if isinstance(default, Entries):
                engine = engine_in(flow.literal(flow.entry(default, "ENGINE"), default.scope) or "")
                yield _in_parts(engine, where, top.module, _parts(flow, _entries(flow, default)))
            elif isinstance(default, Made | Instance | Text):  # dj-database-url or django-environ
                texts = _given_url(flow, default)
                address = next((one for one in texts if one.settings), None) or Text(
                    (Setting("DATABASE_URL", next(iter(texts), None), where),)
                )
                yield Connection(engine_in(address.usual), where, top.module, address)


def _flask(flow: Flow, scope: Scope) -> Iterator[Connection]:
    for node in scope.nodes:
        if isinstance(node, ast.Assign) and "SQLALCHEMY_DATABASE_URI" in ast.unparse(node.targets[0]):
            for address in flow.texts(node.value, scope):
                yield Connection(engine_in(address.usual), scope.at(node), scope.module, address)


def connections(flow: Flow, modules: Sequence[Module]) -> Iterator[Connection]:
    for top in (flow.tops[module] for module in modules if _WATCHING.isdisjoint(module.path.parts)):
        yield from _django(flow, top)
        for scope in top.walk():
            yield from _flask(flow, scope)
            for call in scope.calls:
                yield from _at_call(flow, call, scope)
