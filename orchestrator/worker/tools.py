"""Reaches a tool of the contract: what to call, where its own body is, and which arguments it takes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import types
from typing import Any

from . import entries, failures
from .signatures import schema_of
from .values import plain


def _captured(function: types.FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            values.append(cell.cell_contents)
    return values


class Tool:
    def __init__(self, entry: str) -> None:
        self._entry = entry
        self._target = entries.find(entry)
        if not callable(self._target):
            raise entries.Unreachable(f"{entry} is a {type(self._target).__name__}, which cannot be called")
        self._leading: list[Any] = []  # arguments that a method or a partial binds in advance
        self._keywords: dict[str, Any] = {}
        self._body = self._innermost(self._target)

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
            elif isinstance(target, types.FunctionType):
                # A decorator without `functools.wraps` keeps the function in its closure.
                inner = [value for value in _captured(target) if isinstance(value, types.FunctionType)]
                inner = [value for value in inner if value.__name__ in (name, target.__name__) and value is not target]
                if target.__name__ == name or not inner:
                    break
                target = inner[0]
            elif isinstance(type(target).__call__, types.FunctionType):
                target = target.__call__
            else:
                break
        if not isinstance(target, types.FunctionType) or not failures.in_repo(target.__code__.co_filename):
            raise entries.Unreachable(f"the body of {self._entry} is not the repo's own code")
        return target

    def _parameters(self) -> tuple[dict[str, Any], list[inspect.Parameter]]:
        """The arguments that are bound in advance, and the parameters that are left for the caller."""
        parameters = list(inspect.signature(self._body).parameters.values())
        bound = {**dict(zip((parameter.name for parameter in parameters), self._leading)), **self._keywords}
        return bound, [parameter for parameter in parameters if parameter.name not in bound]

    def describe(self) -> dict[str, Any]:
        code = self._body.__code__
        bound, parameters = self._parameters()
        return {
            "schema": schema_of(parameters, self._body.__globals__),
            "description": inspect.getdoc(self._body) or "",
            "site": {
                "file": os.path.relpath(code.co_filename, failures.REPO),
                "line": code.co_firstlineno,
                "name": code.co_name,
            },
            "hidden": list(bound),
            "bound": {name: plain(value) for name, value in bound.items() if isinstance(value, (str, int, float))},
        }

    def call(self, args: dict[str, Any]) -> Any:
        args, positional = dict(args), []
        for parameter in self._parameters()[1]:
            if parameter.kind is not parameter.POSITIONAL_ONLY or parameter.name not in args:
                break
            positional.append(args.pop(parameter.name))
        return entries.finish(self._target(*positional, **args))
