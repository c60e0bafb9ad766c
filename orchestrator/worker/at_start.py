"""Runs the modules that kinds have given to `Runtime.run_at_start`."""

from __future__ import annotations

import os

from . import helper, wire


def run_modules() -> None:
    path = os.environ.get(wire.AT_START)
    if not path:
        return
    with open(path, "rb") as file:
        requests = wire.decode(file.read())
    for number, request in enumerate(requests):
        reply = helper.Modules(f"_orch_at_start_{number}").handle(request)
        if "error" in reply:
            raise RuntimeError(f"a kind's module failed as this process started: {reply['error']}: {reply['message']}")
