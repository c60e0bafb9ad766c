"""Reaches a tool of the contract: what to call, where its own body is, and which arguments it takes."""

from __future__ import annotations

import functools
import inspect
import json
import os
import traceback
import types
from typing import Any

from . import adapters, context, dispatching, entries, failures, finding
from .adapters import payloads
from .signatures import schema_of
from .values import captured, plain


def _only_forwards(function: Any) -> bool:
    code = function.__code__
    return bool(code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))


def _decorated(wrapper: Any, name: str, depth: int = 0) -> Any:
    """What a decorator without `functools.wraps` keeps in its closure, or on its instance; else None."""
    is_function = isinstance(wrapper, types.FunctionType)
    if depth > 10 or (is_function and wrapper.__code__.co_name == name):
        return None
    held = [
        value
        for value in captured(wrapper).values()
        if value is not wrapper and (isinstance(value, types.FunctionType) or hasattr(type(value), "cache_info"))
    ]
    for function in held:
        if function.__name__ == name or _decorated(function, name, depth + 1) is not None:
            return function
    call = wrapper if is_function else type(wrapper).__call__
    return held[0] if len(held) == 1 and isinstance(call, types.FunctionType) and _only_forwards(call) else None


def _site(function: Any) -> dict[str, Any]:
    code = function.__code__
    return {"file": os.path.relpath(code.co_filename, failures.REPO), "line": code.co_firstlineno, "name": code.co_name}


class Tool:
    def __init__(self, name: str, spec: dict[str, Any]) -> None:
        self._name, inject = name, spec["inject"]
        self._entry = spec.get("entry") or spec.get("dispatch") or f"{spec['from']}.{name}"
        if spec.get("from"):
            self._target = finding.tool_in(context.made_by(spec["from"], inject), name, spec["from"])
        else:
            self._target = entries.find(self._entry)
        self._adapted = adapters.adapt(self._target)
        if not self._adapted and not spec.get("dispatch") and not spec.get("schema"):
            self._adapted = adapters.adapt_function(self._target, name)
        if not self._adapted and not callable(self._target):
            raise entries.Unreachable(f"{self._entry} is a {type(self._target).__name__}, which cannot be called")
        self._leading: list[Any] = []  # arguments that a method or a partial binds in advance
        self._keywords: dict[str, Any] = {}
        self._body = self._innermost(self._adapted.body if self._adapted else self._target)
        self._schema = finding.schema_for(name, spec["schema"]) if spec.get("schema") else None
        self._schema = self._schema or (self._adapted.schema if self._adapted else None)
        models = (self._schema or {}).get("properties", {})
        names = [one for one in context.parameter_names(self._body)[len(self._leading) :] if one not in models]
        self._carried = payloads.kinds_of(self._adapted) if self._adapted else {}
        self._injected = context.supply(inject, [one for one in names if one not in self._carried])
        for parameter, kind in self._carried.items():
            self._injected.update(payloads.supply(inject, parameter, kind))
        if self._adapted and self._adapted.defaults:
            self._injected.update(self._adapted.defaults(self._injected))
        self._dispatch = (
            dispatching.describe(self._parameters()[1], self._injected, self._entry) if spec.get("dispatch") else None
        )

    def _innermost(self, target: Any) -> types.FunctionType:
        name = self._entry.replace(":", ".").rpartition(".")[2]
        for _ in range(50):
            if isinstance(target, functools.partial):
                self._leading[:0] = target.args
                self._keywords = {**target.keywords, **self._keywords}
                target = target.func
            elif isinstance(target, types.MethodType):
                self._leading.insert(0, target.__self__)
                target = target.__func__
            elif hasattr(target, "__wrapped__"):
                target = target.__wrapped__
            elif (inner := _decorated(target, name)) is not None:
                target = inner
            elif isinstance(type(target).__call__, types.FunctionType):
                target = target.__call__
            else:
                break
        if not isinstance(target, types.FunctionType) or not failures.in_repo(target.__code__.co_filename):
            raise entries.Unreachable(f"the body of {self._entry} is not the repo's own code")
        return target

    @property
    def _supplied(self) -> list[str]:
        return [*self._injected, *(self._adapted.context if self._adapted else ())]

    def _parameters(self) -> tuple[dict[str, Any], list[inspect.Parameter]]:
        """The arguments that are bound in advance, and the parameters that are left for the caller."""
        parameters = list(inspect.signature(self._body).parameters.values())
        bound = {**dict(zip((parameter.name for parameter in parameters), self._leading)), **self._keywords}
        return bound, [parameter for parameter in parameters if parameter.name not in (*bound, *self._supplied)]

    def _twin(self) -> str | None:
        """Where the async body is, as text, since the core groups tools by the values of their sites."""
        twin = inspect.unwrap(self._adapted.twin) if self._adapted and self._adapted.twin else None
        is_own = twin and hasattr(twin, "__code__") and failures.in_repo(twin.__code__.co_filename)
        return json.dumps(_site(twin)) if is_own else None

    def describe(self) -> dict[str, Any]:
        bound, parameters = self._parameters()
        known = {**captured(self._body), **bound}
        return {
            "schema": self._schema or schema_of([] if self._dispatch else parameters, self._body.__globals__),
            "dispatch": self._dispatch,
            "defaulted": [one.name for one in parameters if one.default is not one.empty and not self._dispatch],
            "description": inspect.getdoc(self._body) or "",
            "site": {
                **_site(self._body),
                "packed": self._adapted.packed if self._adapted else None,
                "twin": self._twin(),
            },
            "hidden": [*bound, *self._supplied],
            "bound": {name: plain(value) for name, value in known.items() if isinstance(value, (str, int, float))},
        }

    def call(self, args: dict[str, Any]) -> Any:
        if self._adapted:
            absent = next((name for name in self._carried if name not in self._injected), None)
            if absent and (complaint := payloads.unmet(self._body, absent, self._carried[absent])):
                raise RuntimeError(complaint)
            with payloads.watched(RuntimeError, absent):
                return entries.finish(self._adapted.call(args, self._injected))
        if self._dispatch:
            packed = {self._dispatch["arguments"]: json.dumps(args) if self._dispatch["as_text"] else args}
            args = {**(packed if self._dispatch["arguments"] else args), self._dispatch["name"]: self._name}
        args, positional, bound = {**args, **self._injected}, [], self._parameters()[0]
        for parameter in inspect.signature(self._body).parameters.values():
            if parameter.name in bound:
                continue
            if parameter.kind is not parameter.POSITIONAL_ONLY or parameter.name not in args:
                break
            positional.append(args.pop(parameter.name))
        try:
            return entries.finish(self._target(*positional, **args))
        except TypeError as error:
            # Behind a decorator, Python reports arguments that do not fit in the decorator's frame.
            frames = traceback.walk_tb(error.__traceback__)
            if self._fits(positional, args) or any(frame.f_code is self._body.__code__ for frame, _ in frames):
                raise
            raise TypeError(str(error)) from None

    def _fits(self, positional: list[Any], args: dict[str, Any]) -> bool:
        try:
            inspect.signature(self._body).bind(*self._leading, *positional, **{**self._keywords, **args})
        except TypeError:
            return False
        return True
