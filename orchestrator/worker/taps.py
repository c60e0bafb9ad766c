"""Tells the recorder of each call that the agent makes to a Python tool.

A *tap* is a wrapper that reports a call before and after it runs, and carries out a fault if the core orders one.
Replacing a module's attribute with it would be too late: a decorator or a dispatch table has already captured the
function. So as a tool's file is compiled, its `def` gets one more decorator, innermost. That works for any framework,
and in any Python process that the agent starts. The file itself is not changed, and line numbers stay as they are.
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

from . import (
    background,
    background_channel,
    clock,
    compiling,
    dispatching,
    effects,
    failures,
    imports,
    intercepts,
    lacks,
    luck,
    nesting,
    network,
    pipes,
    rejections,
    wire,
)
from .relay import write_all
from .values import captured, parsed_json, plain

_sites: list[dict[str, Any]] = []
"""Each function to tap: its `file`, `line` and `name`, and the `tools` that it stands behind."""
_installed = False
_worker_pid: int | None = None
_muted = False
_own_stream: luck.Stream | None = None
"""The chance of the call that the core is making."""


class _RecorderConnection:
    """This process's connection to the recorder, which is opened when it is first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipes: tuple[int, BinaryIO] | None = None

    def ask(self, message: dict[str, Any]) -> Any:
        with self._lock:
            if self._pipes is None:
                self._pipes = pipes.connect("recorder")
            outgoing, incoming = self._pipes
            write_all(outgoing, wire.encode(message))
            return wire.decode(incoming.readline())


_recorder = _RecorderConnection()


def _after_fork() -> None:
    global _recorder
    _recorder = _RecorderConnection()


@contextlib.contextmanager
def muted(seed: str = "") -> Iterator[None]:
    """Record nothing meanwhile. This is for calls that the core itself asked for, and so has already recorded."""
    global _muted, _own_stream
    _muted = True
    _own_stream = luck.Stream.of(seed) if seed else None
    try:
        yield
    finally:
        _muted = False


@contextlib.contextmanager
def _unrecorded() -> Iterator[Any]:
    span = nesting.Span(_own_stream)
    try:
        yield types.SimpleNamespace(span=span, effect=effects.Effect(None))
    finally:
        span.ended = True


def plain_result(result: Any, ticket: int | None = None) -> Any:
    """Convert a tool's result. The time that a large one takes is orch's, so the recorder is told that it is coming."""
    return plain(result, lambda: _recorder.ask({"returned": ticket}))


