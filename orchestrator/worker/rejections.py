"""Notes the calls that a framework turns down, which never reach a tool's body and so never meet its tap.

Each adapter names the methods through which its framework takes a call in. They are wrapped as soon as the framework
has been imported, in the worker and in any other Python process of the agent's.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import TYPE_CHECKING, Any, Callable

from .failures import start_of
from .values import parsed_json, plain

if TYPE_CHECKING:
    from .api import Entrance

_FRAMEWORKS = os.path.join(os.path.dirname(__file__), "inside", "frameworks.json")
_MARK = "_orch_tools"
_LONGEST_DETAIL = 1000

entered: Counter[str] = Counter()
"""How many calls have reached each tool's body in this process."""


def mark(body: Any, site: dict[str, Any]) -> None:
    """Leave the contract's names for a tapped function on it. A decorator that wraps it copies them."""
    setattr(body, _MARK, [tool["name"] for tool in site["tools"]])


def watch(tell: Callable[..., None], is_the_agents_own: Callable[[], bool]) -> None:
    with open(_FRAMEWORKS, encoding="utf-8") as file:
        listed = [entry for entry in json.load(file) if entry["modules"]]
    prefixes = tuple(f"{package}." for entry in listed for package in entry["packages"])
    watcher = _Watcher(tell, is_the_agents_own)
    original = SourceFileLoader.exec_module

    def exec_module(self: SourceFileLoader, module: Any) -> None:
        if not f"{self.name}.".startswith(prefixes):
            return original(self, module)
        with watcher.importing():
            return original(self, module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]
    if any(name in sys.modules for entry in listed for name in entry["loaded_with"]):  # after a warm start
        with watcher.importing():
            pass


class _Watcher:
    def __init__(self, tell: Callable[..., None], is_the_agents_own: Callable[[], bool]) -> None:
        self._tell = tell
        self._is_the_agents_own = is_the_agents_own
        self._thread = threading.local()
        self._wrapped: set[tuple[int, str]] = set()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Look for new entrances once the outermost import of a framework's module is done."""
        is_outermost = not getattr(self._thread, "is_importing", False)
        self._thread.is_importing = True
        try:
            yield
            if is_outermost:
                self._wrap_new_entrances()
        finally:
            self._thread.is_importing = not is_outermost

    def _wrap_new_entrances(self) -> None:
        from . import frameworks  # a process that uses no framework is spared these imports

        for framework in frameworks.in_use():
            for entrance in framework.ask(lambda adapter: list(adapter.entrances()), framework.adapter) or ():
                key = id(entrance.owner), entrance.method
                if key not in self._wrapped and hasattr(entrance.owner, entrance.method):
                    self._wrapped.add(key)
                    setattr(entrance.owner, entrance.method, self._wrapper(entrance))

    def _wrapper(self, entrance: Entrance) -> Callable[..., Any]:
        original = getattr(entrance.owner, entrance.method)

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._attempt(entrance, args, kwargs):
                return original(*args, **kwargs)

        @functools.wraps(original)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with self._attempt(entrance, args, kwargs):
                return await original(*args, **kwargs)

        return call_async if inspect.iscoroutinefunction(original) else call

    @contextlib.contextmanager
    def _attempt(self, entrance: Entrance, args: Any, kwargs: Any) -> Iterator[None]:
        is_the_agents = self._is_the_agents_own()
        before = entered.copy()

        def ended(failure: Exception | None) -> None:
            if is_the_agents:
                with contextlib.suppress(Exception):  # another version of the framework may pass other things
                    self._note_if_rejected(entrance, entrance.read(*args, **kwargs), failure, before)

        try:
            yield
        except Exception as error:
            ended(error)
            raise
        ended(None)

    def _note_if_rejected(
        self, entrance: Entrance, call: tuple[str, Any, Any], failure: Exception | None, before: Counter[str]
    ) -> None:
        name, arguments, body = call
        names = getattr(body, _MARK, [])
        if entrance.raises:
            is_rejected = any(kind.__name__ in entrance.raises for kind in type(failure).__mro__)
        else:
            is_rejected = bool(names) and all(entered[known] == before[known] for known in names)
        if not is_rejected:
            return
        arguments = parsed_json(plain(arguments))
        self._tell(
            "rejected",
            name if name in names or not names else names[0],
            args=arguments if isinstance(arguments, dict) else {"input": arguments},
            detail=start_of(str(failure or "its framework did not pass it on to the tool"), _LONGEST_DETAIL),
        )
