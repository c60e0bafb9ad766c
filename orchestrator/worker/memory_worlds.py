"""A kind's modules within the worker itself, for a world that lives in the agent's memory.

While the main thread is busy with the agent, a second one answers for them.
"""

from __future__ import annotations

import functools
import threading
import types
from typing import Any

from . import context, entries, wire
from .door import dial
from .helper import Modules
from .relay import write_all
from .values import plain

_residents: dict[str, Modules] = {}


def handle(world: str, request: dict[str, Any]) -> dict[str, Any]:
    if not _residents:
        threading.Thread(target=_answer_aside, args=dial("aside"), name="orch", daemon=True).start()
    if "sources" in request:
        provide = functools.partial(context.worlds.__setitem__, world)
        agent = types.SimpleNamespace(find=entries.find, finish=entries.finish, plain=plain, provide=provide)
        _residents[world] = Modules(f"_orch_resident_{world}", agent)
    return _residents[world].handle(request)


def _answer_aside(outgoing: int, incoming: Any) -> None:
    for line in incoming:
        write_all(outgoing, wire.encode(handle(**wire.decode(line))))
