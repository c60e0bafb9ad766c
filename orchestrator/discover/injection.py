"""Works out `inject`: what has to be made before a function or a class can be called.

An argument is made the way the repo's own callers make it, or failing that from its annotation. Whatever makes it may
need arguments in turn, and all of those go into the same flat mapping.

Most functions here take `ask`. With it, an argument that the source does not settle gets a stand-in or an open
question. Without it, nothing is written to the draft and the result is None, so a caller can try one way after another.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from .findings import Keys, escaped
from .flow.evaluate import Flow
from .flow.scopes import Bound, Scope, last_name
from .flow.values import Class, Function, Instance, Library, LibraryObject, Text, Value
from .wiring import RequiredArgument, Wiring

_Passed = tuple[ast.expr, Scope]
"""An expression that is passed for a parameter, with its scope."""
_Maker = Scope | str
"""A function or a class of the repo, or an entry that needs no arguments."""

_STAND_INS: dict[str, object] = {"int": 1, "float": 1, "bool": False, "dict": {}, "list": [], "Dict": {}, "List": []}
_LIBRARY_FACTORIES = {
    "datetime.date": "datetime:date.today",
    "datetime.datetime": "datetime:datetime.now",
    "httpx.AsyncClient": "httpx:AsyncClient",
    "httpx.Client": "httpx:Client",
    "logging.Logger": "logging:getLogger",
}
_CONNECTION_NAMES = ("conn", "connection", "session", "db_session", "db")
_CONNECTS = re.compile(r"(sqlite3|aiosqlite|psycopg2?|asyncpg|sqlalchemy|sqlmodel)\b.*\.(connect|Session|\w*maker)")
_MAX_DEPTH = 5


def inject(
    wiring: Wiring, target: Scope, only: Collection[str] | None = None, *, ask: bool = True, depth: int = 0
) -> Keys | None:
    """Return the factories for a target's required arguments, or for `only` some of them."""
    found: Keys = {}
    for required in wiring.required(target):
        if only is not None and required.name not in only:
            continue
        supplied = _supply(wiring, required, ask, depth)
        if supplied is not None:
            found = {**supplied, **found}
        elif ask:
            wiring.draft.ask(
                f"What should {target.name} be given as `{required.name}`? Name a function that makes it.",
                f"inject: {{{required.name}: YOUR_MODULE:YOUR_FACTORY}}",
                required.scope.where,
            )
        else:
            return None
    return found


def inject_made_by(wiring: Wiring, name: str, maker: Scope, *, ask: bool = True, depth: int = 0) -> Keys | None:
    """Return the factories that make the argument `name` with a function or a class."""
    if maker in wiring.state_classes:
        return {name: f"world:{wiring.state_classes[maker]}"}
    if _is_abstract(wiring.flow, maker):
        for implementation in _implementations(wiring.flow, maker):
            keys = inject_made_by(wiring, name, implementation, ask=False, depth=depth)
            if keys:
                return keys
        return None
    entry = wiring.entry(maker)
    if entry is None:
        return None
    arguments = inject(wiring, maker, ask=ask, depth=depth + 1)
    if arguments is None:
        return None
    arguments.pop(name, None)
    return {name: entry, **arguments}


def inject_self(wiring: Wiring, function: Scope, *, ask: bool = True) -> Keys | None:
    """Return the factories for `self`, which a method needs if it is named through its class."""
    if not function.takes_self:
        return {}
    return inject_made_by(wiring, function.parameters[0].name, function.outer, ask=ask)


def _is_abstract(flow: Flow, cls: Scope) -> bool:
    if not isinstance(cls.node, ast.ClassDef):
        return False
    if any(last_name(base) == "Protocol" for base in cls.node.bases):
        return True
    return any(method.decorated("abstractmethod") for method in flow.members.methods(cls).values())


