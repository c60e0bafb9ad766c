"""How the contract names the repo's modules, functions, objects and files."""

import ast
import posixpath
from dataclasses import dataclass
from pathlib import PurePosixPath

from .findings import Draft
from .flow.call_graph import CallGraph
from .flow.evaluate import Flow
from .flow.scopes import Scope, last_name, script_only_nodes
from .flow.source import ABOVE_REPO
from .flow.values import REPO, Function, Instance, LibraryObject, Text, Value, creation_scope


@dataclass(frozen=True)
class RequiredArgument:
    """An argument that a function or a class cannot be called without."""

    name: str
    annotation: ast.expr | None
    scope: Scope
    """The function that has the parameter, or the class that has the field."""
    position: int


class Wiring:
    """The program that has the tools, as the contract sees it, with the worlds that have been found so far."""

    def __init__(self, flow: Flow, root: PurePosixPath, folder: PurePosixPath, draft: Draft) -> None:
        self.flow = flow
        self.calls = CallGraph(flow)
        self.draft = draft
        self.root = root
        """The folder that modules are imported from."""
        self.folder = folder
        """The working directory."""
        self.addresses: dict[Text, str] = {}
        """The addresses of the stores, as the source has them, each with its world's placeholder."""
        self.state_classes: dict[Scope, str] = {}
        """The classes whose one instance is an `in_process` world, each with the world's name."""
        self.session: str | None = None
        """What to inject as the state of an ADK session, if that is a world."""

    def module(self, scope: Scope) -> str:
        """Return the dotted name of the module that a scope is in."""
        name = scope.module.name(self.root)
        if self.root == ABOVE_REPO:
            return f"{self.flow.source.package}.{name}"
        return name

    def in_repo(self, path: str) -> str | None:
        """Return a path that the agent opens as one relative to the repo, or None if it lies outside."""
        if path.startswith("~"):
            return None
        if path.startswith(REPO):
            relative = posixpath.normpath(path.removeprefix(f"{REPO}/"))
        else:
            relative = posixpath.normpath(posixpath.join(self.folder, path))
        if relative.startswith(("/", "..")):
            return None
        return relative

    def entry(self, scope: Scope, *attributes: str) -> str | None:
        """Return `module:attribute.path` for a scope or a name in it, or None if it is local to a function."""
        path = list(attributes)
        current = scope
        while current.parent:
            if current.parent.is_function or isinstance(current.node, ast.Lambda):
                return None
            path.insert(0, current.name)
            current = current.parent
        return f"{self.module(scope)}:{'.'.join(path)}"

    def global_holding(self, value: Value) -> str | None:
        """Return the entry of a name at the top of a module that is this very object once the module is imported."""
        if not isinstance(value, LibraryObject | Instance) or value.call is None:
            return None
        scope = creation_scope(value)
        if scope.parent is not None:
            return None
        for name, bindings in scope.bindings.items():
            if any(binding.node is value.call for binding in bindings):
                if value.call in script_only_nodes(scope.module) or self.prompts_on_import(scope):
                    return None
                return self.entry(scope, name)
        return None

    def prompts_on_import(self, module_scope: Scope) -> bool:
        """Say whether importing a module starts its terminal loop, which never returns."""
        script_only = script_only_nodes(module_scope.module)
        for call in module_scope.calls:
            if call in script_only or not isinstance(call.func, ast.Name):
                continue
            if _is_input(call):
                return True
            for callee in self.flow.values(call.func, module_scope):
                if isinstance(callee, Function) and any(map(_is_input, callee.scope.calls)):
                    return True
        return False

    def required(self, target: Scope) -> list[RequiredArgument]:
        """Return the arguments that a function or a class cannot be called without."""
        if not target.is_class:
            return _required_parameters(target)
        members = self.flow.members
        initializer = members.methods(target).get("__init__")
        if initializer:
            return _required_parameters(initializer)
        if members.is_settings(target):
            return []
        required = []
        for position, (name, field) in enumerate(members.fields(target).items()):
            if field.node.value is None and "ClassVar" not in ast.dump(field.node.annotation):
                required.append(RequiredArgument(name, field.node.annotation, target, position))
        return required


def _required_parameters(function: Scope) -> list[RequiredArgument]:
    return [
        RequiredArgument(parameter.name, parameter.annotation, function, position)
        for position, parameter in enumerate(function.given)
        if parameter.default is None or last_name(parameter.default) == "Depends"
    ]


def _is_input(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id == "input"
