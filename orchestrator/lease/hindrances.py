"""What the agent's processes report of things that stood in their way. None of it reached a tool or a world."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator.records.data import Call


@dataclass(frozen=True)
class Missing:
    """A package or an environment variable, for want of which the repo's code raised or gave up."""

    kind: Literal["module", "setting"]
    name: str
    where: str
    """The file and line, if the repo's own code asked for it."""
    calls_before: int


@dataclass
class Hindrances:
    missing: list[Missing] = field(default_factory=list)
    rejected_calls: list[Call] = field(default_factory=list)
    """The calls that a framework turned down, each under the framework's name if its tool is not tapped."""
    models: list[str] = field(default_factory=list)
    """The blocked addresses to which a request for a model was being sent."""
    possible_models: list[str] = field(default_factory=list)
    """The blocked addresses that were tried, for an unseen purpose, by a process that can speak to a model."""
