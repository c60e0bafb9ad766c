"""How the contract reaches a function, a class or a closure, and what has to be made for it first."""

import ast
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from .flow.evaluate import Flow
from .flow.scopes import FunctionNode, Scope, is_main_guard, last_name
from .flow.values import REPO, Class, Function, Instance, Library, Made, Text, Value
from .found import Draft

_SCALARS: dict[str, object] = {"int": 1, "float": 1, "bool": False, "dict": {}, "list": [], "Dict": {}, "List": []}
_EVERYDAY = {
    "datetime.date": "datetime:date.today",
    "datetime.datetime": "datetime:datetime.now",
    "httpx.AsyncClient": "httpx:AsyncClient",
    "httpx.Client": "httpx:Client",
    "logging.Logger": "logging:getLogger",
}
_CONNECTION_NAMES = ("conn", "connection", "session", "db_session", "db")
_CONNECTS = re.compile(r"(sqlite3|aiosqlite|psycopg2?|asyncpg|sqlalchemy|sqlmodel)\b.*\.(connect|Session|\w*maker)")
_DEEPEST = 5


def _plain_type(annotation: ast.expr | None) -> str:
    """`dict` for `Optional[dict[str, int]]`."""
    match annotation:
        case ast.BinOp(left=inner):
            return _plain_type(inner)
        case ast.Subscript(value=outer, slice=inner):
            return _plain_type(inner if last_name(outer) == "Optional" else outer)
    return last_name(annotation) if annotation else ""


