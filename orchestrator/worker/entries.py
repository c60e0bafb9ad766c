"""Finds what `module:attr.path` names, and runs it whether it is sync or async."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.util
import inspect
import os
from typing import Any

_loop: Any = None


class Unreachable(Exception):
    """The contract names something that is not there."""


@functools.cache
def _set_up_django() -> None:
    """As manage.py does: until then, no module with models can be imported."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django"):
        importlib.import_module("django").setup()


def find(entry: str) -> Any:
    module_name, _, path = entry.partition(":")
    _set_up_django()
    try:
        found = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not (module_name + ".").startswith(f"{error.name}."):
            raise
        raise Unreachable(f"there is no module {error.name}; check the name, and `runtime.root`") from None
    owner = module_name
    for name in path.split("."):
        if not hasattr(found, name):
            nearest = difflib.get_close_matches(name, [other for other in dir(found) if other[0] != "_"], 1)
            raise Unreachable(f"{owner} has no {name}" + (f"; did you mean {nearest[0]}?" if nearest else ""))
        found, owner = getattr(found, name), f"{owner}.{name}"
    return found


def wait(awaitable: Any) -> Any:
    """All async code of a lease shares one loop, as pools and clients are bound to the loop that made them."""
    import asyncio

    global _loop
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    return _loop.run_until_complete(awaitable)


async def _collect(items: Any) -> list[Any]:
    return [item async for item in items]


def finish(value: Any) -> Any:
    """The value, once it has been awaited or has yielded all it has."""
    if inspect.isawaitable(value):
        value = wait(value)
    if inspect.isasyncgen(value):
        return wait(_collect(value))
    return list(value) if inspect.isgenerator(value) else value
