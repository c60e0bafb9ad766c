"""The files that are sent down a sandbox's stream as it starts: the worker, and every framework's inside modules."""

import importlib.util
import json
import marshal
import sys
from base64 import b64encode
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

from orchestrator import worker
from orchestrator.registry import installed
from orchestrator.worker import clock

from .clock import library

_WORKER = Path(worker.__file__).parent

# PEP 552: such bytecode is not compared with its source, whose modification time is new in every sandbox.
_UNCHECKED_HEADER = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)

# Every Python process that the agent starts runs this. The repo is taken off the import path meanwhile, as its modules
# could stand in for the standard library's.
_SITECUSTOMIZE = """\
import os, sys
folder, paths = os.path.dirname(__file__), sys.path[:]
sys.path[:] = [path for path in paths if not (path + "/").startswith(os.path.dirname(folder) + "/repo/")]
from _orch_worker import child_startup
child_startup.begin(folder, paths)
"""


def sources() -> dict[str, str]:
    """Return the text of each file, by its path within the sandbox's slot folder."""
    return {**_worker_sources(), **_framework_sources(), "sitecustomize.py": _SITECUSTOMIZE}


@cache
def _worker_sources() -> dict[str, str]:
    return {f"_orch_worker/{path.name}": path.read_text("utf-8") for path in _WORKER.glob("*.py")}


def _framework_sources() -> dict[str, str]:
    """Return the inside modules, and the list of frameworks that `worker/frameworks.py` reads."""
    registry = installed()
    folder_numbers: dict[Path, int] = {}  # two plugins may each have an `inside.py`
    files = {}
    listed = []
    for framework in registry.frameworks.values():
        modules = []
        for path in framework.inside:
            number = folder_numbers.setdefault(path.parent, len(folder_numbers))
            name = f"{number}/{path.name}"
            files[f"_orch_worker/inside/{name}"] = path.read_text("utf-8")
            modules.append(name)
        if modules or framework.converts_arguments:
            listed.append(
                {
                    "id": framework.id,
                    "provider": registry.providers[framework],
                    "packages": list(framework.packages),
                    "loaded_with": list(framework.loaded_with or framework.packages),
                    "modules": modules,
                    "converts_arguments": framework.converts_arguments,
                }
            )
    return {**files, "_orch_worker/inside/frameworks.json": json.dumps(listed)}


def clock_files(machine: str) -> dict[str, str]:
    """Return the clock's library in base64, by its path, if there is one for this processor."""
    content = library(machine)
    return {f"{clock.FOLDER}/{clock.LIBRARY}": b64encode(content).decode()} if content else {}


@cache
def compiled() -> dict[str, str]:
    """Return the worker's bytecode in base64, by path. Another version of Python ignores it.

    Compiling the worker would otherwise be most of a sandbox's start.
    """
    files = {}
    for path in _WORKER.glob("*.py"):
        code = SourceFileLoader(path.stem, str(path)).get_code(path.stem)
        name = f"_orch_worker/__pycache__/{path.stem}.{sys.implementation.cache_tag}.pyc"
        files[name] = b64encode(_UNCHECKED_HEADER + marshal.dumps(code)).decode()
    return files
