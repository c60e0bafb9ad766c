"""Test a tool-calling agent by what it does to real data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import (
        OrchError,
        WorldError,
        WorldQueryRejected,
        WorldReadOnly,
        WorldReservedName,
        WorldStateTooLarge,
        WorldUnavailable,
        WorldUsageError,
    )
    from .plugin.world import World
    from .project import Project, ScenarioInfo

__all__ = [
    "OrchError",
    "Project",
    "ScenarioInfo",
    "World",
    "WorldError",
    "WorldQueryRejected",
    "WorldReadOnly",
    "WorldReservedName",
    "WorldStateTooLarge",
    "WorldUnavailable",
    "WorldUsageError",
]


def __getattr__(name: str) -> Any:
    """Exports load on first use, so that `orch --help` imports none of the heavy libraries."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {"Project": "project", "ScenarioInfo": "project", "World": "plugin.world"}.get(name, "errors")
    return getattr(import_module(f"{__name__}.{home}"), name)
