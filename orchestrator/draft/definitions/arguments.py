"""The arguments that a schema declares and those that code takes, and how two such lists differ."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.discover.flow.scopes import FunctionNode, Scope, argument, last_name
from orchestrator.discover.flow.values import Class, Function
from orchestrator.formats.json_schema import choices_of, types_of
from orchestrator.wording import show

from .handlers import Code, Handlers, classes_in

_TYPES = {
    **dict.fromkeys(("str", "date", "datetime", "time", "UUID", "EmailStr"), "string"),
    **dict.fromkeys(("list", "List", "set", "tuple", "Sequence"), "array"),
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "Dict": "object",
}
_ARGUMENTS = r"(\w+_)?(args|arguments|params|parameters|input)"
_BODY = rf"{_ARGUMENTS}|body|data|payload|json|get_json|form"
_CONTEXTS = ("db", "session", "conn", "ctx", "context", "request", "call", "call_id")
_SUPPLIED = ("Depends", "Security", "Header", "Cookie")


@dataclass(frozen=True)
class Argument:
    required: bool | None = None
    """None if it is not known."""
    types: frozenset[str] = frozenset()
    values: tuple[Any, ...] = ()
    in_query: bool = False


@dataclass(frozen=True)
class Arguments:
    named: Mapping[str, Argument] = field(default_factory=dict)
    others: Collection[str] | None = None
    """The further names that may be taken; None for any."""


def declared(schema: Mapping[str, Any]) -> Arguments:
    def one(name: str, inner: Any) -> Argument:
        return Argument(name in (schema.get("required") or ()), frozenset(types_of(inner)), tuple(choices_of(inner)))

    return Arguments({name: one(name, inner) for name, inner in (schema.get("properties") or {}).items()}, ())


def differences(defined: Arguments, taken: Arguments, other: str) -> Iterator[str]:
    """`other` is what to call the second."""
    for name, one in defined.named.items():
        if (found := taken.named.get(name)) is None:
            if taken.others is not None and name not in taken.others:
                yield f"the definition has the argument {name}, and {other} does not"
            continue
        if found.required not in (None, one.required):
            here, there = ("required", "optional") if one.required else ("optional", "required")
            yield f"{name} is {here} in the definition, and {there} in {other}"
        fitting = found.types | ({"integer"} if "number" in found.types else set())
        if one.types and found.types and not one.types <= fitting:
            here, there = (" or ".join(sorted(types)) for types in (one.types, found.types))
            yield f"{name} is of type {here} in the definition, and {there} in {other}"
        if found.values and sorted(map(show, one.values)) != sorted(map(show, found.values)):
            here = f"one of {show(one.values)}" if one.values else "any value"
            yield f"{name} may be {here} in the definition, and one of {show(found.values)} in {other}"
    for name, found in taken.named.items():
        if name not in defined.named:
            yield f"{other} {'requires' if found.required else 'takes'} the argument {name}, which the definition lacks"


class Reader:
    def __init__(self, handlers: Handlers) -> None:
        self._handlers, self._flow = handlers, handlers.flow

    def _typed(self, node: ast.AST | None, scope: Scope) -> Argument:
        match node:
            case ast.Subscript(slice=inner) if last_name(node) in ("Optional", "Annotated", "Literal"):
                parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                return _of_values(parts) if last_name(node) == "Literal" else self._typed(parts[0], scope)
            case ast.BinOp(left=inner, right=ast.Constant(value=None)):
                return self._typed(inner, scope)
        if node and last_name(node) in _TYPES:
            return Argument(types=frozenset([_TYPES[last_name(node)]]))
        for cls in classes_in(self._flow, node, scope) if isinstance(node, ast.Name | ast.Attribute) else ():
            if any(base.endswith("Enum") for base in self._flow.members.lineage(cls).library_bases):
                return _of_values([one.value for one in cls.nodes if isinstance(one, ast.Assign)])
        return Argument()

    def _one(self, name: str, annotation: ast.AST | None, default: ast.expr | None, at: Scope) -> tuple[str, Argument]:
        if isinstance(default, ast.Call) and last_name(default) in ("Field", "Query", "Body", "Path", "Form"):
            name = self._flow.literal(argument(default, None, "validation_alias", "alias"), at) or name
            default = argument(default, 0, "default", "default_factory")
        required = default is None or getattr(default, "value", None) is ...
        return name, replace(self._typed(annotation, at), required=required)

    def _fields(self, cls: Scope) -> Arguments:
        fields = self._flow.members.fields(cls).items()
        own = ((name, *rest) for name, rest in fields if name != "model_config" and name[0] != "_")
        named = dict(self._one(name, node.annotation, node.value, at) for name, node, at in own)
        renames = any(last_name(node) in ("alias_generator", "AliasChoices") for node in cls.nodes)
        renames |= any(getattr(node, "arg", "") == "alias_generator" for node in cls.nodes)
        return Arguments() if renames or not named else Arguments(named, ())

    def of_function(self, function: Scope, injected: Collection[str] = ()) -> Arguments:
        outer = function.parent or function
        given = [
            (one, default)
            for one, default in function.given
            if one.arg not in injected and not re.search("Context|Runtime|Session|Connection|Injected", _spelt(one))
        ]
        if len(given) == 1:
            models = classes_in(self._flow, given[0][0].annotation, outer)
            if models and (fields := self._fields(models[0])).named:
                return fields
            if re.fullmatch(_BODY, given[0][0].arg):
                return self.of_code(Code.of(function), _BODY)
        if any(re.fullmatch(_ARGUMENTS, one.arg) for one, _ in given):
            return self.of_code(Code.of(function))
        own = ((one, default) for one, default in given if one.arg not in _CONTEXTS)
        named = dict(self._one(one.arg, one.annotation, default, outer) for one, default in own)
        takes_any = isinstance(function.node, FunctionNode) and function.node.args.kwarg
        return Arguments(named, None if takes_any else [one.arg for one, _ in given])

    def of_route(self, handler: Scope, envelope: str) -> Arguments:
        outer, named = handler.parent or handler, dict[str, Argument]()
        is_raw = False
        for one, default in handler.given:
            marks = {last_name(node) for part in (one, default) if part for node in ast.walk(part)}
            if marks.intersection(_SUPPLIED):
                continue
            typed = self._typed(one.annotation, outer)
            models = [] if typed.types else classes_in(self._flow, one.annotation, outer)
            if envelope:
                inner = self._flow.members.fields(models[0]).get("args") if models else None
                for cls in classes_in(self._flow, inner[0].annotation, inner[1]) if inner else ():
                    return self._fields(cls)
            elif models:
                named |= self._fields(models[0]).named
            elif typed.types - {"object"} or not one.annotation:
                name, found = self._one(one.arg, one.annotation, default, outer)
                named[name] = replace(found, in_query=not marks & {"Body", "Form"} and "array" not in typed.types)
            else:
                is_raw |= bool(marks & {"Request", "dict", "Dict"})
        read = self.of_code(Code.of(handler), _ARGUMENTS if envelope else _BODY)
        is_typed = named and not is_raw and any(one.annotation for one, _ in handler.given)
        return Arguments(named, ()) if is_typed else Arguments({**read.named, **named}, read.others)

    def of_code(self, code: Code, holder: str = _ARGUMENTS, depth: int = 0) -> Arguments:
        """From the keys that it reads, or from the function or model to which it hands them all."""

        def holds(node: ast.AST) -> bool:
            key = node.slice if isinstance(node, ast.Subscript) else next(iter(getattr(node, "args", ())), None)
            return bool(re.fullmatch(holder, str(key.value) if isinstance(key, ast.Constant) else last_name(node)))

        named: dict[str, Argument] = {}
        handed = None
        for node in code.nodes:
            match node:
                case ast.Subscript(value=owner, slice=ast.Constant(value=str(key)), ctx=ast.Load()) if holds(owner):
                    named.setdefault(key, Argument(True))
                case (
                    ast.Call(
                        func=ast.Attribute(value=owner, attr="get" | "pop"), args=[ast.Constant(value=str(key)), *_]
                    )
                    | ast.Compare(left=ast.Constant(value=str(key)), comparators=[owner])
                ) if holds(owner):
                    named[key] = Argument()
                case ast.Call() if depth < 3 and not handed:
                    handed = self._handed(node, code.scope, holds, depth)
        named = {key: one for key, one in named.items() if not re.fullmatch(f"{_ARGUMENTS}|call", key)}
        if handed:
            return replace(handed, named={**named, **handed.named})
        scopes = self._handlers.calls.reached(*self._handlers.calls.of(code.nodes, code.scope))
        nodes = [*code.nodes, *(node for scope in scopes for node in scope.nodes)]
        return Arguments(named, {str(one.value) for one in nodes if isinstance(one, ast.Constant)} if named else None)

    def _handed(self, call: ast.Call, scope: Scope, holds: Callable[[ast.AST], bool], depth: int) -> Arguments | None:
        spread = any(one.arg is None and holds(one.value) for one in call.keywords)
        if not spread and not any(map(holds, call.args)):
            return None
        validates = last_name(call) in ("model_validate", "parse_obj")
        for callee in self._flow.values(getattr(call.func, "value", None) if validates else call.func, scope)[:1]:
            if isinstance(callee, Class) and (spread or validates):
                return self._fields(callee.scope)
            if isinstance(callee, Function) and spread:
                own = [one.arg for one, _ in callee.scope.given[: len(call.args)]]
                return self.of_function(callee.scope, [*own, *(one.arg or "" for one in call.keywords)])
            if isinstance(callee, Function):
                pairs = zip(callee.scope.given, call.args, strict=False)
                inner = "|".join(one.arg for (one, _), given in pairs if holds(given))
                if inner and (found := self.of_code(Code.of(callee.scope), inner, depth + 1)).named:
                    return found
        return None


def _spelt(parameter: ast.arg) -> str:
    return ast.unparse(parameter.annotation) if parameter.annotation else ""


def _of_values(nodes: list[ast.expr]) -> Argument:
    values = tuple(one.value for one in nodes if isinstance(one, ast.Constant) and one.value is not None)
    types = frozenset(_TYPES.get(type(one).__name__, "string") for one in values)
    return Argument(types=types, values=values) if len(values) == len(nodes) else Argument()
