"""What every adapter gives, and the ways in which they all read a framework that is already loaded."""

from __future__ import annotations

import contextlib
import inspect
import sys
import traceback
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Callable

from .. import failures
from ..signatures import hints_of


@dataclass
class Adapted:
    name: str
    """What the model calls it."""
    body: Any
    """The repo's function or bound method behind it."""
    schema: dict[str, Any] | None
    """Of the arguments that a model gives; None to read them from the signature."""
    context: tuple[str, ...]
    """The body's parameters that the framework supplies."""
    call: Callable[[dict[str, Any], Mapping[str, Any]], Any]
    """Given the arguments and what `inject` made for `context`. It may return an awaitable."""
    packed: str | None = None
    """The body's parameter that takes all of the arguments, as a model or as JSON text."""
    twin: Any = None
    """A second body, which the framework runs instead when the agent is async."""
    defaults: Callable[[Mapping[str, Any]], dict[str, Any]] | None = None
    """Given what `inject` made, what the framework itself would make for the rest of `context`."""


class Invalid(TypeError):
    """The framework's validation turned the arguments down, which is a refusal."""


def descends(kind: Any, package: str, *names: str) -> bool:
    """Whether a class, or a generic alias of one, comes from a class of this package with one of these names."""
    kind = kind if isinstance(kind, type) else getattr(kind, "__origin__", None)
    return isinstance(kind, type) and any(
        base.__name__ in names and f"{base.__module__}.".startswith(f"{package}.") for base in kind.__mro__
    )


def loaded(name: str, *modules: str) -> Any:
    """`name` from the first of these modules that has been imported and has it, as versions move things; or None."""
    found = (getattr(sys.modules.get(module), name, None) for module in modules)
    return next((one for one in found if one is not None), None)


def construct(kind: Any, **known: Any) -> Any:
    """Versions differ in what a context takes, so it gets what it names of `known`, and None for its other needs."""
    parameters = inspect.signature(kind).parameters.values()
    return kind(
        **{
            one.name: known.get(one.name)
            for one in parameters
            if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD) and (one.name in known or one.default is one.empty)
        }
    )


def carried(injected: Mapping[str, Any], context: tuple[str, ...], empty: Any = None) -> Any:
    return next((injected[name] for name in context if name in injected), empty)


def model_schema(model: Any) -> dict[str, Any] | None:
    """None where pydantic has no schema for one of the types."""
    with contextlib.suppress(Exception):
        if isinstance(model, Mapping):
            return dict(model)
        return dict(model.model_json_schema() if hasattr(model, "model_json_schema") else model.schema())
    return None


@contextlib.contextmanager
def refusing(*names: str) -> Iterator[None]:
    """An exception of one of these classes is the validation's, unless it came through the repo's code."""
    try:
        yield
    except Exception as error:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
        if any(map(failures.in_repo, files)) or not any(base.__name__ in names for base in type(error).__mro__):
            raise
        raise Invalid(_brief(error)) from None


def _brief(error: Any) -> str:
    if not callable(getattr(error, "errors", None)):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, one['loc'])) or 'arguments'}: {one['msg']}" for one in error.errors())


async def settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def nothing(*_: Any, **__: Any) -> None:
    """Stands for a message to a client or a listener, as a call that orch makes has neither."""


def attributes(holder: Any, package: str, *names: str) -> list[Any]:
    """Those of these attributes that an object has, if its class comes from the package."""
    if not any(f"{base.__module__}.".startswith(f"{package}.") for base in type(holder).__mro__):
        return []
    return [value for value in (getattr(holder, name, None) for name in names) if value is not None]


def asking_for(function: Any, package: str, *names: str) -> tuple[str, ...]:
    """The function's parameters that are annotated with one of these classes, or with an instance of one."""
    return tuple(name for name, hint in hints_of(function).items() if mentions(hint, package, *names))


def mentions(hint: Any, package: str, *names: str) -> bool:
    if descends(hint, package, *names) or descends(type(hint), package, *names):
        return True
    return any(mentions(part, package, *names) for part in typing.get_args(hint))
