"""Tells the recorder of each call that the agent makes to a Python tool.

Replacing a module's attribute is too late: a decorator or a dispatch table has already captured the function. So as
a tool's file is compiled, its `def` gets one more decorator, innermost. The file itself is not changed, and line
numbers stay as they are.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import threading
import types
from collections.abc import AsyncIterator, Iterator
from importlib.machinery import SourceFileLoader
from typing import Any, BinaryIO, Callable

from . import compiling, dispatching, effects, failures, intercepts, nesting, wire
from .door import LEASE, dial
from .relay import write_all
from .values import captured, parsed_json, plain

_sites: list[dict[str, Any]] = []
_installed = _muted = False


class _Line:
    """This process's connection to the recorder."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipes: tuple[int, BinaryIO] | None = None

    def ask(self, message: dict[str, Any]) -> Any:
        with self._lock:
            if self._pipes is None:
                self._pipes = dial("recorder")
            write_all(self._pipes[0], wire.encode(message))
            return wire.decode(self._pipes[1].readline())


_line = _Line()


def _after_fork() -> None:
    global _line
    _line = _Line()


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """For calls that the core itself asked for, and so has already recorded."""
    global _muted
    _muted = True
    try:
        yield
    finally:
        _muted = False


class _Recording:
    """One outermost call, from before it starts until it has ended."""

    def __init__(self, site: dict[str, Any], function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        named = _named_arguments(function, args, kwargs)
        tool = _choose(site["tools"], {**captured(function), **named})
        name, shown = tool["name"], {key: value for key, value in named.items() if key not in tool["hidden"]}
        if tool["dispatch"]:
            name, shown = dispatching.call_made(tool["dispatch"], named, tool["hidden"])
        elif site.get("packed") in shown:
            unpacked = parsed_json(plain(shown[site["packed"]]))
            shown = unpacked if isinstance(unpacked, dict) else shown
        self._ticket = _line.ask({"before": name, "args": {key: plain(value) for key, value in shown.items()}})
        self._blocked = len(failures.blocked_hosts)
        self.span = nesting.Span()
        self.effect = effects.Effect(self._ticket["effect"])
        self.result: Any = self.effect.answer(function)

    def __enter__(self) -> _Recording:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.span.ended = True
        if error is None or isinstance(error, GeneratorExit):
            ending = {"result": plain(self.result)}
        else:
            ending = {"raised": failures.describe(error)}
        _line.ask({"after": self._ticket["id"], "hosts": failures.blocked_hosts[self._blocked :][:1], **ending})
        if error is None or isinstance(error, Exception):
            self.effect.fail()


def _choose(tools: list[dict[str, Any]], named: dict[str, Any]) -> dict[str, Any]:
    """One function can stand behind several tools, each with other values bound or captured in advance."""

    def fit(tool: dict[str, Any]) -> tuple[int, int]:
        same = sum(plain(named.get(name)) == value for name, value in tool["bound"].items())
        return same - len(tool["bound"]), same

    return max(tools, key=fit)


def _named_arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    code = function.__code__
    named = dict(zip(code.co_varnames[: code.co_argcount], args))
    if len(args) > code.co_argcount:
        named["*"] = args[code.co_argcount :]
    return {**named, **kwargs}


def _wrapper(site: dict[str, Any], function: Any) -> Any:
    """The wrappers use no global name, so that they can be given the function's globals."""
    inside, stop, stop_async = nesting.inside, StopIteration, StopAsyncIteration

    def record(args: Any, kwargs: Any) -> Any:
        span = nesting.current()
        if _muted or span:
            return contextlib.nullcontext(types.SimpleNamespace(span=span, effect=effects.Effect(None)))
        return _Recording(site, function, args, kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        with record(args, kwargs) as recording, inside(recording.span):
            if recording.effect.lets_run():
                recording.result = function(*args, **kwargs)
        return recording.result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with record(args, kwargs) as recording, inside(recording.span):
            if await recording.effect.lets_run_async():
                recording.result = await function(*args, **kwargs)
        return recording.result

    def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with record(args, kwargs) as recording:
            if not recording.effect.lets_run():
                yield from recording.effect.items()
                return
            recording.result, items = [], function(*args, **kwargs)
            while True:
                try:
                    with inside(recording.span):
                        recording.result.append(items.__next__())
                except stop:
                    return
                yield recording.result[-1]

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with record(args, kwargs) as recording:
            if not await recording.effect.lets_run_async():
                for item in recording.effect.items():
                    yield item
                return
            recording.result, items = [], function(*args, **kwargs)
            while True:
                try:
                    with inside(recording.span):
                        recording.result.append(await items.__anext__())
                except stop_async:
                    return
                yield recording.result[-1]

    if inspect.isasyncgenfunction(function):
        return generate_async
    if inspect.isgeneratorfunction(function):
        return generate
    return call_async if inspect.iscoroutinefunction(function) else call


def tap(index: int) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        wrapper = _wrapper(_sites[index], function)
        # Frameworks resolve a tool's annotations in `__globals__`.
        wrapper = types.FunctionType(wrapper.__code__, function.__globals__, closure=wrapper.__closure__)
        return functools.update_wrapper(wrapper, function)

    return decorate


def compile_tapped(path: str) -> types.CodeType | None:
    """The file's code with its tools tapped, or None if it holds no tool."""
    absolute = os.path.abspath(path)
    sites = tuple((site["line"], site["name"], index) for index, site in enumerate(_sites) if site["file"] == absolute)
    return compiling.code_of(absolute, sites) if sites else None


def _tell_blocked(address: str) -> None:
    _line.ask({"blocked": address})


def install() -> None:
    """Tap the functions that the core has listed for this lease, however their files come to be loaded."""
    global _installed
    if _installed:
        return
    _installed = True
    with open(os.path.join(LEASE, "taps.json"), "rb") as file:
        settings = wire.decode(file.read())
    failures.watch(settings["ports"], settings["names"], _tell_blocked if settings["in_trial"] else None)
    intercepts.install(settings["intercepts"])
    twins = [{**site, **parsed_json(site["twin"])} for site in settings["sites"] if site.get("twin")]
    _sites[:] = [{**site, "file": os.path.join(failures.REPO, site["file"])} for site in (*twins, *settings["sites"])]
    if _sites:
        nesting.follow_threads()
    os.register_at_fork(after_in_child=_after_fork)
    untapped = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> types.CodeType | None:
        # A subclass may compile in a way of its own.
        is_plain = type(self) is SourceFileLoader and failures.in_repo(self.path)
        return compile_tapped(self.path) or (compiling.code_of(self.path, ()) if is_plain else untapped(self, fullname))

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
