"""What the turn loop needs of a way to reach an agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.lease.lease import Lease
from orchestrator.records.data import Ending


class Driver(ABC):
    """Carries one conversation's messages to an agent, and its answers back.

    `start` and `ask` say whose fault a failure is by what they raise: `OverLimit`, `Died` or `Failed` for the agent's
    own, and `NotItsFault` for any other. The agent's calls go to the lease's recorder.
    """

    limit_phrase = "the agent was stopped"
    """What becomes of the agent when it passes a limit."""

    def __init__(self, lease: Lease, agent: AgentEntry) -> None:
        self.lease = lease
        self.agent = agent

    @abstractmethod
    def start(self) -> None:
        """Get the agent ready for its first message. This takes none of `limits.time`."""

    @abstractmethod
    def ask(self, messages: Sequence[str], replies: Sequence[str]) -> Any:
        """Send the last of the messages. Return the reply, or a mapping with `reply`, `claim` or `error`."""

    @abstractmethod
    def stop(self, unfinished: Ending, spare_services: bool) -> str:
        """End the agent, and record its open calls as `unfinished`. Return the end of what it printed."""

    @property
    def shows_calls(self) -> bool:
        """Whether a call, had the agent made one, would have been recorded."""
        return True

    def outage(self) -> str:
        """Return an outage outside the agent that would explain a crash, if there was one."""
        return ""

    def hide(self, complaint: str) -> str:
        """Return a complaint without any credential that it may quote."""
        return complaint
