"""Runs a kind's modules within the worker itself, for a world that lives in the agent's memory.

This is the sandbox's end of `Runtime.resident`. While the main thread is busy with the agent, a second one answers.
"""

from __future__ import annotations

import functools
import threading
import types
from typing import Any, BinaryIO

from . import entries, injection, pipes, wire
from .helper import Modules
from .relay import write_all
from .values import plain

_modules_by_world: dict[str, Modules] = {}


def handle(world: str, request: dict[str, Any]) -> dict[str, Any]:
    if not _modules_by_world:
        threading.Thread(target=_answer_meanwhile, args=pipes.connect("aside"), name="orch", daemon=True).start()
    if "sources" in request:
        provide = functools.partial(injection.worlds.__setitem__, world)
        agent = types.SimpleNamespace(find=entries.find, finish=entries.finish, plain=plain, provide=provide)
        _modules_by_world[world] = Modules(f"_orch_world_{world}", agent)
    return _modules_by_world[world].handle(request)


def _answer_meanwhile(outgoing: int, incoming: BinaryIO) -> None:
    for line in incoming:
        write_all(outgoing, wire.encode(handle(**wire.decode(line))))
