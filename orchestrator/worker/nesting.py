"""Knows whether code runs on behalf of a tool, so that only outermost calls count.

What a tool hands to a task, a thread or a pool is part of its call while that call lasts, and the agent's own after.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable


class Span:
    """The time for which one outermost call lasts."""

    ended = False

    def __init__(self, stream: Any = None) -> None:
        self.stream = stream
        """Where the call's chance comes from; see `luck.py`."""


_span: contextvars.ContextVar[Span | None] = contextvars.ContextVar("_orch_span")


def origin() -> Span | None:
    """Return the span of the call that set this code going, even if that call has ended."""
    inherited = getattr(threading.current_thread(), "_orch_span", None)
    return _span.get(inherited)


def current() -> Span | None:
    """Return the span of the call on whose behalf this code runs, or None if the code is the agent's own."""
    span = origin()
    if span is None or span.ended:
        return None
    return span


@contextlib.contextmanager
def inside(span: Span | None) -> Iterator[None]:
    token = _span.set(span)
    try:
        yield
    finally:
        _span.reset(token)


def follow_threads() -> None:
    """Pass the span on to threads and pools. Context variables reach tasks by themselves, but not threads."""
    plain_start = threading.Thread.start
    plain_submit = ThreadPoolExecutor.submit

    def start(self: Any) -> None:
        self._orch_span = current()
        plain_start(self)

    def submit(self: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        span = current()

        def work() -> Any:
            with inside(span):
                return function(*args, **kwargs)

        with inside(None):  # a pool's thread goes on to serve others
            return plain_submit(self, work)

    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]
