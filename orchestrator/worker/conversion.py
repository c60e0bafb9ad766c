"""Converts the arguments of a plain function that no adapter has claimed.

Such a function may be handed to its framework in a module which loading the tool does not import. Its body then counts
on the framework to turn JSON into the models, enums, dates and decimals that it is annotated with.
"""

from __future__ import annotations

import datetime
import decimal
import enum
import importlib.util
import inspect
import typing
import uuid
from collections.abc import Mapping
from typing import Any

from . import entries, failures, frameworks
from .api import AdaptedTool, Invalid
from .signatures import annotations_of, is_pydantic_model

_NOT_JSON = (enum.Enum, datetime.date, datetime.time, decimal.Decimal, uuid.UUID)


def adapt(function: Any) -> AdaptedTool | None:
    """Return a tool that converts the arguments first, or None if the function can be called as it is."""
    hints = {name: hint for name, hint in annotations_of(function).items() if _needs_converting(hint)}
    if not hints or not _has_converting_framework():
        return None
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters):
        return None

    def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        converted = {name: _convert(name, args[name], hint) for name, hint in hints.items() if name in args}
        return function(**{**args, **converted}, **injected)

    return AdaptedTool(function.__name__, function, call)


def _needs_converting(hint: Any) -> bool:
    if typing.get_origin(hint):
        return any(_needs_converting(part) for part in typing.get_args(hint))
    return isinstance(hint, type) and (issubclass(hint, _NOT_JSON) or is_pydantic_model(hint))


def _has_converting_framework() -> bool:
    for framework in frameworks.installed():
        if framework.converts_arguments and any(_is_installed(package) for package in framework.packages):
            return True
    return False


def _is_installed(package: str) -> bool:
    """Look without importing. A package of the repo's own may have a framework's name, and does not count."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):  # its parent package is missing, or it is loaded but has no spec
        return False
    return bool(spec and spec.origin and not failures.in_repo(spec.origin))


def _convert(name: str, value: Any, hint: Any) -> Any:
    converter = entries.find("pydantic:TypeAdapter")
    validation_error = entries.find("pydantic:ValidationError")
    try:
        return converter(hint).validate_python(value)
    except validation_error as error:
        if failures.passed_through_repo(error):
            raise
        problems = []
        for problem in error.errors():
            place = ".".join(map(str, problem["loc"])) or "arguments"
            problems.append(f"{place}: {problem['msg']}")
        raise Invalid(f"{name}: {'; '.join(problems)}") from None
