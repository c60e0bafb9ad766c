"""Tells whether two machines run the same orch.

Versions alone would miss an edit, and file times differ between machines.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

from orchestrator.registry import installed
from orchestrator.sandbox.disk import file_digest, fingerprint


def _digest(origin: Path) -> str:
    """Fingerprint a module, or all of a package if `origin` is its `__init__.py`."""
    files = [origin]
    if origin.stem == "__init__":
        files = sorted(origin.parent.rglob("*.py"))
    return fingerprint([(path.relative_to(origin.parent).as_posix(), file_digest(path)) for path in files])


def identity() -> dict[str, str]:
    """Return a digest for each package of orch and of its plugins."""
    packages = {"orchestrator", *(plugin.__module__.partition(".")[0] for plugin in installed().providers)}
    origins = {name: getattr(sys.modules.get(name), "__file__", None) for name in packages}
    digests = {name: _digest(Path(origin)) for name, origin in origins.items() if origin}
    for framework in installed().frameworks.values():  # its inside modules may lie outside its package
        package = framework.__module__.partition(".")[0]
        digests[package] = fingerprint(digests.get(package), [file_digest(path) for path in framework.inside])
    return digests


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """Return the packages that both sides have, but with different code.

    A plugin that only one side has does no harm: a contract that needs it will not load.
    """
    return sorted(name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name])
