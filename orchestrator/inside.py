"""The API for a framework's inside modules, which run in the sandbox. See `Framework.inside`.

orch is not installed there, but `from orchestrator.inside import ...` works all the same. It is the only form of import
from orch that does.
"""

from orchestrator.worker.api import (
    AdaptedTool,
    Adapter,
    AgentOptions,
    Entrance,
    Invalid,
    Unreachable,
    annotations_of,
    enter,
    finish,
    in_repo,
    text_of,
)

__all__ = [
    "AdaptedTool",
    "Adapter",
    "AgentOptions",
    "Entrance",
    "Invalid",
    "Unreachable",
    "annotations_of",
    "enter",
    "finish",
    "in_repo",
    "text_of",
]