def _implementations(flow: Flow, abstract: Scope) -> Iterator[Scope]:
    """Yield the concrete classes that inherit from a class, or that have all of its methods."""
    wanted = set(flow.members.methods(abstract))
    for cls in flow.scopes:
        if not cls.is_class:
            continue
        inherits = abstract in flow.members.lineage(cls).classes
        has_methods = bool(wanted) and wanted <= set(flow.members.methods(cls))
        if (inherits or has_methods) and not _is_abstract(flow, cls):
            yield cls


def _supply(wiring: Wiring, required: RequiredArgument, ask: bool, depth: int) -> Keys | None:
    """Return the factories for one argument. They are empty if a var supplies it."""
    if depth >= _MAX_DEPTH:
        return None
    flow = wiring.flow
    name = required.name
    passed = [*flow.passed(required.scope, name, required.position), *_default_of(required.scope, name)]
    values: list[Value] = []
    for node, scope in passed:
        values += flow.values(node, scope)
    texts = [value for value in values if isinstance(value, Text)]
    for text in texts:
        if text in wiring.addresses:
            return {name: {"value": wiring.addresses[text]}}

    types = flow.annotated(required.annotation, required.scope.outer)
    for maker in _makers(wiring, name, passed, values, types):
        if isinstance(maker, str):
            return {name: maker}
        keys = inject_made_by(wiring, name, maker, ask=False, depth=depth)
        if keys is not None:
            return keys

    configured = [text for text in texts if text.settings]
    if configured:
        return {name: _configured_value(wiring, configured, passed)}
    if not ask:
        return None
    if _is_plain_data(required):
        _put_stand_in(wiring, required, texts)
        return {}
    classes = _classes_among([*values, *types])
    if classes:
        return inject_made_by(wiring, name, classes[0], depth=depth)
    return None


def _default_of(function: Scope, name: str) -> list[_Passed]:
    for parameter in function.given:
        if parameter.name == name and parameter.default:
            return [(parameter.default, function.outer)]
    return []


def _classes_among(values: Sequence[Value]) -> list[Scope]:
    return [value.scope for value in values if isinstance(value, Class | Instance)]


def _configured_value(wiring: Wiring, texts: Sequence[Text], passed: Sequence[_Passed]) -> Keys | str:
    """Return what to inject for a text that comes from a variable: its default, or the attribute that holds it."""
    for text in texts:
        if "?" not in text.by_default:
            return {"value": escaped(text.by_default)}
    for node, scope in passed:
        entry = _attribute_entry(wiring, node, scope)
        if entry:
            return entry
    return {"value": "placeholder"}


def _attribute_entry(wiring: Wiring, node: ast.AST, scope: Scope) -> str | None:
    """Return the entry for something like `settings.api.url`, whose value the source does not show."""
    if not isinstance(node, ast.Attribute):
        return None
    holders = _globals_holding(wiring, wiring.flow.values(node.value, scope))
    owner = holders[0] if holders else _attribute_entry(wiring, node.value, scope)
    if owner is None:
        return None
    return f"{owner}.{node.attr}"


def _globals_holding(wiring: Wiring, values: Sequence[Value]) -> list[str]:
    entries = [wiring.global_holding(value) for value in values]
    return [entry for entry in entries if entry]


def _plain_type(annotation: ast.expr | None) -> str:
    """Return `dict` for `Optional[dict[str, int]]` and for `dict | None`."""
    match annotation:
        case None:
            return ""
        case ast.BinOp(left=first):
            return _plain_type(first)
        case ast.Subscript(value=outer, slice=inner) if last_name(outer) == "Optional":
            return _plain_type(inner)
    return last_name(annotation)


def _is_plain_data(required: RequiredArgument) -> bool:
    if required.annotation is None:
        return required.name.endswith("id")
    return _plain_type(required.annotation) in ("str", *_STAND_INS)


