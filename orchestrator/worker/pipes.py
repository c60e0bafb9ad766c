"""How a process in the sandbox reaches the core: through a pair of named pipes that the supervisor relays.

Unlike a socket, they work in every sandbox, in any descendant of the agent, and whatever the agent has done to the
`socket` module. A process makes its pair, and writes their name to the one pipe that the supervisor listens on.
"""

from __future__ import annotations

import io
import os
from os import urandom  # the real one, which `luck.py` replaces later
from typing import Any, BinaryIO

from .failures import REPO

LEASE = os.path.join(os.path.dirname(REPO), "lease")
"""The folder for the files that last as long as one lease."""

LISTENER = "connections"
"""The name of the supervisor's pipe in that folder."""


class _Incoming(io.FileIO):
    """A pipe with no writer reads as ended, so this is its own writer until the supervisor is seen to be there."""

    def __init__(self, path: str) -> None:
        self._writer = io.FileIO(path, "r+")
        super().__init__(path)

    def readinto(self, buffer: Any) -> Any:
        size = super().readinto(buffer)
        self._writer.close()
        return size


def connect(route: str) -> tuple[int, BinaryIO]:
    """Connect to the part of the core that serves `route`. Return a descriptor to write to, and a file to read from."""
    name = f"{route}-{urandom(8).hex()}"
    up = os.path.join(LEASE, f"{name}.up")
    down = os.path.join(LEASE, f"{name}.down")
    os.mkfifo(up)
    os.mkfifo(down)
    outgoing = os.open(up, os.O_RDWR)
    incoming = io.BufferedReader(_Incoming(down))
    with open(os.path.join(LEASE, LISTENER), "wb", buffering=0) as listener:
        listener.write(name.encode() + b"\n")
    return outgoing, incoming
