"""Ports that are kept for a service which has not started yet."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import socket
import struct
from collections.abc import Container

_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION = 0x20080522
# In a new network namespace, Linux picks ports for others from 32768 to 60999. Well-known services are below those.
_NEVER_PICKED = range(61000, 65536)


def spare(taken: Container[int]) -> int:
    """Return a free port on the sandbox's own loopback.

    It is not held, as that would shut out a server without SO_REUSEADDR.
    """
    start = int.from_bytes(os.urandom(2), "big")
    for step in range(len(_NEVER_PICKED)):
        port = _NEVER_PICKED[(start + step) % len(_NEVER_PICKED)]
        if port not in taken:
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("127.0.0.1", port))
                return port
    raise OSError(errno.EADDRINUSE, "every port is taken")


def hold_low(ports: list[int]) -> dict[int, socket.socket]:
    """Bind ports under 1024, and give up the right to do so. One that cannot be bound fails later, for its world."""
    reserved = {}
    for port in ports:
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with contextlib.suppress(OSError):
            holder.bind(("127.0.0.1", port))
            reserved[port] = holder
    if ports:
        _drop_capabilities()
    return reserved


def _drop_capabilities() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for number in range(64):
        libc.prctl(_PR_CAPBSET_DROP, number, 0, 0, 0)  # fails only for numbers that this kernel does not have
    if libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)):
        raise OSError(ctypes.get_errno(), f"dropping capabilities: {os.strerror(ctypes.get_errno())}")
