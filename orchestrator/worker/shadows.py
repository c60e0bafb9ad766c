"""Lets a repo's own `token.py` or `queue.py` win over a module that only orch had loaded."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable

from .failures import in_repo

# Python loads these before it looks at any repo.
_FIRST = {*sys.builtin_module_names, "__main__", "abc", "codecs", "encodings", "io", "os", "site", "stat"}


def give_way(folders: Iterable[str]) -> None:
    """Forget the modules that these import paths have their own of. Our code keeps the ones that it imported."""
    loaded = {name.partition(".")[0] for name in sys.modules} - _FIRST
    theirs = set()
    for folder in folders:
        with contextlib.suppress(OSError):
            for name in os.listdir(folder) if in_repo(os.path.join(folder, "_")) else ():
                if name.endswith(".py") or (name in loaded and os.path.isfile(f"{folder}/{name}/__init__.py")):
                    theirs.add(name.removesuffix(".py"))
    for name in [name for name in sys.modules if name.partition(".")[0] in theirs & loaded]:
        del sys.modules[name]
