"""What `inject` supplies. A factory runs once in a lease, however many tools and agents name it."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

from . import entries

worlds: dict[str, Any] = {}
variables: dict[str, Any] = {}
_made: dict[int, Any] = {}
_by_entry: dict[str, Any] = {}
_endings = contextlib.ExitStack()
has_endings = False


def supply(inject: dict[str, str]) -> dict[str, Any]:
    return {parameter: made_by(source) for parameter, source in inject.items()}


def made_by(source: str) -> Any:
    if source.startswith("world:"):
        if source[6:] not in worlds:
            raise entries.Unreachable(f"{source} has no state to inject: it is not an in_process world")
        return worlds[source[6:]]
    if source not in _by_entry:
        factory = entries.find(source)
        is_factory = inspect.isroutine(factory) or inspect.isclass(factory) or hasattr(factory, "__wrapped__")
        if id(factory) not in _made:  # it may go by two names
            _made[id(factory)] = factory, _run(source, factory) if is_factory else factory
        _by_entry[source] = _made[id(factory)][1]
    return _by_entry[source]


def worlds_named_by(function: Any) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):
        return {name: worlds[name] for name in inspect.signature(function).parameters if name in worlds}
    return {}


def _run(source: str, factory: Any) -> Any:
    try:
        parameters = list(inspect.signature(factory).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    known = {**worlds, **variables}
    for parameter in parameters:
        is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_named and parameter.default is parameter.empty and parameter.name not in known:
            raise entries.Unreachable(f"{source} needs {parameter.name}. Give it under `vars` in orch.yaml")
    return _entered(factory(**{one.name: known[one.name] for one in parameters if one.name in known}))


def _entered(value: Any) -> Any:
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
