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


def _keywords(flow: Flow, call: ast.Call, scope: Scope) -> Iterator[tuple[str, ast.AST, Scope]]:
    for keyword in call.keywords:
        if keyword.arg:
            yield keyword.arg, keyword.value, scope
        for entries in () if keyword.arg else flow.values(keyword.value, scope):
            for key, node in entries.pairs if isinstance(entries, Entries) else ():
                yield flow.literal(key, scope) or "", node, entries.scope  # type: ignore[union-attr]


def _parts(flow: Flow, named: Iterator[tuple[str, ast.AST, Scope]]) -> dict[str, Text]:
    return {
        _PARTS[name.lower()]: text
        for name, node, scope in named
        if name.lower() in _PARTS
        for text in flow.texts(node, scope)[:1]
    }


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
        yield Connection(engine, where, scope.module, None, parts, is_async=is_async)


def _django(flow: Flow, top: Scope) -> Iterator[Connection]:
    for databases in flow.bound(top.bindings.get("DATABASES", ())):
        node = flow.entry(databases, "default") if isinstance(databases, Entries) else None
        where = top.at(node or top.node)
        for default in flow.values(node, top):
            if isinstance(default, Entries):
                engine = engine_in(flow.literal(flow.entry(default, "ENGINE"), top) or "")
                parts = _parts(flow, ((flow.literal(key, top) or "", value, top) for key, value in default.pairs))
                if engine and engine.is_file:
                    yield Connection(engine, where, top.module, parts.get("database"), is_url=False)
                else:
                    yield Connection(engine, where, top.module, None, parts, is_url=False)
            elif isinstance(default, Made | Instance | Text):  # dj-database-url or django-environ
                call = getattr(default, "call", None)
                texts = (
                    [default]
                    if isinstance(default, Text)
                    else flow.texts(argument(call, 0, "default"), top)
                    if call
                    else []
                )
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
