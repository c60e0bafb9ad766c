"""Makes the values that the contract's `inject` supplies. A factory runs once in a lease, however often it is named.

A worker serves one lease, so this module's variables are that lease's state.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterable
from typing import Any

from . import entries
from .signatures import named_parameters, parameter_names, takes_any_keyword

worlds: dict[str, Any] = {}
"""The state of each `in_process` world, by name."""

variables: dict[str, Any] = {}
"""The contract's `vars`."""

has_endings = False
"""Whether a factory has yielded, and so must be resumed by `end`."""

_endings = contextlib.ExitStack()
_by_factory: dict[int, tuple[Any, Any]] = {}
"""Each factory and its value, by the factory's id, as one may go by two names. Keeping it keeps the id in use."""
_by_source: dict[str, Any] = {}
_factory_parameters: dict[str, list[str]] = {}
_taken: set[str] = set()
"""The keys of `inject` that something has taken during this request."""


def begin_request() -> None:
    _taken.clear()


def supply(inject: dict[str, Any], names: Iterable[str], rest: bool = False) -> dict[str, Any]:
    """Return what `inject` has for these parameters. With `rest`, add the entries that no factory has asked for."""
    supplied = {name: _value(inject, name) for name in names if name in inject}
    _taken.update(supplied)
    if rest:
        left = untaken(inject)
        _taken.update(left)
        supplied.update({name: _value(inject, name) for name in left})
    return supplied


def _value(inject: dict[str, Any], name: str) -> Any:
    source = inject[name]
    if isinstance(source, dict):
        return source["value"]
    return made_by(source, {key: other for key, other in inject.items() if key != name})


def untaken(inject: dict[str, Any]) -> list[str]:
    """Return the keys that nothing has taken during this request, neither the function nor a factory behind it."""
    taken = set(_taken)
    for _ in inject:  # a chain of factories is no longer than this
        sources = [inject[name] for name in taken if isinstance(inject.get(name), str)]
        for source in sources:
            taken.update(_factory_parameters.get(source, ()))
    return [name for name in inject if name not in taken]


def made_by(source: str, inject: dict[str, Any]) -> Any:
    """Return the value that `world:NAME` or `module:attribute` stands for."""
    if source.startswith("world:"):
        name = source.removeprefix("world:")
        if name not in worlds:
            raise entries.Unreachable(f"{source} has no state to inject: it is not an in_process world")
        return worlds[name]
    if source not in _by_source:
        _by_source[source] = _make(source, inject)
    _taken.update(name for name in _factory_parameters.get(source, ()) if name in inject)
    return _by_source[source]


def _make(source: str, inject: dict[str, Any]) -> Any:
    found = entries.find(source)
    if not _is_factory(found):
        return found
    _factory_parameters[source] = parameter_names(found)
    if id(found) not in _by_factory:
        _by_factory[id(found)] = found, enter(found(**_factory_arguments(source, found, inject)))
    return _by_factory[id(found)][1]


def _is_factory(found: Any) -> bool:
    """Anything that is no factory, such as an engine or a list of tools, is itself the value."""
    return (
        inspect.isroutine(found)
        or inspect.isclass(found)
        or isinstance(found, functools.partial)
        or hasattr(type(found), "cache_info")
        or type(found).__name__.endswith(("sessionmaker", "scoped_session"))
    )


def _factory_arguments(source: str, factory: Any, inject: dict[str, Any]) -> dict[str, Any]:
    names = parameter_names(factory)
    known = {**worlds, **variables}
    arguments = {name: known[name] for name in names if name in known}
    arguments.update(supply(inject, names))
    for parameter in named_parameters(factory):
        if parameter.default is parameter.empty and parameter.name not in arguments:
            raise entries.Unreachable(f"{source} needs {parameter.name}. Give it under `vars` or `inject` in orch.yaml")
    return arguments


def run_step(entry: str, args: dict[str, Any], inject: dict[str, Any]) -> Any:
    """Run a step's function. A context manager, such as an app's lifespan, is entered and left."""
    function = entries.find(entry)
    names = parameter_names(function)
    injected = supply(inject, names, rest=takes_any_keyword(function))
    left = untaken(inject)
    if left:
        raise entries.Unreachable(f"neither it nor a factory takes {left[0]}, which `inject` gives")
    named_worlds = {name: worlds[name] for name in names if name in worlds}
    result = function(**{**named_worlds, **injected, **args})
    return entries.finish(_generator_behind(result))


def _generator_behind(value: Any) -> Any:
    """Return the generator of a `contextmanager` or an `asynccontextmanager`, and any other value as it is."""
    if type(value).__module__ == "contextlib":
        return getattr(value, "gen", value)
    return value


def enter(value: Any) -> Any:
    """Return what a coroutine returns, or what a generator or a `contextmanager` yields first, sync or async.

    The generator is resumed when the agent has ended, which is when many commit. Any other value is returned as it is.
    """
    global has_endings
    if inspect.iscoroutine(value):
        return entries.wait(value)
    generator = _generator_behind(value)
    if inspect.isgenerator(generator):
        has_endings = True
        _endings.callback(next, generator, None)
        return next(generator)
    if inspect.isasyncgen(generator):
        has_endings = True
        _endings.callback(_resume_async, generator)
        return entries.wait(generator.__anext__())
    return value


def _resume_async(generator: Any) -> None:
    with contextlib.suppress(StopAsyncIteration):
        entries.wait(generator.__anext__())


def end() -> None:
    """Resume every generator that was entered, the last one first."""
    _endings.close()
