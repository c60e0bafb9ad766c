"""How the built-in adapters read a framework that is already loaded.

They know classes by name and package, and never import one to compare with. Frameworks move their classes between
versions, and importing a part that the repo does not use can take seconds.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
import traceback
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable

from orchestrator.inside import Invalid, annotations_of, in_repo

CALL_ID = "orch"
"""The id of each call that orch makes itself."""

Turn = Callable[[str, "dict[str, Any]"], Any]


def descends(kind: Any, package: str, *names: str) -> bool:
    """Return whether a class, or a generic alias of one, inherits from one of these classes of the package."""
    if not isinstance(kind, type):
        kind = getattr(kind, "__origin__", None)
    if not isinstance(kind, type):
        return False
    return any(base.__name__ in names and f"{base.__module__}.".startswith(f"{package}.") for base in kind.__mro__)


def comes_from(kind: type, prefix: str) -> bool:
    """Return whether the dotted name of the class, or of one of its bases, starts with the prefix."""
    return any(f"{base.__module__}.{base.__name__}".startswith(prefix) for base in kind.__mro__)


def loaded(name: str, *modules: str) -> Any:
    """Return `name` from the first of these modules that has been imported and has it, or else None."""
    for module in modules:
        found = getattr(sys.modules.get(module), name, None)
        if found is not None:
            return found
    return None


def attributes(holder: Any, package: str, *names: str) -> list[Any]:
    """Return those of these attributes that an object has, if its class comes from the package."""
    if not comes_from(type(holder), f"{package}."):
        return []
    values = [getattr(holder, name, None) for name in names]
    return [value for value in values if value is not None]


def kept_by(function: Any) -> dict[str, Any]:
    """Return the variables in a function's closure, or the attributes of a callable object."""
    if not isinstance(function, types.FunctionType):
        return dict(getattr(function, "__dict__", {}))
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            variables[name] = cell.cell_contents
    return variables


def named_parameters(function: Any) -> dict[str, inspect.Parameter]:
    """Return a function's parameters, without `*args` and `**kwargs`."""
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = inspect.signature(function).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind not in variadic}


def construct(kind: Any, **known: Any) -> Any:
    """Make a context. Versions differ in what it takes, so it gets what it names of `known`, and None for the rest."""
    arguments = {}
    for name, parameter in named_parameters(kind).items():
        if name in known or parameter.default is parameter.empty:
            arguments[name] = known.get(name)
    return kind(**arguments)


def mentions(hint: Any, package: str, *names: str) -> bool:
    """Return whether an annotation has one of these classes, or an instance of one, anywhere in it."""
    if descends(hint, package, *names) or descends(type(hint), package, *names):
        return True
    return any(mentions(part, package, *names) for part in typing.get_args(hint))


def asking_for(function: Any, package: str, *names: str) -> tuple[str, ...]:
    """Return the function's parameters whose annotations mention one of these classes."""
    return tuple(name for name, hint in annotations_of(function).items() if mentions(hint, package, *names))


def payloads_of(body: Any, context: Sequence[str], package: str, carrier: str) -> dict[str, Any]:
    """Return the `X` of each context parameter that is annotated `carrier[X]`, or None for a bare `carrier`."""
    hints = annotations_of(body)
    payloads = {}
    for name in context:
        hint = hints.get(name)
        for candidate in (hint, *typing.get_args(hint)):  # it may be within `Optional` or `Annotated`
            if descends(candidate, package, carrier):
                arguments = typing.get_args(candidate)
                payloads[name] = arguments[0] if arguments else None
    return payloads


def first_injected(injected: Mapping[str, Any], names: Sequence[str], default: Any = None) -> Any:
    """Return what `inject` made for the first of these parameters that it names."""
    for name in names:
        if name in injected:
            return injected[name]
    return default


def model_schema(model: Any) -> dict[str, Any] | None:
    """Return the JSON Schema of a model of pydantic 1 or 2, or None if pydantic has none for one of its types."""
    with contextlib.suppress(Exception):
        if isinstance(model, Mapping):
            return dict(model)
        if hasattr(model, "model_json_schema"):
            return dict(model.model_json_schema())
        return dict(model.schema())
    return None


@contextlib.contextmanager
def refusing(*class_names: str) -> Iterator[None]:
    """Take an exception of one of these classes for the framework's validation, unless it came through the repo."""
    try:
        yield
    except Exception as error:
        through_repo = any(in_repo(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))
        is_expected = any(base.__name__ in class_names for base in type(error).__mro__)
        if through_repo or not is_expected:
            raise
        raise Invalid(_summary(error)) from None


def _summary(error: Any) -> str:
    """Return the message of an exception, on one line if it is pydantic's."""
    if not callable(getattr(error, "errors", None)):
        return str(error)
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"])) or "arguments"
        problems.append(f"{place}: {problem['msg']}")
    return "; ".join(problems)


async def awaited(value: Any) -> Any:
    """Return the value, after awaiting it if it is awaitable."""
    if inspect.isawaitable(value):
        return await value
    return value


async def do_nothing(*_: Any, **__: Any) -> None:
    """Stand in for a message to a client or a listener, as a call that orch makes has neither."""
