"""What the converse phase of a trial returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from .results import Claim, Stop


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[str] = ()
    replies: Sequence[str] = ()
    """One for each message, unless the conversation broke off."""
    claim: Claim | None = None
    stopped: Stop | None = None
    failure: str = ""
    """How the agent broke off by its own fault."""
    error: str = ""
    """Why it broke off through no fault of its own."""
    error_is_reported: bool = False
    """Whether there is only the agent's own word for that error."""
    shows_calls: bool = True
    """False if the agent may have made calls that orch could not see."""
    log: str = ""