class _Recording:
    """One outermost call, from before it starts until it has ended."""

    def __init__(self, site: dict[str, Any], function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        name, arguments = _identify_call(site, function, args, kwargs)
        rejections.entered[name] += 1
        self._ticket = _recorder.ask({"before": name, "args": {key: plain(value) for key, value in arguments.items()}})
        self._blocked_before = len(failures.blocked_hosts)
        self.span = nesting.Span(luck.Stream.of(self._ticket["seed"]) if self._ticket["seed"] else None)
        self.effect = effects.Effect(self._ticket["effect"])
        self.result: Any = self.effect.false_result(function)
        self._noting_work = background.during(name)

    def __enter__(self) -> _Recording:
        if os.getpid() != _worker_pid:
            background_channel.open_once()
        self._noting_work.__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.span.ended = True
        self._noting_work.__exit__(None, None, None)
        if error is None or isinstance(error, GeneratorExit):
            ending = {"result": plain_result(self.result, self._ticket["id"])}
        else:
            ending = {"raised": failures.describe(error)}
        hosts = failures.blocked_hosts[self._blocked_before :][:1]
        _recorder.ask({"after": self._ticket["id"], "hosts": hosts, **ending})
        if error is None or isinstance(error, Exception):
            self.effect.raise_if_ordered()


def _identify_call(
    site: dict[str, Any], function: Callable[..., Any], args: Any, kwargs: Any
) -> tuple[str, dict[str, Any]]:
    """Return the tool that a call to the function stands for, and the arguments as the model gave them."""
    named = _named_arguments(function, args, kwargs)
    tool = _best_fitting(site["tools"], {**captured(function), **named})
    if tool["dispatch"]:
        return dispatching.call_made(tool["dispatch"], named, tool["hidden"])
    shown = {key: value for key, value in named.items() if key not in tool["hidden"]}
    if site.get("packed") in shown:
        unpacked = parsed_json(plain(shown[site["packed"]]))
        if isinstance(unpacked, dict):
            return tool["name"], unpacked
    return tool["name"], shown


def _named_arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    code = function.__code__
    named = dict(zip(code.co_varnames[: code.co_argcount], args))
    if len(args) > code.co_argcount:
        named["*"] = args[code.co_argcount :]
    return {**named, **kwargs}


def _best_fitting(tools: list[dict[str, Any]], values: dict[str, Any]) -> dict[str, Any]:
    """One function can stand behind several tools, each with other values bound or captured in advance."""

    def fit(tool: dict[str, Any]) -> tuple[int, int]:
        agreeing = sum(plain(values.get(name)) == value for name, value in tool["bound"].items())
        differing = len(tool["bound"]) - agreeing
        return -differing, agreeing

    return max(tools, key=fit)


def _wrapper(site: dict[str, Any], function: Any) -> Any:
    """Return a wrapper of the same sort as the function: plain, async, a generator or an async generator.

    The four use no global or built-in name, so that they can be given the function's globals.
    """
    inside = nesting.inside
    stop = StopIteration
    stop_async = StopAsyncIteration

    def record(args: Any, kwargs: Any) -> Any:
        span = nesting.current()
        if span:
            return contextlib.nullcontext(types.SimpleNamespace(span=span, effect=effects.Effect(None)))
        if _muted:
            return _unrecorded()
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
                yield from recording.effect.false_items()
                return
            recording.result = []
            items = function(*args, **kwargs)
            while True:
                try:
                    with inside(recording.span):
                        item = items.__next__()
                except stop:
                    return
                recording.result.append(item)
                yield item

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with record(args, kwargs) as recording:
            if not await recording.effect.lets_run_async():
                for item in recording.effect.false_items():
                    yield item
                return
            recording.result = []
            items = function(*args, **kwargs)
            while True:
                try:
                    with inside(recording.span):
                        item = await items.__anext__()
                except stop_async:
                    return
                recording.result.append(item)
                yield item

    if inspect.isasyncgenfunction(function):
        return generate_async
    if inspect.isgeneratorfunction(function):
        return generate
    if inspect.iscoroutinefunction(function):
        return call_async
    return call


def tap(number: int) -> Callable[[Any], Any]:
    """Return the decorator for a site. `compiling.py` writes the calls to this."""

    def decorate(function: Any) -> Any:
        wrapper = _wrapper(_sites[number], function)
        # Frameworks resolve a tool's annotations in `__globals__`.
        wrapper = types.FunctionType(wrapper.__code__, function.__globals__, closure=wrapper.__closure__)
        functools.update_wrapper(wrapper, function)
        rejections.mark(wrapper, _sites[number])
        return wrapper

    return decorate


def compile_tapped(path: str) -> types.CodeType | None:
    """Return the file's code with its tools tapped, or None if it holds no tool."""
    path = os.path.abspath(path)
    sites = [
        compiling.Site(site["line"], site["name"], number) for number, site in enumerate(_sites) if site["file"] == path
    ]
    if not sites:
        return None
    return compiling.code_of(path, tuple(sites))


def _note(kind: str, name: str, **fields: Any) -> None:
    """Tell the core of something that stood in the agent's way."""
    _recorder.ask({"note": kind, "name": name, **fields})


def _tell(message: dict[str, Any]) -> None:
    _recorder.ask(message)


def _is_the_agents_own() -> bool:
    return not _muted and nesting.current() is None


def install(is_worker: bool = False) -> None:
    """Tap the functions that the core has listed for this lease, however their files come to be loaded."""
    global _installed, _worker_pid
    if is_worker:
        _worker_pid = os.getpid()
    if _installed:
        return
    _installed = True
    with open(os.path.join(pipes.LEASE, "taps.json"), "rb") as file:
        settings = wire.decode(file.read())
    luck.follow(settings["seed"])
    if os.environ.get("HTTPS_PROXY"):  # without orch's proxy, no real server can be reached
        clock.check_certificates_on_real_time()
    network.watch(settings["ports"], settings["names"], _note if settings["in_trial"] else None)
    failures.watch_signals()
    intercepts.install(settings["intercepts"])
    async_sites = [{**site, **parsed_json(site["twin"])} for site in settings["sites"] if site.get("twin")]
    for site in (*async_sites, *settings["sites"]):
        _sites.append({**site, "file": os.path.join(failures.REPO, site["file"])})
    if _sites:
        nesting.follow_threads()
    background.install()
    imports.report_to(_tell, _is_the_agents_own)
    os.register_at_fork(after_in_child=_after_fork)
    _patch_source_loader()
    if settings["in_trial"]:
        lacks.watch(_note)
        rejections.watch(_note, _is_the_agents_own)


def _patch_source_loader() -> None:
    original = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> types.CodeType | None:
        tapped = compile_tapped(self.path)
        if tapped:
            return tapped
        if type(self) is SourceFileLoader and failures.in_repo(self.path):  # a subclass may compile in its own way
            return compiling.code_of(self.path, ())
        return original(self, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
