"""How a process inside reaches the core: through a pair of named pipes that the supervisor relays.

Unlike a socket, they work in every sandbox, in any descendant of the agent, and whatever the agent has done to the
`socket` module.
"""

from __future__ import annotations

import io
import os
from typing import Any, BinaryIO

from .failures import REPO

LEASE = os.path.join(os.path.dirname(REPO), "lease")


class _Answers(io.FileIO):
    """A pipe with no writer reads as ended, so this is its own writer until the supervisor is seen to be there."""

    def __init__(self, path: str) -> None:
        self._writer = io.FileIO(path, "r+")
        super().__init__(path)

    def readinto(self, buffer: Any) -> Any:
        size = super().readinto(buffer)
        self._writer.close()
        return size


def dial(route: str) -> tuple[int, BinaryIO]:
    """A descriptor to write to, and a file to read from."""
    name = f"{route}-{os.urandom(8).hex()}"
    up, down = (os.path.join(LEASE, name + suffix) for suffix in (".up", ".down"))
    os.mkfifo(up)
    os.mkfifo(down)
    ends = os.open(up, os.O_RDWR), io.BufferedReader(_Answers(down))
    with open(os.path.join(LEASE, "door"), "wb", buffering=0) as door:
        door.write(name.encode() + b"\n")
    return ends
