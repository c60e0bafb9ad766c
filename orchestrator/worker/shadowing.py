"""Lets a repo's own `token.py` or `queue.py` win over a module of that name which only orch had loaded."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from .failures import in_repo

# Python loads these before it looks at any repo.
_NEVER_SHADOWED = {*sys.builtin_module_names, "__main__", "abc", "codecs", "encodings", "io", "os", "site", "stat"}


def forget_shadowed_modules(import_paths: Iterable[str]) -> None:
    """Remove from `sys.modules` what the repo has its own of. The worker's code keeps the ones that it imported."""
    loaded = {name.partition(".")[0] for name in sys.modules} - _NEVER_SHADOWED
    shadowed = set()
    for folder in import_paths:
        if in_repo(os.path.join(folder, "_")):  # the repo's own root counts too
            shadowed |= _modules_in(folder, loaded)
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed:
            del sys.modules[name]


def _modules_in(folder: str, names: set[str]) -> set[str]:
    """Return those of the names that are modules or packages in the folder."""
    try:
        entries = os.listdir(folder)
    except OSError:
        return set()
    modules = {entry.removesuffix(".py") for entry in entries if entry.endswith(".py")}
    packages = {name for name in names.intersection(entries) if os.path.isfile(f"{folder}/{name}/__init__.py")}
    return (modules & names) | packages
