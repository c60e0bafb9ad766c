"""Tells a process that was killed for passing `limits.memory` from one that was killed for any other reason."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary, WeakSet

from ..base import Layout
from ..channel import Channel
from ..link import Link

_CGROUP = "/sys/fs/cgroup"
_kills_at_start: WeakKeyDictionary[Channel, int] = WeakKeyDictionary()
_on_cgroup_v1: WeakSet[Link] = WeakSet()


@dataclass(frozen=True)
class LimitedLayout(Layout):
    """The layout of a sandbox that has a control group of its own, mounted in the usual place."""

    memory: int


def in_words(memory: int) -> str:
    return f"{memory / (1 << 20):,.0f} MB of memory (limits.memory)"


def _read_cgroup_file(link: Link, name: str) -> str:
    """Return a file of the sandbox's control group, or an empty string if there is no such file."""
    with suppress(OSError):
        return str(link.request("get", path=f"{_CGROUP}/{name}", offset=0, size=4096).decode())
    return ""


def _counter(text: str, name: str) -> int:
    found = re.search(rf"^{name} (\d+)$", text, re.MULTILINE)
    return int(found[1]) if found else 0


def _kills(link: Link, memory: int) -> int:
    """Count the processes that were killed at the limit.

    The kernel also counts a kill when the whole machine is short of memory, so the group must have reached its own
    limit as well.
    """
    if link not in _on_cgroup_v1:
        events = _read_cgroup_file(link, "memory.events")
        if events:
            reached_limit = _counter(events, "oom") > 0
            return _counter(events, "oom_kill") if reached_limit else 0
        _on_cgroup_v1.add(link)  # remembered, as each read is a round trip through the engine
    kills = _counter(_read_cgroup_file(link, "memory/memory.oom_control"), "oom_kill")
    if kills == 0:
        return 0
    peak = int(_read_cgroup_file(link, "memory/memory.max_usage_in_bytes") or 0)
    return kills if peak >= memory * 0.95 else 0


def watch_memory(link: Link, process: Channel) -> Callable[[], str]:
    """Return a function that says whether the limit has killed anything since this process was first watched.

    That function returns the reason in words, or an empty string if nothing was killed.
    """
    if not isinstance(link.layout, LimitedLayout):
        return lambda: ""
    memory = link.layout.memory
    if process not in _kills_at_start:
        _kills_at_start[process] = _kills(link, memory)
    kills_at_start = _kills_at_start[process]

    def explain_kill() -> str:
        if _kills(link, memory) > kills_at_start:
            return f"it used more than {in_words(memory)}"
        return ""

    return explain_kill
