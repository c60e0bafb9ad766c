"""What a draft comes to. With `--json` these are its fields, which are added to and never removed."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator.errors import Exit

from .changes import FileChange


@dataclass(frozen=True)
class Dropped:
    """A scenario that was proposed and is not offered."""

    name: str
    reason: str


@dataclass(frozen=True)
class Covered:
    """Something that scenarios should test."""

    what: Literal["tool", "rule", "refusal"]
    name: str
    scenarios: list[str]
    """The proved scenarios that cover it."""


@dataclass(frozen=True)
class Conflict:
    """A disagreement between an exported definition and the repo."""

    tool: str
    detail: str


@dataclass
class Effort:
    """A model's part in a draft. The counts are those of this command."""

    model: str = ""
    stopped: str = ""
    reply: str = ""
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class Drafted:
    """What the user is shown and offered."""

    changes: list[FileChange] = field(default_factory=list)
    """The changes that are checked and not yet written."""
    notes: list[str] = field(default_factory=list)
    open_questions: list[dict[str, str]] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    coverage: list[Covered] = field(default_factory=list)
    effort: Effort = field(default_factory=Effort)
    status: Exit = Exit.PASSED
    error: str = ""
    """Why the draft is not whole, if it is not."""
