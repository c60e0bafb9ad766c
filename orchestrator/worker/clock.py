"""The sandbox's side of the moved clock: every process preloads one library, which reads its offset from a file."""

from __future__ import annotations

import contextlib
import os

FOLDER = "_clock"
"""Within the slot's folder."""
LIBRARY = "orch-clock.so"
OFFSET = "offset"

_PATH = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), FOLDER, LIBRARY)


def is_loaded() -> bool:
    """A static Python ignores the library, and a folder that is mounted `noexec` refuses it."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        return LIBRARY.encode() in maps.read()
    return False


def with_library(env: dict[str, str]) -> dict[str, str]:
    """Return the variables of a process that is to follow the clock."""
    return {**env, "LD_PRELOAD": ":".join(filter(None, [_PATH, env.get("LD_PRELOAD")]))}