class Wiring:
    def __init__(self, flow: Flow, root: PurePosixPath, folder: PurePosixPath, draft: Draft) -> None:
        """`root` is where modules are imported from, and `folder` the working directory."""
        self.flow, self.root, self.folder, self.draft = flow, root, folder, draft
        self.addresses: dict[Text, str] = {}
        """The addresses of the stores, as the source has them, each with its world's placeholder."""
        self.states: dict[Scope, str] = {}
        """The classes whose one instance is an `in_process` world, each with its name."""
        self.session: str | None = None
        """What to inject as the state of an ADK session, if that is a world."""

    def module(self, scope: Scope) -> str:
        name = scope.module.name(self.root)
        return f"{self.flow.source.package}.{name}" if self.root.name == ".." else name

    def in_repo(self, path: str) -> str | None:
        """A path that the agent opens, relative to the repo. None if it lies outside."""
        if path.startswith("~"):
            return None
        path = path.removeprefix(f"{REPO}/") if path.startswith(REPO) else posixpath.join(self.folder, path)
        path = posixpath.normpath(path)
        return None if path.startswith(("/", "..")) else path

    def entry(self, scope: Scope, *attributes: str) -> str | None:
        """`module:attr.path`, unless a function encloses it."""
        path, current = list(attributes), scope
        while current.parent:
            if isinstance(current.parent.node, FunctionNode) or isinstance(current.node, ast.Lambda):
                return None
            path, current = [current.name, *path], current.parent
        return f"{self.module(scope)}:{'.'.join(path)}"

    def global_holding(self, value: Value) -> str | None:
        """A name at the top of a module that is this very object."""
        call = getattr(value, "call", None)
        scope = value.caller if isinstance(value, Instance) else getattr(value, "scope", None)
        if call is None or scope is None or scope.parent is not None:
            return None
        names = [name for name, bindings in scope.bindings.items() if any(one.node is call for one in bindings)]
        guarded = any(call in ast.walk(node) for node in scope.module.tree.body if is_main_guard(node))
        return self.entry(scope, names[0]) if names and not (guarded or self.prompts(scope)) else None

    def prompts(self, top: Scope) -> bool:
        """Whether importing a module starts its terminal loop, which never returns."""
        guarded = {node for one in top.module.tree.body if is_main_guard(one) for node in ast.walk(one)}
        named = [call.func for call in top.calls if call not in guarded and isinstance(call.func, ast.Name)]
        started = (one.scope for name in named for one in self.flow.values(name, top) if isinstance(one, Function))
        called = [*named, *(call.func for scope in started for call in scope.calls)]
        return any(isinstance(one, ast.Name) and one.id == "input" for one in called)

    def required(self, target: Scope) -> list[tuple[str, ast.expr | None, Scope, int]]:
        """What a function or class cannot be called without: each name, annotation, scope and position."""
        members = self.flow.members
        function = members.methods(target).get("__init__") if isinstance(target.node, ast.ClassDef) else target
        if function:
            return [
                (one.arg, one.annotation, function, index)
                for index, (one, default) in enumerate(function.given)
                if default is None or last_name(default) == "Depends"
            ]
        fields = enumerate(members.fields(target).items()) if not members.is_settings(target) else ()
        return [
            (name, node.annotation, target, i)
            for i, (name, (node, _)) in fields
            if node.value is None and "ClassVar" not in ast.dump(node.annotation)
        ]

    def inject(
        self, target: Scope, only: list[str] | None = None, ask: bool = True, depth: int = 0
    ) -> dict[str, Any] | None:
        """Factories for a target's parameters and, in turn, for theirs. Without `ask`, None if any is not settled."""
        found: dict[str, Any] = {}
        for name, annotation, scope, position in self.required(target):
            if only is None or name in only:
                supplied = self._supply(name, annotation, scope, position, ask, depth) if depth < _DEEPEST else None
                if supplied is None and not ask:
                    return None
                if supplied is None:
                    fill = f"inject: {{{name}: YOUR_MODULE:YOUR_FACTORY}}"
                    self.draft.ask(
                        f"What should {target.name} be given as `{name}`? Name a function that makes it.",
                        fill,
                        scope.at(scope.node),
                    )
                found = {**(supplied or {}), **found}
        return found

    def made_from(self, name: str, maker: Scope, ask: bool, depth: int = 0) -> dict[str, Any] | None:
        if maker in self.states:
            return {name: f"world:{self.states[maker]}"}
        if self._is_abstract(maker):
            made = (self.made_from(name, one, False, depth) for one in self._implementations(maker))
            return next(filter(None, made), None)
        entry = self.entry(maker)
        inner = self.inject(maker, None, ask, depth + 1) if entry else None
        return (
            {name: entry, **{key: value for key, value in inner.items() if key != name}}
            if entry and inner is not None
            else None
        )

    def _is_abstract(self, cls: Scope) -> bool:
        if not isinstance(cls.node, ast.ClassDef):
            return False
        bases = [last_name(base.value if isinstance(base, ast.Subscript) else base) for base in cls.node.bases]
        methods = self.flow.members.methods(cls).values()
        return "Protocol" in bases or any(one.decorated("abstractmethod") for one in methods)

    def _implementations(self, abstract: Scope) -> Iterator[Scope]:
        members = self.flow.members
        wanted = set(members.methods(abstract))
        for cls in (one for one in self.flow.scopes if isinstance(one.node, ast.ClassDef)):
            fits = abstract in members.lineage(cls)[0] or (wanted and wanted <= set(members.methods(cls)))
            if fits and not self._is_abstract(cls):
                yield cls

    def _supply(
        self, name: str, annotation: ast.expr | None, scope: Scope, position: int, ask: bool, depth: int
    ) -> dict[str, Any] | None:
        flow, outer = self.flow, scope.parent or scope
        passed = flow.passed(scope, name, position)
        passed += [(default, outer) for one, default in scope.given if one.arg == name and default]
        values = [value for node, at in passed for value in flow.values(node, at)]
        if address := next(
            (self.addresses[one] for one in values if isinstance(one, Text) and one in self.addresses), None
        ):
            return {name: {"value": address}}
        types = flow.annotated(annotation, outer)
        for maker in self._makers(name, passed, values, types):
            supplied = {name: maker} if isinstance(maker, str) else self.made_from(name, maker, False, depth)
            if supplied is not None:
                return supplied
        scalar = _plain_type(annotation)
        usual = [one.usual for one in values if isinstance(one, Text) and one.settings and "?" not in one.usual]
        if usual or any(isinstance(one, Text) and one.settings for one in values):
            if not usual and (held := next(filter(None, (self._attribute(*one) for one in passed)), None)):
                return {name: held}
            return {name: {"value": next(iter(usual), "placeholder").replace("${", "$${")}}
        if ask and (scalar in ("str", *_SCALARS) or (not annotation and name.endswith("id"))):
            literal = next((text.literal for text in values if isinstance(text, Text) and text.literal), None)
            self.draft.put(
                ("vars", name), _SCALARS.get(scalar, literal or "1"), scope.at(scope.node), "a stand-in value"
            )
            self.draft.ask(
                f"Which {name} should {outer.name if scope.name == '__init__' else scope.name} get?",
                f"vars: {{{name}: …}}",
                scope.at(scope.node),
            )
            return {}
        classes = [one.scope for one in (*values, *types) if isinstance(one, Class | Instance)]
        return self.made_from(name, classes[0], ask, depth) if ask and classes else None

    def _attribute(self, node: ast.AST, scope: Scope) -> str | None:
        """The entry for something like `settings.api.url`, whose value the source does not show."""
        if not isinstance(node, ast.Attribute):
            return None
        holders = filter(None, map(self.global_holding, self.flow.values(node.value, scope)))
        holder = next(holders, None) or self._attribute(node.value, scope)
        return holder and f"{holder}.{node.attr}"

    def _makers(
        self, name: str, passed: list[tuple[ast.expr, Scope]], values: list[Value], types: list[Value]
    ) -> Iterator[Scope | str]:
        """What could make the value, likeliest first: as its callers make it, else by its annotation."""
        yield from (one.scope for one in types if isinstance(one, Class) and one.scope in self.states)
        yield from filter(None, map(self.global_holding, values))
        for node, scope in passed:
            yield from self._called_for(node, scope, 0)
        yield from (one.scope for one in (*values, *types) if isinstance(one, Class | Instance))
        for made in (one for one in values if isinstance(one, Made) and not one.call.args and not one.call.keywords):
            yield from filter(None, map(self.global_holding, self.flow.values(made.call.func, made.scope)))
        libraries = [one.dotted for one in types if isinstance(one, Library)]
        yield from (_EVERYDAY[library] for library in libraries if library in _EVERYDAY)
        if name in _CONNECTION_NAMES or any(library.endswith(("Session", "Connection")) for library in libraries):
            yield from self._connectors()

    def _called_for(self, node: ast.AST, scope: Scope, depth: int) -> Iterator[Scope | str]:
        node = node.value if isinstance(node, ast.Await) else node
        if isinstance(node, ast.Call):
            for callee in self.flow.values(
                node.args[0] if last_name(node) == "Depends" and node.args else node.func, scope
            ):
                if isinstance(callee, Function | Class) and not callee.scope.in_class:
                    yield callee.scope
                elif holder := self.global_holding(callee):  # a sessionmaker
                    yield holder
        elif isinstance(node, ast.Name) and depth < _DEEPEST:
            for binding in scope.bindings.get(node.id, ()):
                sources = [(binding.node, scope)]
                if binding.how == "parameter":
                    given = [one.arg for one, _ in scope.given]
                    sources = [
                        (default, scope.parent or scope)
                        for one, default in scope.given
                        if one.arg == node.id and default
                    ]
                    sources += self.flow.passed(scope, node.id, given.index(node.id)) if node.id in given else []
                for inner, at in sources:
                    yield from self._called_for(inner, at, depth + 1)

    def _connectors(self) -> Iterator[Scope | str]:
        """The repo's own ways to get a connection or a session."""

        def connects(value: Value) -> bool:
            return isinstance(value, Made) and bool(_CONNECTS.fullmatch(value.dotted))

        def is_connection(value: Value) -> bool:
            """What a factory returns is not called again, so a sessionmaker will not do."""
            return isinstance(value, Made) and connects(value) and not last_name(value.call).endswith("maker")

        for top in self.flow.tops.values():
            for name, bindings in top.bindings.items():
                fitting = bindings[0].how != "import" and re.search("(?i)conn|session|db", name)
                for value in self.flow.bound(bindings) if fitting else ():
                    if connects(value) and (holder := self.global_holding(value)):
                        yield holder
                    elif isinstance(value, Function) and any(map(is_connection, self.flow.returns(value.scope))):
                        yield value.scope