def _put_stand_in(wiring: Wiring, required: RequiredArgument, texts: Sequence[Text]) -> None:
    literals = [text.literal for text in texts if text.literal]
    as_text = literals[0] if literals else "1"
    stand_in = _STAND_INS.get(_plain_type(required.annotation), as_text)
    scope = required.scope
    taker = scope.outer if scope.name == "__init__" else scope
    wiring.draft.put(("vars", required.name), stand_in, scope.where, "a stand-in value")
    wiring.draft.ask(f"Which {required.name} should {taker.name} get?", f"vars: {{{required.name}: …}}", scope.where)


def _makers(
    wiring: Wiring, name: str, passed: Sequence[_Passed], values: Sequence[Value], types: Sequence[Value]
) -> Iterator[_Maker]:
    """Yield what could make an argument, likeliest first: as its callers make it, and then by its annotation."""
    for annotated in types:
        if isinstance(annotated, Class) and annotated.scope in wiring.state_classes:
            yield annotated.scope
    yield from _globals_holding(wiring, values)
    for node, scope in passed:
        yield from _makers_of_expression(wiring, node, scope, 0)
    yield from _classes_among([*values, *types])
    for value in values:
        if isinstance(value, LibraryObject) and not value.call.args and not value.call.keywords:
            yield from _globals_holding(wiring, wiring.flow.values(value.call.func, value.scope))
    library_types = [annotated.dotted for annotated in types if isinstance(annotated, Library)]
    for dotted in library_types:
        if dotted in _LIBRARY_FACTORIES:
            yield _LIBRARY_FACTORIES[dotted]
    if name in _CONNECTION_NAMES or any(dotted.endswith(("Session", "Connection")) for dotted in library_types):
        yield from _connection_makers(wiring)


def _makers_of_expression(wiring: Wiring, node: ast.AST, scope: Scope, depth: int) -> Iterator[_Maker]:
    """Yield what is called to get an expression's value, following local names and parameters back."""
    if isinstance(node, ast.Await):
        node = node.value
    if isinstance(node, ast.Call):
        yield from _makers_of_call(wiring, node, scope)
    elif isinstance(node, ast.Name) and depth < _MAX_DEPTH:
        for origin, origin_scope in _origins(wiring.flow, node.id, scope):
            yield from _makers_of_expression(wiring, origin, origin_scope, depth + 1)


def _makers_of_call(wiring: Wiring, call: ast.Call, scope: Scope) -> Iterator[_Maker]:
    called = call.func
    if last_name(call) == "Depends" and call.args:
        called = call.args[0]
    for callee in wiring.flow.values(called, scope):
        if isinstance(callee, Function | Class) and not callee.scope.in_class:
            yield callee.scope
        else:
            yield from _globals_holding(wiring, [callee])  # It may be a sessionmaker.


def _origins(flow: Flow, name: str, scope: Scope) -> Iterator[tuple[ast.AST, Scope]]:
    """Yield the expressions that a local name or a parameter gets its value from."""
    given_names = [parameter.name for parameter in scope.given]
    for binding in scope.bindings.get(name, ()):
        if binding.how is not Bound.PARAMETER:
            yield binding.node, scope
        elif name in given_names:
            yield from _default_of(scope, name)
            yield from flow.passed(scope, name, given_names.index(name))


def _connection_makers(wiring: Wiring) -> Iterator[_Maker]:
    """Yield the repo's own ways to get a connection or a session."""
    flow = wiring.flow
    for module_scope in flow.module_scopes.values():
        for name, bindings in module_scope.bindings.items():
            if bindings[0].how is Bound.IMPORTED or not re.search("(?i)conn|session|db", name):
                continue
            for value in flow.bound(bindings):
                if isinstance(value, LibraryObject) and _CONNECTS.fullmatch(value.dotted):
                    yield from _globals_holding(wiring, [value])
                elif isinstance(value, Function) and any(map(_is_connection, flow.returns(value.scope))):
                    yield value.scope


def _is_connection(value: Value) -> bool:
    """What a factory returns is not called again, so a sessionmaker will not do."""
    if not isinstance(value, LibraryObject) or not _CONNECTS.fullmatch(value.dotted):
        return False
    return not last_name(value.call).endswith("maker")
