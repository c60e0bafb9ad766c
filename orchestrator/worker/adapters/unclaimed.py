"""A plain function that is handed to its framework in a module which loading the tool does not import.

Its body counts on the framework to turn JSON into the models, enums, dates and decimals that it is annotated with.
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

from .. import entries, failures
from ..signatures import hints_of
from .adapted import Adapted, Invalid, descends, refusing

_CONVERTING = ("langchain_core", "agents", "pydantic_ai", "mcp", "fastmcp")
_RICH = (enum.Enum, datetime.date, datetime.time, decimal.Decimal, uuid.UUID)


def _is_rich(hint: Any) -> bool:
    if typing.get_origin(hint):
        return any(map(_is_rich, typing.get_args(hint)))
    return isinstance(hint, type) and (issubclass(hint, _RICH) or descends(hint, "pydantic", "BaseModel"))


def _is_installed(package: str) -> bool:
    """A package of the repo's own may have a framework's name."""
    spec = importlib.util.find_spec(package)
    return bool(spec and spec.origin and not failures.in_repo(spec.origin))


def adapt(function: Any) -> Adapted | None:
    rich = {name: hint for name, hint in hints_of(function).items() if _is_rich(hint)}
    if not rich or not any(map(_is_installed, _CONVERTING)):
        return None

    def call(args: dict[str, Any], injected: Mapping[str, Any]) -> Any:
        converter, valid = entries.find("pydantic:TypeAdapter"), dict(args)
        for name in (name for name in rich if name in args):
            try:
                with refusing("ValidationError"):
                    valid[name] = converter(rich[name]).validate_python(args[name])
            except Invalid as error:
                raise Invalid(f"{name}: {error}") from None
        return function(**valid, **injected)

    positional = any(one.kind is one.POSITIONAL_ONLY for one in inspect.signature(function).parameters.values())
    return None if positional else Adapted(function.__name__, function, None, (), call)
