"""Follows names, attributes and calls to the values that they may have."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath

from . import texts
from .members import Members
from .memo import MOST_VALUES, Memo
from .scopes import Binding, Scope, argument, last_name
from .source import Module, Source
from .values import REPO, Class, Entries, Function, Instance, Items, Library, Made, Setting, Text, Value

_MOST_CALLERS = 60
_SAME_ITEMS = {"list", "tuple", "set", "sorted", "dict", "copy.copy", "copy.deepcopy", "functools.partial"}


class Flow:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.tops = {module: Scope(module, module.tree) for module in source.modules.values()}
        self.scopes = [scope for top in self.tops.values() for scope in top.walk()]
        self.members = Members(self)
        self._calls: defaultdict[str, list[tuple[ast.Call, Scope]]] = defaultdict(list)
        for scope in self.scopes:
            for call in scope.calls:
                self._calls[last_name(call)].append((call, scope))
        self._memo = Memo()

    def values(self, node: ast.AST | None, scope: Scope) -> list[Value]:
        return [] if node is None else self._memo.answer(node, lambda: self._values(node, scope))

    def texts(self, node: ast.AST | None, scope: Scope) -> list[Text]:
        return [value for value in self.values(node, scope) if isinstance(value, Text)]

    def literal(self, node: ast.AST | None, scope: Scope) -> str | None:
        return next((text.literal for text in self.texts(node, scope) if text.literal is not None), None)

    def items(self, values: Iterable[Value]) -> Iterator[Value]:
        """What lists and dicts among these hold."""
        for value in values:
            if isinstance(value, Items):
                yield from value.values
            elif isinstance(value, Entries):
                yield from (item for _, node in value.pairs for item in self.values(node, value.scope))

    def entry(self, entries: Entries, key: str) -> ast.AST | None:
        for name, node in entries.pairs:
            if (name.value if isinstance(name, ast.Constant) else self.literal(name, entries.scope)) == key:
                return node
        return None

    def _values(self, node: ast.AST, scope: Scope) -> Iterable[Value]:
        def of(*parts: ast.AST | None) -> list[Value]:
            return [value for part in parts for value in self.values(part, scope)]

        match node:
            case ast.Constant(value=str() | int() as value):
                return [Text((str(value),))]
            case ast.Name(id="__file__"):
                return [Text((f"{REPO}/{scope.module.path}",))]
            case ast.Name(id=name):
                return self._memo.answer((name, scope), lambda: self.named(name, scope))
            case ast.Attribute(value=owner, attr=name):
                return [one for value in of(owner) for one in self.members.of(value, name)]
            case ast.Call():
                return self._call(node, scope)
            case (
                ast.Await(value=inner)
                | ast.NamedExpr(value=inner)
                | ast.FormattedValue(value=inner)
                | ast.Starred(value=inner)
            ):
                return of(inner)
            case ast.IfExp(body=first, orelse=second):
                return of(first, second)
            case ast.BoolOp(values=parts):
                return self._either(of(*parts))
            case ast.JoinedStr(values=parts):
                return texts.join([self.texts(part, scope) for part in parts])
            case ast.BinOp(left=left, op=op, right=right):
                if collections := [value for value in of(left, right) if isinstance(value, Items | Entries)]:
                    return collections
                sides = [self.texts(left, scope), self.texts(right, scope)]
                return texts.join(sides, "/" * isinstance(op, ast.Div)) if any(sides) else []
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
                held = tuple(
                    list(self.items(of(part))) if isinstance(part, ast.Starred) else of(part)
                    for part in parts[:MOST_VALUES]
                )
                is_record = isinstance(node, ast.Tuple) and not any(isinstance(part, ast.Starred) for part in parts)
                return [Items(tuple(dict.fromkeys(value for values in held for value in values)), held * is_record)]
            case ast.ListComp(elt=part) | ast.SetComp(elt=part) | ast.GeneratorExp(elt=part) | ast.DictComp(value=part):
                return [Items(tuple(of(part)))]
            case ast.Dict(keys=keys, values=parts):
                pairs = list(zip(keys, parts, strict=True))
                written = Entries(tuple((key, part) for key, part in pairs if key), scope, node)
                return [written, *of(*(part for key, part in pairs if not key))]
            case ast.Subscript():
                return self._subscript(node, scope)
            case ast.Lambda():
                return [Function(scope.child(node))]
        return []

    @staticmethod
    def _either(values: list[Value]) -> list[Value]:
        """`os.getenv("X") or "default"` is one setting."""
        match values:
            case [Text(parts=(Setting(default=None) as read,)), Text() as default]:
                return [*texts.setting([Text((read.name,))], [default], read.where)]
        return values

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Iterator[Value]:
        keys = self.texts(node.slice, scope)
        key = keys[0].literal if len(keys) == 1 else None
        if isinstance(node.value, ast.Attribute) and node.value.attr == "parents" and (key or "").isdigit():
            yield from texts.parent(self.texts(node.value.value, scope), int(key or 0) + 1)
        for owner in self.values(node.value, scope):
            if owner == Library("os.environ"):
                yield from texts.setting(self.texts(node.slice, scope), [], scope.at(node), required=True)
            elif isinstance(owner, Entries) and key is not None and not key.isdigit():
                yield from self.values(self.entry(owner, key), owner.scope)
            elif isinstance(owner, Items | Entries):
                yield from [owner] if isinstance(node.slice, ast.Slice) else self.items([owner])
            elif isinstance(owner, Library | Class):  # Agent[Context]
                yield owner

    def named(self, name: str, scope: Scope) -> list[Value]:
        current: Scope | None = scope
        while current:
            visible = current is scope or not isinstance(current.node, ast.ClassDef)
            if visible and name in current.bindings and (found := self.bound(current.bindings[name])):
                return found
            if visible and any(one.how == "parameter" for one in current.bindings.get(name, ())):
                return []
            current = current.parent
        for star in self.tops[scope.module].bindings.get("*", ()):
            package = self._package(star)
            if isinstance(package, Module) and name in self.tops[package].bindings:
                return self.named(name, self.tops[package])
        return [Library(name)] if name in ("str", "int", "open", "super", *_SAME_ITEMS) else []

    def bound(self, bindings: Iterable[Binding]) -> list[Value]:
        found: list[Value] = []
        for binding in bindings:
            node, scope = binding.node, binding.scope
            match binding.how:
                case "is":
                    found += self.values(node, scope)
                case "each":
                    found += self.items(self.values(node, scope))
                case "part":
                    index = getattr(binding.extra, "value", 0)
                    for whole in self.values(node, scope):
                        places = whole.places if isinstance(whole, Items) else ()
                        found += places[index] if index < len(places) else self.items([whole])
                case "holds":
                    found.append(Items(tuple(self.values(node, scope))))
                case "entry":
                    found.append(Entries(((binding.extra or node, node),), scope, node))
                case "defined":
                    found.append((Class if isinstance(node, ast.ClassDef) else Function)(scope.child(node)))
                case "import":
                    found += self._imported(binding)
                case "parameter":
                    assert isinstance(node, ast.arg)
                    found += self._memo.answer(node, partial(self.parameter, node, scope))
        return found

    def _package(self, binding: Binding) -> Module | PurePosixPath | Library:
        node, alias = binding.node, binding.extra
        assert isinstance(alias, ast.alias)
        whole = alias.name if alias.asname else alias.name.partition(".")[0]
        dotted = (node.module or "") if isinstance(node, ast.ImportFrom) else whole
        found = self.source.find(binding.scope.module, dotted, getattr(node, "level", 0))
        return found if isinstance(found, PurePosixPath) or (found and found in self.tops) else Library(dotted)

    def _imported(self, binding: Binding) -> list[Value]:
        package, alias = self._package(binding), binding.extra
        if not isinstance(binding.node, ast.ImportFrom) or not isinstance(alias, ast.alias):
            return [package]
        return self._memo.answer(alias, lambda: self.members.of(package, alias.name))

    def callers(self, function: Scope) -> Iterator[tuple[ast.Call, Scope]]:
        """The calls of a function, or for a class or its `__init__`, those that make one."""
        target = function.parent if function.name == "__init__" and function.parent else function
        for call, scope in self._calls[target.name][:_MOST_CALLERS]:
            callees = self.values(call.func, scope)
            if any(isinstance(one, Function | Class) and one.scope is target for one in callees) or not callees:
                yield call, scope

    def passed(self, function: Scope, name: str, position: int | None) -> list[tuple[ast.expr, Scope]]:
        self._memo.consult(function)
        calls = [self._memo.entered[function]] if function in self._memo.entered else self.callers(function)
        return [(node, scope) for call, scope in calls if (node := argument(call, position, name))]

    def parameter(self, parameter: ast.arg, function: Scope) -> list[Value]:
        given = [one for one, _ in function.given]
        if parameter not in given:
            return [Instance(function.parent)] if function.parent else []
        passed = self.passed(function, parameter.arg, given.index(parameter))
        found = [value for node, scope in passed for value in self.values(node, scope)]
        outer = function.parent or function
        if not (passed and function in self._memo.entered):
            found += self.values(dict(function.given)[parameter], outer)
        return found or [
            Instance(one.scope) for one in self.annotated(parameter.annotation, outer) if isinstance(one, Class)
        ]

    def annotated(self, node: ast.AST | None, scope: Scope) -> list[Value]:
        """The classes that an annotation mentions, outermost first."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return self.named(node.value.partition("[")[0].partition("|")[0].strip(), scope)
        if isinstance(node, ast.Name | ast.Attribute):
            return self.values(node, scope)
        return [value for part in ast.iter_child_nodes(node) for value in self.annotated(part, scope)] if node else []

    def returns(self, function: Scope, call: ast.Call | None = None, caller: Scope | None = None) -> list[Value]:
        entering = call and caller and function.given and function not in self._memo.entered
        if entering and call and caller:
            self._memo.entered[function] = call, caller
        try:
            return [value for node in function.results for value in self.values(node, function)]
        finally:
            if entering:
                del self._memo.entered[function]

    def _call(self, call: ast.Call, scope: Scope) -> Iterator[Value]:
        def text_of(node: ast.AST | None) -> list[Text]:
            return self.texts(node, scope)

        if isinstance(call.func, ast.Attribute):
            for owner in self.values(call.func.value, scope):
                if isinstance(owner, Text):
                    yield from texts.method_text(owner, call.func.attr, call, text_of)
                elif (
                    isinstance(owner, Entries)
                    and call.func.attr == "get"
                    and call.args
                    and isinstance(call.args[0], ast.Constant)
                ):
                    entry = self.entry(owner, str(call.args[0].value))
                    yield from self.values(entry, owner.scope) if entry else self.values(argument(call, 1), scope)
                elif isinstance(owner, Items | Entries):
                    yield from self.items([owner]) if call.func.attr in ("get", "pop") else [owner]
        for callee in self.values(call.func, scope):
            if isinstance(callee, Function):
                yield from self.returns(callee.scope, call, scope)
            elif isinstance(callee, Class):
                yield Instance(callee.scope, call, scope)
            elif isinstance(callee, Library | Made):
                if (text := texts.library_text(callee.dotted, call, text_of, scope.at(call))) is not None:
                    yield from text
                elif callee.dotted in _SAME_ITEMS and call.args:
                    yield from self.values(call.args[0], scope)
                elif callee.dotted == "dict":
                    yield Entries(tuple((ast.Constant(one.arg), one.value) for one in call.keywords), scope, call)
                elif callee.dotted.endswith(".Depends"):
                    factories = self.values(argument(call, 0), scope)
                    yield from (
                        value for one in factories if isinstance(one, Function) for value in self.returns(one.scope)
                    )
                else:
                    yield Made(callee.dotted, call, scope)
