"""What `inject` supplies. A factory runs once in a lease, however many tools and agents name it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterable
from typing import Any

from . import entries

worlds: dict[str, Any] = {}
variables: dict[str, Any] = {}
_made: dict[int, Any] = {}
_by_entry: dict[str, Any] = {}
_takes: dict[str, list[str]] = {}
"""The parameters of each factory that has been named."""
_supplied: set[str] = set()
_endings = contextlib.ExitStack()
has_endings = False


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def parameter_names(function: Any) -> list[str]:
    return [one.name for one in _parameters(function) if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def takes_any(function: Any) -> bool:
    return any(one.kind is one.VAR_KEYWORD for one in _parameters(function))


def supply(inject: dict[str, Any], names: Iterable[str], rest: bool = False) -> dict[str, Any]:
    """What `inject` has for these parameters. With `rest`, also the entries that no factory has asked for."""

    def value(name: str) -> Any:
        source, others = inject[name], {key: one for key, one in inject.items() if key != name}
        return source["value"] if isinstance(source, dict) else made_by(source, others)

    supplied = {name: value(name) for name in names if name in inject}
    left = untaken(inject, supplied) if rest else []
    _supplied.update(supplied, left)
    return {**supplied, **{name: value(name) for name in left}}


def untaken(inject: dict[str, Any], also: Iterable[str] = ()) -> list[str]:
    """The keys that nothing has taken since `begin`, neither the function nor a factory behind it."""
    taken = {*_supplied, *also}
    for _ in inject:  # a chain of factories is no longer than this
        sources = [inject[name] for name in taken if isinstance(inject.get(name), str)]
        taken.update(name for source in sources for name in _takes.get(source, ()))
    return [name for name in inject if name not in taken]


def begin() -> None:
    _supplied.clear()


def made_by(source: str, inject: dict[str, Any]) -> Any:
    if source.startswith("world:"):
        if source[6:] not in worlds:
            raise entries.Unreachable(f"{source} has no state to inject: it is not an in_process world")
        return worlds[source[6:]]
    if source not in _by_entry:
        factory = entries.find(source)
        _takes[source] = parameter_names(factory) if _is_factory(factory) else []
        if id(factory) not in _made:  # it may go by two names
            _made[id(factory)] = factory, _run(source, factory, inject) if _is_factory(factory) else factory
        _by_entry[source] = _made[id(factory)][1]
    _supplied.update(name for name in _takes[source] if name in inject)
    return _by_entry[source]


def _is_factory(found: Any) -> bool:
    """Anything else, such as an engine or a list of tools, is itself what is supplied."""
    by_nature = inspect.isroutine(found) or inspect.isclass(found) or isinstance(found, functools.partial)
    return (
        by_nature
        or hasattr(type(found), "cache_info")
        or type(found).__name__.endswith(("sessionmaker", "scoped_session"))
    )


def _arguments(source: str, factory: Any, inject: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    names = parameter_names(factory)
    given = {**{name: known[name] for name in names if name in known}, **supply(inject, names)}
    for parameter in _parameters(factory):
        if parameter.name in names and parameter.default is parameter.empty and parameter.name not in given:
            raise entries.Unreachable(f"{source} needs {parameter.name}. Give it under `vars` or `inject` in orch.yaml")
    return given


def _run(source: str, factory: Any, inject: dict[str, Any]) -> Any:
    return entered(factory(**_arguments(source, factory, inject, {**worlds, **variables})))


def run_step(entry: str, args: dict[str, Any], inject: dict[str, Any]) -> Any:
    """A context manager, such as an app's lifespan, is entered and left."""
    function = entries.find(entry)
    names = parameter_names(function)
    injected = supply(inject, names, rest=takes_any(function))
    for name in untaken(inject):
        raise entries.Unreachable(f"neither it nor a factory takes {name}, which `inject` gives")
    result = function(**{**{name: worlds[name] for name in names if name in worlds}, **injected, **args})
    return entries.finish(getattr(result, "gen", result) if type(result).__module__ == "contextlib" else result)


def entered(value: Any) -> Any:
    """A factory that yields is resumed when the agent has ended, which is when many commit."""
    global has_endings
    if inspect.iscoroutine(value):
        return entries.wait(value)
    generator = getattr(value, "gen", None) if type(value).__module__ == "contextlib" else value
    if inspect.isgenerator(generator):
        has_endings = True
        _endings.callback(next, generator, None)
        return next(generator)
    if inspect.isasyncgen(generator):
        has_endings = True
        _endings.callback(_resume, generator)
        return entries.wait(generator.__anext__())
    return value


def _resume(generator: Any) -> None:
    with contextlib.suppress(StopAsyncIteration):
        entries.wait(generator.__anext__())


def end() -> None:
    _endings.close()
