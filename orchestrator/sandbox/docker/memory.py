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
_before: WeakKeyDictionary[Channel, int] = WeakKeyDictionary()
_on_version_1: WeakSet[Link] = WeakSet()


@dataclass(frozen=True)
class LimitedLayout(Layout):
    """A sandbox that has a control group of its own, mounted in the usual place."""

    memory: int


def in_words(memory: int) -> str:
    return f"{memory / (1 << 20):,.0f} MB of memory (limits.memory)"


def _read(link: Link, name: str) -> str:
    with suppress(OSError):
        return str(link.request("get", path=f"{_CGROUP}/{name}", offset=0, size=4096).decode())
    return ""


def _count(text: str, name: str) -> int:
    found = re.search(rf"^{name} (\d+)$", text, re.MULTILINE)
    return int(found[1]) if found else 0


def _kills(link: Link, memory: int) -> int:
    """The kernel also counts a kill for the whole machine's shortage, so the group must have reached its own limit."""
    if link not in _on_version_1 and (events := _read(link, "memory.events")):
        return _count(events, "oom_kill") if _count(events, "oom") else 0
    _on_version_1.add(link)  # each read is a round trip through the engine
    kills = _count(_read(link, "memory/memory.oom_control"), "oom_kill")
    return kills if kills and int(_read(link, "memory/memory.max_usage_in_bytes") or 0) >= memory * 0.95 else 0


def watch_memory(link: Link, process: Channel) -> Callable[[], str]:
    """The function that this gives names the limit if, since this process was first watched, one was killed at it."""
    if not isinstance(link.layout, LimitedLayout):
        return lambda: ""
    memory = link.layout.memory
    before = _before[process] = _before[process] if process in _before else _kills(link, memory)
    return lambda: f"it used more than {in_words(memory)}" if _kills(link, memory) > before else ""
