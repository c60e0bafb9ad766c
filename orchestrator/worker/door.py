"""How a process inside reaches the core: through a pair of named pipes that the supervisor relays.

Unlike a socket, they work in every sandbox, in any descendant of the agent, and whatever the agent has done to the
`socket` module.
"""

from __future__ import annotations

import os
from typing import BinaryIO

from .failures import REPO

LEASE = os.path.join(os.path.dirname(REPO), "lease")


def dial(route: str) -> tuple[int, BinaryIO]:
    """A descriptor to write to, and a file to read from."""
    name = f"{route}-{os.urandom(8).hex()}"
    ends = []
    for suffix in (".up", ".down"):
        os.mkfifo(os.path.join(LEASE, name + suffix))
        ends.append(os.open(os.path.join(LEASE, name + suffix), os.O_RDWR))
    with open(os.path.join(LEASE, "door"), "wb", buffering=0) as door:
        door.write(name.encode() + b"\n")
    return ends[0], open(ends[1], "rb")
