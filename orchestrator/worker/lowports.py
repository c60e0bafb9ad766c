"""Ports under 1024. The supervisor starts with the right to bind them, and gives it up before it runs anything else."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import struct

_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION = 0x20080522


def reserve(ports: list[int]) -> dict[int, socket.socket]:
    """Sockets that are bound and not yet listening. One that is left out fails later, for the world that wants it."""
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
