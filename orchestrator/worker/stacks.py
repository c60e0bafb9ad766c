"""Tells from the stack of a thread or a task whether it is at work, or only waits for more.

A worker that waits for jobs and a job that takes long both just stay alive. Their source tells them apart: the worker
is in a loop with no end. Such a loop either takes its jobs from a queue, or looks for them after each pause.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from .failures import in_repo

if TYPE_CHECKING:
    import ast

Stack = Sequence[FrameType]
"""The innermost frame comes first."""

_WAITS_FOR_OTHERS = {
    ("threading.py", "wait"),
    ("threading.py", "join"),
    ("threading.py", "_wait_for_tstate_lock"),
    ("thread.py", "_worker"),
    ("socket.py", "accept"),
    ("selectors.py", "select"),
    ("runners.py", "run"),
}


class _Sleep:
    """Takes the place of `time.sleep`, which has no frame that would show how long it lasts."""

    _plain = staticmethod(time.sleep)

    def sleep(self, seconds: float, /) -> None:
        self._plain(seconds)


def show_sleeps() -> None:
    time.sleep = _Sleep().sleep  # type: ignore[assignment]


def place(frame: FrameType) -> tuple[str, str]:
    return os.path.basename(frame.f_code.co_filename), frame.f_code.co_name


def of_thread(frame: FrameType | None) -> Stack:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def of_task(task: Any) -> Stack:
    frames: list[FrameType] = []
    awaited = task.get_coro()
    while getattr(awaited, "cr_frame", None):
        frames.insert(0, awaited.cr_frame)
        awaited = awaited.cr_await
    return frames


def repo_frames(stack: Stack) -> list[FrameType]:
    return [frame for frame in stack if in_repo(frame.f_code.co_filename)]


def pause(stack: Stack) -> float | None:
    """Return the length of the sleep or the timed wait in which the stack is, or None if it is in neither."""
    if not stack:
        return None
    variable = {("stacks.py", "sleep"): "seconds", ("tasks.py", "sleep"): "delay", ("threading.py", "wait"): "timeout"}
    seconds = stack[0].f_locals.get(variable[place(stack[0])]) if place(stack[0]) in variable else None
    return seconds if isinstance(seconds, (int, float)) else None


def waits_for_others(stack: Stack) -> bool:
    """Whether nothing happens here until another thread, a task or a client acts."""
    if not stack or pause(stack) is not None:
        return False
    if place(stack[0]) == ("locks.py", "wait"):  # libraries wait for I/O in this way too
        return len(stack) > 1 and in_repo(stack[1].f_code.co_filename)
    if place(stack[0]) == ("selectors.py", "select"):
        return place(stack[1])[1] in ("serve_forever", "_run_once")
    return place(stack[0]) in _WAITS_FOR_OTHERS


class Loop(NamedTuple):
    """A `while` of the repo's."""

    lines: range
    is_endless: bool
    """Whether nothing but a flag would end it."""
    taking_lines: tuple[range, ...]
    """Where it waits for a job from a queue."""


def standing_loop(stack: Stack, any_loop: bool) -> tuple[Loop, int] | None:
    """Return the outermost loop that keeps the stack alive, and the line of it that is running."""
    for frame in reversed(repo_frames(stack)):
        for loop in _loops_in(frame.f_code.co_filename):
            is_in_this_function = loop.lines.start > frame.f_code.co_firstlineno and frame.f_lineno in loop.lines
            if is_in_this_function and (any_loop or loop.is_endless or loop.taking_lines):
                return loop, frame.f_lineno
    return None


@functools.cache
def _loops_in(path: str) -> list[Loop]:
    import ast

    try:
        with open(path, "rb") as file:
            tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return []
    loops = []
    for loop in ast.walk(tree):
        if isinstance(loop, ast.While):
            inner = list(ast.walk(loop))
            counts = any(isinstance(node, ast.Compare) for node in ast.walk(loop.test))
            is_left = any(isinstance(node, (ast.Break, ast.Return)) for node in inner)
            taking = tuple(_lines(node) for node in inner if isinstance(node, ast.Call) and _takes_a_job(node))
            loops.append(Loop(_lines(loop), not counts and not is_left, taking))
    return loops


def _lines(node: ast.While | ast.Call) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _takes_a_job(call: ast.Call) -> bool:
    """A queue's `get` needs no argument, unlike that of a mapping."""
    only_a_timeout = not call.args and all(keyword.arg == "timeout" for keyword in call.keywords)
    return getattr(call.func, "attr", "") == "get" and only_a_timeout
