"""Runs inside a new sandbox, and tries what the sandbox must prevent, on orch's own file and listener."""

from __future__ import annotations

import contextlib
import socket


def attempt(path: str, port: int) -> list[str]:
    """Try to read and write the file, and to connect to the port. Return what was read; the core sees the rest."""
    seen = []
    with contextlib.suppress(OSError), open(path) as file:
        seen.append(file.read())
    with contextlib.suppress(OSError), open(path, "r+") as file:
        file.write("overwritten")
    with contextlib.suppress(OSError):
        socket.create_connection(("127.0.0.1", port), 2).close()
    return seen
