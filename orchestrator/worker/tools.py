"""Loads a tool of the contract: what to call, where its own body is, and which arguments it takes."""

from __future__ import annotations

import inspect
import json
import os
import traceback
from typing import Any

from . import dispatching, entries, failures, framework_tools, frameworks, injection, payloads, schemas, tool_lookup
from .api import AdaptedTool
from .signatures import parameter_names
from .unwrapping import unwrap
from .values import captured, plain


class Tool:
    def __init__(self, name: str, spec: dict[str, Any]) -> None:
        self._name = name
        entry = spec.get("entry") or spec.get("dispatch") or f"{spec['from']}.{name}"
        if spec.get("from"):
            holder = injection.made_by(spec["from"], spec["inject"])
            self._target = tool_lookup.find(holder, name, spec["from"])
        else:
            self._target = entries.find(entry)

        self._adapted = _adapt(self._target, name, spec)
        if self._adapted:
            self._body = unwrap(self._adapted.body, entry)
        elif callable(self._target):
            self._body = unwrap(self._target, entry)
        else:
            raise entries.Unreachable(f"{entry} is a {type(self._target).__name__}, which cannot be called")

        self._schema = None
        if spec.get("schema"):
            self._schema = schemas.from_contract(name, spec["schema"])
        if self._adapted and not self._schema:
            self._schema = self._adapted.schema

        self._injected = self._inject(spec["inject"])
        self._dispatch = None
        if spec.get("dispatch"):
            self._dispatch = dispatching.describe(self._open_parameters(), self._injected, entry)

    def _inject(self, inject: dict[str, Any]) -> dict[str, Any]:
        """Return the values for the parameters that a model does not give."""
        from_model = schemas.argument_names(self._schema)
        unbound = parameter_names(self._body.function)[len(self._body.leading) :]
        names = [name for name in unbound if name not in from_model]
        if not self._adapted:
            return injection.supply(inject, names)
        injected = payloads.supply_with_payloads(inject, names, self._adapted.payloads)
        if self._adapted.defaults:
            injected.update(self._adapted.defaults(injected))
        return injected

    def _hidden(self) -> list[str]:
        """Return the parameters that are not the model's: those that are bound, injected or the framework's own."""
        hidden = [*self._body.bound(), *self._injected]
        if self._adapted:
            hidden += self._adapted.context
        return hidden

    def _open_parameters(self) -> list[inspect.Parameter]:
        """Return the parameters that are left for the caller."""
        hidden = self._hidden()
        parameters = inspect.signature(self._body.function).parameters.values()
        return [parameter for parameter in parameters if parameter.name not in hidden]

    def describe(self) -> dict[str, Any]:
        """Return what the core needs in order to probe the tool, and to have the agent's calls to it recorded."""
        function = self._body.function
        parameters = [] if self._dispatch else self._open_parameters()
        fixed = {**captured(function), **self._body.bound()}
        return {
            "schema": self._schema or schemas.from_parameters(parameters, function.__globals__),
            "dispatch": self._dispatch,
            "defaulted": [parameter.name for parameter in parameters if parameter.default is not parameter.empty],
            "defaults": {
                parameter.name: parameter.default
                for parameter in parameters
                if type(parameter.default) in (str, int, float, bool)
            },
            "description": inspect.getdoc(function) or "",
            "site": {
                **_site(function),
                "packed": self._adapted.packed if self._adapted else None,
                "twin": self._async_site(),
            },
            "hidden": self._hidden(),
            "bound": {name: plain(value) for name, value in fixed.items() if isinstance(value, (str, int, float))},
        }

    def _async_site(self) -> str | None:
        """Return where the async body is. It is JSON text, as the core groups tools by the values of their sites."""
        if not self._adapted or not self._adapted.async_body:
            return None
        function = inspect.unwrap(self._adapted.async_body)
        if hasattr(function, "__code__") and failures.in_repo(function.__code__.co_filename):
            return json.dumps(_site(function))
        return None

    def call(self, args: dict[str, Any]) -> Any:
        if self._adapted:
            return self._call_adapted(self._adapted, args)
        if self._dispatch:
            args = dispatching.arguments_for(self._dispatch, self._name, args)
        return self._call_plain({**args, **self._injected})

    def _call_adapted(self, adapted: AdaptedTool, args: dict[str, Any]) -> Any:
        lacking = [name for name in adapted.payloads if name not in self._injected]
        absent = lacking[0] if lacking else None
        if absent:
            hint = adapted.payloads[absent]
            complaint = payloads.complaint_if_read(self._body.function, absent, hint, adapted.payload_attribute)
            if complaint:
                raise RuntimeError(complaint)
        try:
            with payloads.watching_missed_fields(RuntimeError, absent):
                return entries.finish(adapted.call(args, self._injected))
        except entries.Unreachable as error:  # a call ends with a result or an exception, and this one has crashed
            raise RuntimeError(str(error)) from None

    def _call_plain(self, keywords: dict[str, Any]) -> Any:
        bound = self._body.bound()
        positional = []
        for parameter in inspect.signature(self._body.function).parameters.values():
            if parameter.name in bound:
                continue
            if parameter.kind is not parameter.POSITIONAL_ONLY or parameter.name not in keywords:
                break
            positional.append(keywords.pop(parameter.name))
        try:
            return entries.finish(self._target(*positional, **keywords))
        except TypeError as error:
            frames = traceback.walk_tb(error.__traceback__)
            reached_body = any(frame.f_code is self._body.function.__code__ for frame, _ in frames)
            if reached_body or self._body.accepts(positional, keywords):
                raise
            # Python reported the misfit in a decorator's frame. Raised from here, it counts as a refusal.
            raise TypeError(str(error)) from None


def _adapt(target: Any, name: str, spec: dict[str, Any]) -> AdaptedTool | None:
    """Return the target as its framework would call it, or None if it is to be called as it is."""
    adapted = framework_tools.adapt(target)
    if adapted:
        return adapted
    if not inspect.isroutine(target):
        frameworks.raise_fault_behind(target)
        return None
    if spec.get("dispatch") or spec.get("schema"):
        return None
    return framework_tools.adapt_function(target, name)


def _site(function: Any) -> dict[str, Any]:
    code = function.__code__
    return {"file": os.path.relpath(code.co_filename, failures.REPO), "line": code.co_firstlineno, "name": code.co_name}
