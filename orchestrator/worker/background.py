"""Waits for the work that a tool leaves running: timers, threads, tasks, jobs in pools and child processes.

Without this, a late write would be in a slow agent's changes and not in the solution's, which ends at once. The wait
must not hang on what never ends, so `stacks.py` tells a job from a worker that waits for one. A worker that pauses
between its rounds is given one more round. What cannot end in time is reported, and is not waited for.

Whatever starts while a tool is running is taken to be that tool's. A service has no taps, so there it is whatever
starts once the service is up.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from . import entries, reaper, stacks, subprocesses
from .failures import in_repo
from .stacks import Stack

_LONGEST_PERIOD = 2.0
"""A loop that no tool started, and that pauses for longer than this, keeps a schedule of its own."""
_STILL_TIME = 0.25
"""A loop that stays this long on one line, outside a pause, is waiting for its input."""
_WAKING_TIME = 0.5
_HANDLING = ("server.py", "handle_one_request")
_SHORTEST_STEP, _LONGEST_STEP = 0.001, 0.02

_plain_sleep = time.sleep
_running_tools: list[str] = []
_default_tool: str | None = None
"""In a service that is up, the empty name: its work is some tool's, but nothing says whose."""
_tools_of_tasks: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_tools_of_children: dict[int, str] = {}
_standing_tasks: weakref.WeakSet[Any] | None = None
"""The tasks that were there before any tool ran. None until one does."""
_standing_children: set[int] = set()


class _Start(NamedTuple):
    """How a thread came to be."""

    tool: str | None
    by_repo: bool
    time: float
    repeats: bool
    """Whether it is a timer that its own function has set again."""


class _Work(NamedTuple):
    tool: str | None
    what: str
    seconds: float = 0.0
    """It goes on for about this long, or longer."""


def install() -> None:
    plain_start = threading.Thread.start

    def start(self: Any) -> None:
        parent: Any = threading.current_thread()
        by_repo = in_repo(_caller().f_code.co_filename)
        repeats = isinstance(self, threading.Timer) and getattr(parent, "function", None) == self.function
        self._orch_start = _Start(_tool_behind(parent), by_repo, time.monotonic(), repeats)
        plain_start(self)

    threading.Thread.start = start  # type: ignore[method-assign]
    stacks.show_sleeps()


def _caller() -> FrameType:
    """Return the frame that called `Thread.start`, which orch has wrapped more than once."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


def _tool_behind(parent: threading.Thread) -> str | None:
    start: _Start | None = getattr(parent, "_orch_start", None)
    if start and start.by_repo and (start.tool is not None or not _running_tools):
        return start.tool
    return _running_tools[-1] if _running_tools else _default_tool


@contextlib.contextmanager
def during(tool: str) -> Iterator[None]:
    """Take what starts meanwhile to be this tool's."""
    if _standing_tasks is None:
        _note_what_stands()
    children_before = subprocesses.children()
    tasks_before = _tasks_of_this_loop()
    _running_tools.append(tool)
    try:
        yield
    finally:
        _running_tools.remove(tool)
        _tools_of_children.update(dict.fromkeys(subprocesses.children() - children_before, tool))
        _tools_of_tasks.update(dict.fromkeys(_tasks_of_this_loop() - tasks_before, tool))


def note_service_is_up() -> None:
    global _default_tool
    _default_tool = ""
    _note_what_stands()


def _note_what_stands() -> None:
    global _standing_tasks, _standing_children
    reaper.adopt_orphans()  # what a shell leaves behind is then a child too
    _standing_tasks = weakref.WeakSet(task for loop in _loops() for task in _tasks_of(loop))
    _standing_children = subprocesses.children()


def _tasks_of(loop: Any) -> set[Any]:
    return set(sys.modules["asyncio"].all_tasks(loop)) if loop else set()


