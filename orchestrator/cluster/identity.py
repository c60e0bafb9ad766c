"""Tells whether two machines run the same orch.

Versions alone would miss an edit, and file times differ between machines.
"""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.registry import installed
from orchestrator.sandbox.disk import file_digest, fingerprint


def identity() -> dict[str, str]:
    """Return a digest for each package of orch and of its plugins."""
    return {name: _digest(files) for name, files in installed().source_files().items()}


def _digest(files: list[Path]) -> str:
    """The files' folders differ between machines, so only their names and their order count."""
    return fingerprint([(path.name, file_digest(path)) for path in files])


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """Return the packages that both sides have, but with different code.

    A plugin that only one side has does no harm: a contract that needs it will not load.
    """
    return sorted(name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name])
