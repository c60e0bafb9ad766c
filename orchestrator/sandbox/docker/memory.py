"""Tells a process that was killed for passing `limits.memory` from one that was killed for any other reason."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..base import Layout
from ..link import Link

_CGROUP = "/sys/fs/cgroup"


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
    if events := _read(link, "memory.events"):
        return _count(events, "oom_kill") if _count(events, "oom") else 0
    kills = _count(_read(link, "memory/memory.oom_control"), "oom_kill")
    return kills if kills and int(_read(link, "memory/memory.max_usage_in_bytes") or 0) >= memory * 0.95 else 0


def watch_memory(link: Link) -> Callable[[], str]:
    """The function that this gives names the limit if, from now on, a process is killed for passing it."""
    if not isinstance(link.layout, LimitedLayout):
        return lambda: ""
    memory = link.layout.memory
    before = _kills(link, memory)
    return lambda: f"it used more than {in_words(memory)}" if _kills(link, memory) > before else ""