def _tasks_of_this_loop() -> set[Any]:
    events = sys.modules.get("asyncio.events")
    return _tasks_of(events and (events._get_running_loop() or entries.own_loop()))


def _loops() -> set[Any]:
    """Return the worker's own event loop, and those that threads are running."""
    events = sys.modules.get("asyncio.events")
    if events is None:
        return set()
    loops = [entries.own_loop()]
    for top in sys._current_frames().values():
        for frame in stacks.of_thread(top):
            if stacks.place(frame) in (("base_events.py", "run_forever"), ("runners.py", "run")):
                owner = frame.f_locals.get("self")
                loops += [owner, getattr(owner, "_loop", None), frame.f_locals.get("loop")]
    return {loop for loop in loops if isinstance(loop, events.AbstractEventLoop)}


def is_possible() -> bool:
    """Whether anything but this thread is alive. If not, the core need not ask for a wait."""
    loop = entries.own_loop()
    has_threads = any(thread.name != "orch" for thread in threading.enumerate()[1:])
    return bool(has_threads or _tools_of_children or _tasks_of(loop) or (loop and (loop._scheduled or loop._ready)))


def wait(seconds: float, has_been_called: bool) -> list[list[str]]:
    """Wait for the background work. Return each piece that did not end, as its tool and a description.

    Until a tool `has_been_called`, no loop has anything to pick up, and none is given another round.
    """
    search = _Search(seconds, has_been_called)
    started = time.monotonic()
    last_at_work = started
    quiet_looks = 0
    while True:
        _let_others_run(min(_SHORTEST_STEP + (time.monotonic() - started) / 20, _LONGEST_STEP))
        is_waking = subprocesses.has_running_thread()
        found = search.look()
        now = time.monotonic()
        if any(work.seconds <= seconds for work in found):
            last_at_work = now
            quiet_looks = 0
        elif not is_waking or now - last_at_work > _WAKING_TIME:
            quiet_looks += 1
        # Twice, as a job is in nobody's stack while it passes from one thread to another.
        if quiet_looks == 2 or now - started > seconds:
            return [[work.tool or "", work.what] for work in found]


def _let_others_run(seconds: float) -> None:
    if entries.own_loop() and threading.current_thread() is threading.main_thread():
        entries.wait(sys.modules["asyncio"].sleep(seconds))
    else:
        _plain_sleep(seconds)


