"""The worker's files, as they are sent down the stream."""

import importlib.util
import marshal
import sys
from base64 import b64encode
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

from orchestrator import worker

_FOLDER = Path(worker.__file__).parent
_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)  # PEP 552: not compared with a source whose time is new
_SITECUSTOMIZE = """\
import os, sys
folder, paths = os.path.dirname(__file__), sys.path[:]
sys.path[:] = [path for path in paths if not (path + "/").startswith(os.path.dirname(folder) + "/repo/")]
from _orch_worker import startup
startup.begin(folder, paths)
"""


@cache
def sources() -> dict[str, str]:
    files = {f"_orch_worker/{path.relative_to(_FOLDER)}": path.read_text("utf-8") for path in _FOLDER.rglob("*.py")}
    return {**files, "sitecustomize.py": _SITECUSTOMIZE}


@cache
def compiled() -> dict[str, str]:
    """Compiling the worker would be most of a sandbox's start. Another version of Python ignores these."""
    files = {}
    for path in _FOLDER.rglob("*.py"):
        code = SourceFileLoader(path.stem, str(path)).get_code(path.stem)
        name = path.relative_to(_FOLDER).parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}.pyc"
        files[f"_orch_worker/{name}"] = b64encode(
            importlib.util.MAGIC_NUMBER + _UNCHECKED + marshal.dumps(code)
        ).decode()
    return files
