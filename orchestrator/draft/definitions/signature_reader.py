"""Read from a repo's source which arguments a function, a route or a branch of a dispatcher takes."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from orchestrator.discover.flow.scopes import FunctionNode, Scope, argument, last_name
from orchestrator.discover.flow.values import Class, Function

from .handlers import Handlers, ToolCode, classes_in
from .signatures import Argument, Signature

_TYPES = {
    **dict.fromkeys(("str", "date", "datetime", "time", "UUID", "EmailStr"), "string"),
    **dict.fromkeys(("list", "List", "set", "tuple", "Sequence"), "array"),
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "Dict": "object",
}
# Patterns for the name of a variable or a key that holds all of a call's arguments, or the whole body of a request.
_ARGUMENTS = r"(\w+_)?(args|arguments|params|parameters|input)"
_BODY = rf"{_ARGUMENTS}|body|data|payload|json|get_json|form"
# What a framework or the app supplies, and the model does not.
_SUPPLIED_NAMES = ("db", "session", "conn", "ctx", "context", "request", "call", "call_id")
_SUPPLIED_TYPES = re.compile("Context|Runtime|Session|Connection|Injected")
_SUPPLIED_MARKERS = ("Depends", "Security", "Header", "Cookie")
_MAX_CALL_DEPTH = 3


class SignatureReader:
    def __init__(self, handlers: Handlers) -> None:
        self._flow = handlers.flow
        self._calls = handlers.calls

    def of_function(self, function: Scope, injected: Collection[str] = ()) -> Signature:
        """Return what a function takes from the model, which is not its `injected` parameters."""
        outer = function.parent or function
        parameters = [
            (parameter, default)
            for parameter, default in function.given
            if parameter.arg not in injected and not _has_supplied_type(parameter)
        ]
        names = [parameter.arg for parameter, _ in parameters]
        if len(parameters) == 1:
            only, _ = parameters[0]
            models = classes_in(self._flow, only.annotation, outer)
            fields = self._of_model(models[0]) if models else Signature()
            if fields.named:
                return fields
            if re.fullmatch(_BODY, only.arg):
                return self.of_code(ToolCode.of(function), _BODY)
        if any(re.fullmatch(_ARGUMENTS, name) for name in names):
            return self.of_code(ToolCode.of(function))

        named = {}
        for parameter, default in parameters:
            if parameter.arg not in _SUPPLIED_NAMES:
                name, found = self._declared(parameter.arg, parameter.annotation, default, outer)
                named[name] = found
        if isinstance(function.node, FunctionNode) and function.node.args.kwarg:
            return Signature(named, others=None)
        return Signature(named, others=names)

    def of_route(self, handler: Scope, envelope: str) -> Signature:
        """Return what a route's handler takes, within the envelope if there is one."""
        if envelope:
            return self._of_enveloped_route(handler)
        outer = handler.parent or handler
        named: dict[str, Argument] = {}
        takes_raw_body = False
        for parameter, default in _request_parameters(handler):
            mentioned = _mentioned_names(parameter, default)
            types = self._of_annotation(parameter.annotation, outer).types
            model = self._model_of(parameter, outer)
            if model:
                named |= self._of_model(model).named
            elif types - {"object"} or not parameter.annotation:
                name, found = self._declared(parameter.arg, parameter.annotation, default, outer)
                is_in_body = bool(mentioned & {"Body", "Form"}) or "array" in types
                named[name] = replace(found, in_query=not is_in_body)
            elif mentioned & {"Request", "dict", "Dict"}:
                takes_raw_body = True

        is_annotated = any(parameter.annotation for parameter, _ in handler.given)
        if named and is_annotated and not takes_raw_body:
            return Signature(named, others=())
        read = self.of_code(ToolCode.of(handler), _BODY)
        return Signature({**read.named, **named}, read.others)

    def _of_enveloped_route(self, handler: Scope) -> Signature:
        """Use the model of the request's `args` field if there is one, or else the keys that the code reads."""
        for parameter, _ in _request_parameters(handler):
            model = self._model_of(parameter, handler.parent or handler)
            fields = self._flow.members.fields(model) if model else {}
            if "args" in fields:
                node, scope = fields["args"]
                args_models = classes_in(self._flow, node.annotation, scope)
                if args_models:
                    return self._of_model(args_models[0])
        return self.of_code(ToolCode.of(handler))

    def of_code(self, code: ToolCode, holder: str = _ARGUMENTS, depth: int = 0) -> Signature:
        """Return the keys that code reads from the arguments, and what is taken by that to which it passes them all.

        `holder` is a pattern for the name of the variable or the key that holds the arguments.
        """
        named: dict[str, Argument] = {}
        passed_on = None
        for node in code.nodes:
            required_key = _required_key(node, holder)
            optional_key = _optional_key(node, holder)
            if required_key is not None:
                named.setdefault(required_key, Argument(required=True))
            elif optional_key is not None:
                named[optional_key] = Argument()
            elif isinstance(node, ast.Call) and depth < _MAX_CALL_DEPTH and not passed_on:
                passed_on = self._of_callee(node, code.scope, holder, depth)
        envelope_keys = f"{_ARGUMENTS}|call"
        named = {key: found for key, found in named.items() if not re.fullmatch(envelope_keys, key)}

        if passed_on:
            return replace(passed_on, named={**named, **passed_on.named})
        if not named:
            return Signature()
        # A key may also be read in a way that is not seen here, so any constant in reach counts as possibly taken.
        return Signature(named, others=self._constants_in_reach(code))

    def _constants_in_reach(self, code: ToolCode) -> set[str]:
        nodes = list(code.nodes)
        for scope in self._calls.reached(*self._calls.of(code.nodes, code.scope)):
            nodes += scope.nodes
        return {str(node.value) for node in nodes if isinstance(node, ast.Constant)}

    def _of_callee(self, call: ast.Call, scope: Scope, holder: str, depth: int) -> Signature | None:
        """Return what a function or a model takes, if this call passes all the arguments to it."""
        is_spread = any(keyword.arg is None and _is_holder(keyword.value, holder) for keyword in call.keywords)
        if not is_spread and not any(_is_holder(node, holder) for node in call.args):
            return None
        is_validation = last_name(call) in ("model_validate", "parse_obj")
        called = getattr(call.func, "value", None) if is_validation else call.func
        callees = self._flow.values(called, scope)
        callee = callees[0] if callees else None

        if isinstance(callee, Class) and (is_spread or is_validation):
            return self._of_model(callee.scope)
        if not isinstance(callee, Function):
            return None
        parameters = [parameter.arg for parameter, _ in callee.scope.given]
        if is_spread:
            by_keyword = [keyword.arg for keyword in call.keywords if keyword.arg]
            return self.of_function(callee.scope, injected=[*parameters[: len(call.args)], *by_keyword])

        inner_holders = [name for name, node in zip(parameters, call.args, strict=False) if _is_holder(node, holder)]
        if not inner_holders:
            return None
        signature = self.of_code(ToolCode.of(callee.scope), "|".join(inner_holders), depth + 1)
        return signature if signature.named else None

    def _model_of(self, parameter: ast.arg, scope: Scope) -> Scope | None:
        """Return the repo's class with which a parameter is annotated, unless it is a plain type such as an enum."""
        if self._of_annotation(parameter.annotation, scope).types:
            return None
        classes = classes_in(self._flow, parameter.annotation, scope)
        return classes[0] if classes else None

    def _of_model(self, model: Scope) -> Signature:
        named = {}
        for field_name, (node, scope) in self._flow.members.fields(model).items():
            if field_name != "model_config" and not field_name.startswith("_"):
                name, found = self._declared(field_name, node.annotation, node.value, scope)
                named[name] = found
        if not named or _renames_fields(model):
            return Signature()
        return Signature(named, others=())

    def _declared(
        self, name: str, annotation: ast.AST | None, default: ast.expr | None, scope: Scope
    ) -> tuple[str, Argument]:
        """Return the name under which a parameter or a field is sent, and what it takes."""
        if isinstance(default, ast.Call) and last_name(default) in ("Field", "Query", "Body", "Path", "Form"):
            alias = argument(default, None, "validation_alias", "alias")
            name = self._flow.literal(alias, scope) or name
            default = argument(default, 0, "default", "default_factory")
        is_ellipsis = isinstance(default, ast.Constant) and default.value is ...
        return name, replace(self._of_annotation(annotation, scope), required=default is None or is_ellipsis)

    def _of_annotation(self, node: ast.AST | None, scope: Scope) -> Argument:
        match node:
            case ast.Subscript(slice=inner) if last_name(node) in ("Optional", "Annotated", "Literal"):
                parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                if last_name(node) == "Literal":
                    return _choice_of(parts)
                return self._of_annotation(parts[0], scope)
            case ast.BinOp(left=inner, right=ast.Constant(value=None)):
                return self._of_annotation(inner, scope)
        if node and last_name(node) in _TYPES:
            return Argument(types=frozenset([_TYPES[last_name(node)]]))
        if isinstance(node, ast.Name | ast.Attribute):
            for cls in classes_in(self._flow, node, scope):
                if any(base.endswith("Enum") for base in self._flow.members.lineage(cls).library_bases):
                    return _choice_of([member.value for member in cls.nodes if isinstance(member, ast.Assign)])
        return Argument()