class _Search:
    """Looks for unfinished work, again and again during one wait."""

    def __init__(self, seconds: float, has_been_called: bool) -> None:
        self._seconds = seconds
        self._has_been_called = has_been_called
        self._started = time.monotonic()
        self._known_children = _standing_children if _default_tool == "" else subprocesses.children()
        self._first_pauses: dict[tuple[Any, int], Any] = {}
        self._have_come_round: set[Any] = set()
        self._lines: dict[Any, tuple[int, float]] = {}

    def look(self) -> list[_Work]:
        frames = sys._current_frames()
        threads = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
        found = [self._of_thread(thread, stacks.of_thread(frames.get(thread.ident or 0))) for thread in threads]
        for loop in _loops():
            found += [self._of_task(task) for task in _tasks_of(loop)]
            found += [_of_callback(loop, handle) for handle in list(getattr(loop, "_scheduled", ()))]
        for pid in subprocesses.children() - self._known_children:
            _tools_of_children.setdefault(pid, "")
        for pid, tool in list(_tools_of_children.items()):
            if subprocesses.is_at_work(pid):
                found.append(_Work(tool, f"the process `{subprocesses.command(pid)[-80:]}`"))
        return [work for work in found if work]

    def _of_thread(self, thread: Any, stack: Stack) -> _Work | None:
        start: _Start | None = getattr(thread, "_orch_start", None)
        places = [stacks.place(frame) for frame in stack]
        if start is None:  # the main thread, in which a simple server's handler may go on after it has answered
            handler = stack[: places.index(_HANDLING)] if _HANDLING in places else []
            return self._of_stack(thread, handler, "") if stacks.repo_frames(handler) else None
        if isinstance(thread, threading.Timer) and stacks.pause(stack) and len(stacks.repo_frames(stack)) == 0:
            return self._of_timer(thread, start)
        if _manages_unfinished_jobs(thread, stack):
            return _Work(start.tool, "a job in a pool of processes")
        is_job_in_a_pool = ("thread.py", "run") in places
        if is_job_in_a_pool and stacks.repo_frames(stack):  # the pool may be older than the job
            return self._of_stack(thread, stack, start.tool or "")
        if start.by_repo or is_job_in_a_pool or stacks.repo_frames(stack):
            return self._of_stack(thread, stack, start.tool)
        return None

    def _of_timer(self, timer: threading.Timer, start: _Start) -> _Work | None:
        has_come_round = start.repeats and timer.daemon and start.time > self._started
        if start.tool is None or not start.by_repo or has_come_round or timer.finished.is_set():
            return None
        what = f"a timer of {timer.interval:g}s for {_name(timer.function)}"
        return _Work(start.tool, what, start.time + timer.interval - self._started)

    def _of_task(self, task: Any) -> _Work | None:
        stack = stacks.of_task(task)
        tool = _tools_of_tasks.get(task)
        if any(frame.f_globals.get("__name__") == "starlette.background" for frame in stack):
            return _Work(tool, "a background task of the server", stacks.pause(stack) or 0)
        if not stacks.repo_frames(stack) and not (tool and stack and stacks.place(stack[-1])[1] == "to_thread"):
            return None
        is_standing = _standing_tasks is None or task in _standing_tasks
        if is_standing and not stacks.standing_loop(stack, any_loop=True):  # such as the one that runs a server
            return None
        return self._of_stack(task, stack, tool if tool or is_standing else _default_tool)

    def _of_stack(self, owner: Any, stack: Stack, tool: str | None) -> _Work | None:
        if not stack or stacks.waits_for_others(stack):
            return None
        innermost = (stacks.repo_frames(stack) or stack)[0]
        file, function = stacks.place(innermost)
        pause = stacks.pause(stack)
        work = _Work(tool, f"{function} at {file}:{innermost.f_lineno}", pause or 0)
        loop, line = stacks.standing_loop(stack, any_loop=tool is None) or (None, innermost.f_lineno)
        if loop is None and tool is not None:
            return work
        if loop and loop.taking_lines:
            return None if any(line in lines for lines in loop.taking_lines) else work
        # The rest goes round for ever, or may: of what no tool started, nothing is known.
        if owner in self._have_come_round or (loop and not self._has_been_called):
            return None
        if pause is None:
            return None if self._stands_still(owner, line) else work
        if self._first_pauses.setdefault((owner, line), stack[0]) is not stack[0]:  # each pause has a frame of its own
            self._have_come_round.add(owner)
        return work if pause <= (_LONGEST_PERIOD if tool is None else self._seconds) else None

    def _stands_still(self, owner: Any, line: int) -> bool:
        if owner not in self._lines or self._lines[owner][0] != line:
            self._lines[owner] = line, time.monotonic()
        return time.monotonic() - self._lines[owner][1] > _STILL_TIME


def _manages_unfinished_jobs(thread: Any, stack: Stack) -> bool:
    if getattr(thread, "pending_work_items", None):
        return True
    return any(stacks.place(frame) == ("pool.py", "_handle_results") and frame.f_locals["cache"] for frame in stack)


def _of_callback(loop: Any, handle: Any) -> _Work | None:
    """What `call_later` has set."""
    function = getattr(handle._callback, "func", handle._callback)
    code = getattr(function, "__code__", None)
    if handle.cancelled() or code is None or not in_repo(code.co_filename):
        return None
    return _Work(None, f"a call of {_name(function)} that is set for later", handle.when() - loop.time())


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", "a function"))
