"""Follows names, attributes and calls to the values that they may have."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath

from . import operations, texts
from .members import Members
from .memo import Memo
from .scopes import Binding, Bound, Scope, argument, last_name
from .source import Importable, Module, RepoSource
from .values import REPO, Class, Entries, Function, Instance, Items, Library, Text, Value

_MAX_CALLERS = 60
_BUILTINS = {"str", "int", "open", "super", *operations.PASSES_THROUGH}


class Flow:
    """Says what any expression in a repo may evaluate to."""

    def __init__(self, source: RepoSource) -> None:
        self.source = source
        self.module_scopes = {module: Scope(module, module.tree) for module in source.modules.values()}
        self.scopes = self.scopes_in(self.module_scopes)
        self.members = Members(self)
        self._calls_by_name: defaultdict[str, list[tuple[ast.Call, Scope]]] = defaultdict(list)
        for scope in self.scopes:
            for call in scope.calls:
                self._calls_by_name[last_name(call)].append((call, scope))
        self._memo = Memo()

    def scopes_in(self, modules: Iterable[Module]) -> list[Scope]:
        """Return the scopes of these modules, with every class and function in them."""
        scopes: list[Scope] = []
        for module in modules:
            scopes += self.module_scopes[module].walk()
        return scopes

    def values(self, node: ast.AST | None, scope: Scope) -> list[Value]:
        """Return all that an expression may be. A missing expression has no values."""
        if node is None:
            return []
        return self._memo.answer(node, partial(self._evaluate, node, scope))

    def texts(self, node: ast.AST | None, scope: Scope) -> list[Text]:
        """Return the strings, paths and numbers that an expression may be."""
        return [value for value in self.values(node, scope) if isinstance(value, Text)]

    def literal(self, node: ast.AST | None, scope: Scope) -> str | None:
        """Return the first of an expression's texts that is known in full."""
        for text in self.texts(node, scope):
            if text.literal is not None:
                return text.literal
        return None

    def items(self, values: Iterable[Value]) -> Iterator[Value]:
        """Yield what the lists and dicts among these values hold."""
        for value in values:
            if isinstance(value, Items):
                yield from value.values
            elif isinstance(value, Entries):
                for _, node in value.pairs:
                    yield from self.values(node, value.scope)

    def entry(self, entries: Entries, key: str) -> ast.AST | None:
        """Return the expression that a dict has under a key."""
        for key_node, value_node in entries.pairs:
            if isinstance(key_node, ast.Constant):
                if key_node.value == key:
                    return value_node
            elif self.literal(key_node, entries.scope) == key:
                return value_node
        return None

    def named(self, name: str, scope: Scope) -> list[Value]:
        """Return the values of a name, looking outwards from a scope as Python does."""
        current: Scope | None = scope
        while current:
            is_visible = current is scope or not current.is_class
            if is_visible and name in current.bindings:
                bindings = current.bindings[name]
                found = self.bound(bindings)
                if found or any(binding.how is Bound.PARAMETER for binding in bindings):
                    return found
            current = current.parent
        for star_import in self.module_scopes[scope.module].bindings.get("*", ()):
            package = self._imported_package(star_import)
            if isinstance(package, Module) and name in self.module_scopes[package].bindings:
                return self.named(name, self.module_scopes[package])
        if name in _BUILTINS:
            return [Library(name)]
        return []

    def bound(self, bindings: Iterable[Binding]) -> list[Value]:
        """Return the values that these bindings give to their name."""
        found: list[Value] = []
        for binding in bindings:
            found += self._binding_values(binding)
        return found

    def callers(self, function: Scope) -> Iterator[tuple[ast.Call, Scope]]:
        """Yield the calls of a function. For a class or its `__init__`, yield those that make an instance.

        A call by the same name whose callee is not known counts too.
        """
        target = function.outer if function.name == "__init__" else function
        for call, scope in self._calls_by_name[target.name][:_MAX_CALLERS]:
            callees = self.values(call.func, scope)
            calls_target = any(isinstance(callee, Function | Class) and callee.scope is target for callee in callees)
            if calls_target or not callees:
                yield call, scope

    def passed(self, function: Scope, name: str, position: int | None) -> list[tuple[ast.expr, Scope]]:
        """Return the expressions that are passed for a parameter, each with its scope.

        While the function is being followed into from one call, only that call counts.
        """
        self._memo.depend_on(function)
        entered_by = self._memo.entered.get(function)
        call_sites = [entered_by] if entered_by else self.callers(function)
        found = []
        for call, scope in call_sites:
            node = argument(call, position, name)
            if node:
                found.append((node, scope))
        return found

    def annotated(self, annotation: ast.AST | None, scope: Scope) -> list[Value]:
        """Return the types that an annotation mentions, outermost first."""
        if annotation is None:
            return []
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            first_name = annotation.value.partition("[")[0].partition("|")[0].strip()
            return self.named(first_name, scope)
        if isinstance(annotation, ast.Name | ast.Attribute):
            return self.values(annotation, scope)
        found: list[Value] = []
        for part in ast.iter_child_nodes(annotation):
            found += self.annotated(part, scope)
        return found

    def annotated_classes(self, annotation: ast.AST | None, scope: Scope) -> list[Scope]:
        """Return the repo's own classes among the types that an annotation mentions."""
        return [value.scope for value in self.annotated(annotation, scope) if isinstance(value, Class)]

    def returns(self, function: Scope, call_site: tuple[ast.Call, Scope] | None = None) -> list[Value]:
        """Return what a function returns: for the arguments of one call and its caller, or else for any."""
        if call_site is None or not function.given or function in self._memo.entered:
            return self._result_values(function)
        self._memo.entered[function] = call_site
        try:
            return self._result_values(function)
        finally:
            del self._memo.entered[function]

    def _result_values(self, function: Scope) -> list[Value]:
        found: list[Value] = []
        for result in function.results:
            found += self.values(result, function)
        return found

    def _evaluate(self, node: ast.AST, scope: Scope) -> Iterable[Value]:
        match node:
            case ast.Constant(value=str() | int() as constant):
                return [Text((str(constant),))]
            case ast.Name(id="__file__"):
                return [Text((f"{REPO}/{scope.module.path}",))]
            case ast.Name(id=name):
                return self._memo.answer((name, scope), partial(self.named, name, scope))
            case ast.Attribute():
                return self._attribute_values(node, scope)
            case ast.Call():
                return operations.call_values(self, node, scope)
            case ast.Await() | ast.NamedExpr() | ast.FormattedValue() | ast.Starred():
                return self.values(node.value, scope)
            case ast.IfExp():
                return [*self.values(node.body, scope), *self.values(node.orelse, scope)]
            case ast.BoolOp():
                return operations.boolean_values(self, node, scope)
            case ast.JoinedStr():
                return texts.join([self.texts(part, scope) for part in node.values])
            case ast.BinOp():
                return operations.binary_values(self, node, scope)
            case ast.List() | ast.Tuple() | ast.Set():
                return [operations.collection_value(self, node, scope)]
            case ast.ListComp(elt=item) | ast.SetComp(elt=item) | ast.GeneratorExp(elt=item) | ast.DictComp(value=item):
                return [Items(tuple(self.values(item, scope)))]
            case ast.Dict():
                return operations.dict_values(self, node, scope)
            case ast.Subscript():
                return operations.subscript_values(self, node, scope)
            case ast.Lambda():
                return [Function(scope.child(node))]
        return []

    def _attribute_values(self, node: ast.Attribute, scope: Scope) -> Iterator[Value]:
        for owner in self.values(node.value, scope):
            yield from self.members.of(owner, node.attr)

    def _binding_values(self, binding: Binding) -> Iterable[Value]:
        node = binding.node
        scope = binding.scope
        match binding.how:
            case Bound.ASSIGNED:
                return self.values(node, scope)
            case Bound.LOOPED:
                return self.items(self.values(node, scope))
            case Bound.UNPACKED:
                return self._unpacked_values(binding)
            case Bound.APPENDED:
                return [Items(tuple(self.values(node, scope)))]
            case Bound.KEYED:
                assert binding.key
                return [Entries(((binding.key, node),), scope, node)]
            case Bound.DEFINED:
                if isinstance(node, ast.ClassDef):
                    return [Class(scope.child(node))]
                return [Function(scope.child(node))]
            case Bound.IMPORTED:
                return self._imported_values(binding)
            case Bound.PARAMETER:
                return self._memo.answer(node, partial(self._parameter_values, node, scope))

    def _unpacked_values(self, binding: Binding) -> Iterator[Value]:
        for whole in self.values(binding.node, binding.scope):
            if isinstance(whole, Items) and binding.position < len(whole.by_position):
                yield from whole.by_position[binding.position]
            else:
                yield from self.items([whole])

    def _imported_package(self, binding: Binding) -> Importable | Library:
        """Return what an `import` binds, or what a `from … import` takes its names from."""
        assert binding.alias
        level = 0
        if isinstance(binding.node, ast.ImportFrom):
            dotted = binding.node.module or ""
            level = binding.node.level
        elif binding.alias.asname:
            dotted = binding.alias.name
        else:
            dotted = binding.alias.name.partition(".")[0]
        found = self.source.find(binding.scope.module, dotted, level)
        if isinstance(found, PurePosixPath) or (found and found in self.module_scopes):
            return found
        return Library(dotted)

    def _imported_values(self, binding: Binding) -> list[Value]:
        package = self._imported_package(binding)
        if binding.alias and isinstance(binding.node, ast.ImportFrom):
            return self._memo.answer(binding.alias, partial(self.members.of, package, binding.alias.name))
        return [package]

    def _parameter_values(self, node: ast.AST, function: Scope) -> list[Value]:
        """Return what is passed for a parameter and its default, or failing those an instance of its annotation."""
        given = [parameter.node for parameter in function.given]
        if node not in given:  # It is `self` or `cls`.
            return [Instance(function.outer)]
        position = given.index(node)
        parameter = function.given[position]
        passed = self.passed(function, parameter.name, position)
        found: list[Value] = []
        for expression, scope in passed:
            found += self.values(expression, scope)
        is_overridden = passed and function in self._memo.entered
        if not is_overridden:
            found += self.values(parameter.default, function.outer)
        if found:
            return found
        return [Instance(cls) for cls in self.annotated_classes(parameter.annotation, function.outer)]