def _has_supplied_type(parameter: ast.arg) -> bool:
    return bool(parameter.annotation and _SUPPLIED_TYPES.search(ast.unparse(parameter.annotation)))


def _request_parameters(handler: Scope) -> list[tuple[ast.arg, ast.expr | None]]:
    """Return a handler's parameters with their defaults, without dependencies, headers and cookies."""
    return [
        (parameter, default)
        for parameter, default in handler.given
        if _mentioned_names(parameter, default).isdisjoint(_SUPPLIED_MARKERS)
    ]


def _mentioned_names(parameter: ast.arg, default: ast.expr | None) -> set[str]:
    nodes = list(ast.walk(parameter))
    if default:
        nodes += ast.walk(default)
    return {last_name(node) for node in nodes}


def _renames_fields(model: Scope) -> bool:
    """Return whether a model's fields are sent under names that cannot be read from its source."""
    for node in model.nodes:
        if last_name(node) in ("alias_generator", "AliasChoices") or getattr(node, "arg", "") == "alias_generator":
            return True
    return False


def _is_holder(node: ast.AST, holder: str) -> bool:
    """Return whether an expression such as `args`, `body["args"]` or `body.get("args")` holds the arguments."""
    match node:
        case ast.Subscript(slice=ast.Constant(value=key)) | ast.Call(args=[ast.Constant(value=key), *_]):
            return bool(re.fullmatch(holder, str(key)))
    return bool(re.fullmatch(holder, last_name(node)))


def _required_key(node: ast.AST, holder: str) -> str | None:
    """Return the key of `args["key"]`."""
    match node:
        case ast.Subscript(value=owner, slice=ast.Constant(value=str(key)), ctx=ast.Load()):
            if _is_holder(owner, holder):
                return key
    return None


def _optional_key(node: ast.AST, holder: str) -> str | None:
    """Return the key of `args.get("key")`, `args.pop("key")` or `"key" in args`."""
    match node:
        case (
            ast.Call(func=ast.Attribute(value=owner, attr="get" | "pop"), args=[ast.Constant(value=str(key)), *_])
            | ast.Compare(left=ast.Constant(value=str(key)), comparators=[owner])
        ):
            if _is_holder(owner, holder):
                return key
    return None


def _choice_of(nodes: Sequence[ast.expr]) -> Argument:
    """Return an argument with these values, if all of them are written out."""
    values = tuple(node.value for node in nodes if isinstance(node, ast.Constant) and node.value is not None)
    if len(values) != len(nodes):
        return Argument()
    types = frozenset(_TYPES.get(type(value).__name__, "string") for value in values)
    return Argument(types=types, values=values)
