"""Finds where the source connects to a store, and with which address."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .flow.evaluate import Flow
from .flow.scopes import Scope, argument, last_name
from .flow.source import Module, Where
from .flow.values import Entries, Instance, Library, Made, Setting, Text

# By the end of the callee's name. With no kind, the URL says which it is.
_CONNECTORS = {
    "sqlite": r"(sqlite3|aiosqlite)\.(connect|Connection)|.*\.SqliteDatabase|sqlite_utils\.Database",
    "postgres": r"(psycopg2?|asyncpg|pg8000|psycopg_pool)\b.*\.(connect|create_pool|\w*ConnectionPool)"
    r"|.*\.PostgresqlDatabase",
    "mysql": r"(pymysql|MySQLdb|mysql\.connector|aiomysql|asyncmy|mariadb)\b.*\.(connect|create_pool)",
    "redis": r"(redis|aioredis|valkey)\b.*\.((Strict)?Redis|Valkey|from_url)",
    "mongodb": r"(pymongo|motor)\b.*Client",
    "supabase": r"supabase\..*create_client",
    "duckdb": r"duckdb\.connect",
    "neo4j": r"neo4j\..*driver",
    "firestore": r".*firestore\.([cC]lient|AsyncClient)",
    "": r"(sqlalchemy|sqlmodel)\b.*\.create_(async_)?engine|databases\.Database"
    r"|.*SQLDatabase\.from_uri|dataset\.connect",
}
_LAST_NAMES = re.compile(r"connect|Connection|Database|pool|Redis|Valkey|from_ur[li]|[cC]lient|driver|engine")
# Where one call is given several addresses, these are not the agent's.
_TRIAL = re.compile(r"(?i):memory:|(^|[/_.-])(test|testing|te?mp|example|backup)([_.-][^/]*)?$")
_WATCHING = {"metrics", "telemetry", "tracing", "observability"}
_ADDRESS = ("database", "url", "dsn", "conninfo", "database_uri", "filename")
_PARTS = {"host": "host", "port": "port", "user": "user", "username": "user", "password": "password"}
_PARTS |= {"dbname": "database", "database": "database", "db": "database", "name": "database"}
_SCHEMES = {
    "sqlite": "sqlite",
    "postgres": "postgres",
    "postgis": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "redis": "redis",
    "mongodb": "mongodb",
}


@dataclass
class Connection:
    kind: str
    where: Where
    module: Module
    address: Text | None = None
    """A URL or a file's path."""
    parts: dict[str, Text] = field(default_factory=dict)
    """Or its host, port, user, password and database, one by one."""
    is_url: bool = True
    is_async: bool = False


def kind_in(text: str) -> str:
    """The kind that a URL or a Django engine's name stands for."""
    head = text.partition("://")[0].lower() if "://" in text or "backends" in text else ""
    return next((kind for name, kind in _SCHEMES.items() if name in head), "")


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
        for kind in (
            kind
            for kind, pattern in _CONNECTORS.items()
            if isinstance(callee, Library) and re.fullmatch(pattern, callee.dotted)
        ):
            where, is_async = scope.at(call), "async" in last_name(call)
            parts = {} if kind == "sqlite" else _parts(flow, _keywords(flow, call, scope))
            first = argument(
                call, 0 if "Pool" not in last_name(call) or len(call.args) == 1 else 2, *_ADDRESS[kind != "sqlite" :]
            )
            for url in (
                one for one in flow.values(first, scope) if isinstance(one, Made) and one.dotted.endswith("URL.create")
            ):
                parts = _parts(flow, _keywords(flow, url.call, url.scope))
                kind = kind_in(f"{flow.literal(argument(url.call, 0, 'drivername'), url.scope)}://")
            addresses = flow.texts(first, scope)
            addresses = [one for one in addresses if one.settings or not _TRIAL.search(one.usual)] or addresses
            for address in addresses:
                yield Connection(
                    kind or kind_in(address.usual), where, scope.module, address, {}, kind != "sqlite", is_async
                )
            if not addresses:
                yield Connection(kind, where, scope.module, None, parts, is_async=is_async)


def _django(flow: Flow, top: Scope) -> Iterator[Connection]:
    for databases in flow.bound(top.bindings.get("DATABASES", ())):
        node = flow.entry(databases, "default") if isinstance(databases, Entries) else None
        where = top.at(node or top.node)
        for default in flow.values(node, top):
            if isinstance(default, Entries):
                kind = kind_in(flow.literal(flow.entry(default, "ENGINE"), top) or "")
                parts = _parts(flow, ((flow.literal(key, top) or "", value, top) for key, value in default.pairs))
                file = parts.get("database") if kind == "sqlite" else None
                yield Connection(kind, where, top.module, file, {} if kind == "sqlite" else parts, is_url=False)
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
                yield Connection(kind_in(address.usual), where, top.module, address)


def _flask(flow: Flow, scope: Scope) -> Iterator[Connection]:
    for node in scope.nodes:
        if isinstance(node, ast.Assign) and "SQLALCHEMY_DATABASE_URI" in ast.unparse(node.targets[0]):
            for address in flow.texts(node.value, scope):
                yield Connection(kind_in(address.usual), scope.at(node), scope.module, address)


def connections(flow: Flow, modules: Sequence[Module]) -> Iterator[Connection]:
    for top in (flow.tops[module] for module in modules if _WATCHING.isdisjoint(module.path.parts)):
        yield from _django(flow, top)
        for scope in top.walk():
            yield from _flask(flow, scope)
            for call in scope.calls:
                yield from _at_call(flow, call, scope)
