"""Tells the core when one of the repo's modules is being imported, as what that writes is no change of the agent's."""

from __future__ import annotations

import contextlib
import select
import threading
import types
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import Any, Callable

from . import failures

_outermost = threading.Lock()
"""Held during an import, so that those within it are not reported as well."""


@contextlib.contextmanager
def unreported() -> Iterator[None]:
    """For requests of which the core knows that all they write is start-up."""
    is_held = _outermost.acquire(blocking=False)
    try:
        yield
    finally:
        if is_held:
            _outermost.release()


def report_to(tell: Callable[[dict[str, Any]], Any], is_outside_a_call: Callable[[], bool]) -> None:
    plain_exec = SourceFileLoader.exec_module

    def exec_module(self: SourceFileLoader, module: types.ModuleType) -> None:
        if not failures.in_repo(self.path) or not _outermost.acquire(blocking=False):
            plain_exec(self, module)
            return
        try:
            had_read_input = _has_read_input()
            tell({"import": "begins", "in_call": not is_outside_a_call()})
            plain_exec(self, module)
            if _has_read_input() == had_read_input:  # otherwise this module is a command's whole turn
                tell({"import": "ends"})
        finally:
            _outermost.release()

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]


def _has_read_input() -> bool:
    """Whether standard input is a pipe that has been read to its end."""
    poller = select.poll()
    poller.register(0, select.POLLIN)
    return poller.poll(0) == [(0, select.POLLHUP)]
