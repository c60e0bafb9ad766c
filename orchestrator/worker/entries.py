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
    """The contract names something that is not there, or leaves out something that is needed.

    This is never the agent's failure. The message says what to change.
    """


@functools.cache
def _set_up_django() -> None:
    """Do as manage.py does. Until then, no module with models can be imported."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django"):
        importlib.import_module("django").setup()


def find(entry: str) -> Any:
    """Import the entry's module, and return the attribute that it names."""
    module_name, _, path = entry.partition(":")
    _set_up_django()
    try:
        found = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):  # the module is there, and lacks one that it imports
            raise
        raise Unreachable(f"there is no module {error.name}; check the name, and `runtime.root`") from None
    owner = module_name
    for name in path.split("."):
        if not hasattr(found, name):
            raise Unreachable(f"{owner} has no {name}{_suggestion(name, found)}")
        found = getattr(found, name)
        owner = f"{owner}.{name}"
    return found


def _suggestion(name: str, owner: Any) -> str:
    public = [attribute for attribute in dir(owner) if not attribute.startswith("_")]
    nearest = difflib.get_close_matches(name, public, 1)
    if not nearest:
        return ""
    return f"; did you mean {nearest[0]}?"


def wait(awaitable: Any) -> Any:
    """Await a value on the lease's one loop, as pools and clients are bound to the loop that made them."""
    import asyncio  # it is slow to import, and most agents never need it

    global _loop
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    return _loop.run_until_complete(awaitable)


def own_loop() -> Any:
    """Return that loop, or None if nothing has been awaited on it."""
    return None if _loop is None or _loop.is_closed() else _loop


async def _collect(items: Any) -> list[Any]:
    return [item async for item in items]


def finish(value: Any) -> Any:
    """Await the value if it is awaitable, and turn a generator, sync or async, into the list of what it yields.

    All async code of a lease runs on one loop, so call this from sync code only.
    """
    if inspect.isawaitable(value):
        value = wait(value)
    if inspect.isasyncgen(value):
        return wait(_collect(value))
    if inspect.isgenerator(value):
        return list(value)
    return value
