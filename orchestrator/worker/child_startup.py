"""Taps the tools in any Python process that an agent starts. A `sitecustomize` on PYTHONPATH calls `begin`."""

from __future__ import annotations

import contextlib
import importlib
import os
import subprocess
import sys
import types

from . import at_start, background, background_channel, shadowing, taps, wire

_RUN_SCRIPT = "import _orch_worker.child_startup as startup; startup.run_script()"


def begin(slot: str, paths: list[str]) -> None:
    """Install the taps, and restore `paths`, the import path as Python made it. This module came from `slot`."""
    world = os.environ.get(wire.SERVICE_OF)
    if world:  # its calls are recorded by its world's proxy
        background.install()
        background_channel.open_for_service(world)
        at_start.run_modules()
    else:
        taps.install()
    sys.path[:] = [entry for entry in paths if entry != slot]
    ours = sys.modules.pop("sitecustomize")
    with contextlib.suppress(ImportError):
        importlib.import_module("sitecustomize")  # the one that ours hides, if any
    sys.modules.setdefault("sitecustomize", ours)
    shadowing.forget_shadowed_modules([*sys.path, os.path.dirname(os.path.abspath(sys.argv[0]))])
    # No loader compiles a main script, so one that holds a tool is started again through `run_script`.
    if taps.compile_tapped(sys.argv[0]):
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        os.execv(sys.executable, [sys.executable, *flags, "-c", _RUN_SCRIPT, *sys.argv])


def run_script() -> None:
    """Run the script that the arguments name as `__main__`, with its tools tapped."""
    del sys.argv[0]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(main.__file__)
    code = taps.compile_tapped(main.__file__)
    assert code is not None
    exec(code, vars(main))
