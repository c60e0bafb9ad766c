"""Lets the core wait for the background work of a process that is not the worker: a command, a server or a service."""

from __future__ import annotations

import atexit
import os
import threading
from typing import BinaryIO

from . import background, pipes, wire
from .relay import write_all

_channel: tuple[int, BinaryIO] | None = None
_lock = threading.Lock()


def open_for_service(world: str) -> None:
    """A server may fork its workers, and each needs a channel of its own."""
    open_once(world)
    os.register_at_fork(after_in_child=lambda: open_once(world))


def open_once(world: str = "") -> None:
    """`world` is the one whose service this process is part of, if any."""
    global _channel
    with _lock:
        if _channel:
            return
        outgoing, incoming = _channel = pipes.connect("background")
        write_all(outgoing, wire.encode({"world": world}))
        seconds = wire.decode(incoming.readline())["seconds"]  # once this has come, the core knows of the process
    threading.Thread(target=_answer, args=(outgoing, incoming, seconds, world), name="orch", daemon=True).start()
    if not world:
        atexit.register(_wait_at_exit, os.getpid(), outgoing, seconds)


def _answer(outgoing: int, incoming: BinaryIO, seconds: float, world: str) -> None:
    # Not through the buffer, whose lock Python would need in order to exit.
    while request := os.read(incoming.fileno(), 1 << 10):
        has_been_called = wire.decode(request)["has_been_called"]
        unfinished = background.wait(seconds, has_been_called)
        if world:
            background.note_service_is_up()
        write_all(outgoing, wire.encode({"unfinished": unfinished, "is_answer": True}))


def _wait_at_exit(pid: int, outgoing: int, seconds: float) -> None:
    if pid == os.getpid() and background.is_possible():
        write_all(outgoing, wire.encode({"unfinished": background.wait(seconds, True), "is_answer": False}))


def _forget() -> None:
    """A forked process must not keep its parent's channel open, or the core would wait for a parent that has gone."""
    global _channel, _lock
    _lock = threading.Lock()
    if _channel:
        os.close(_channel[0])
        _channel = None


os.register_at_fork(after_in_child=_forget)
