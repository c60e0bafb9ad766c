"""What the checks on calls and on replies share."""

from pydantic import Field

from orchestrator.plugin import Check


class TurnCheck(Check):
    """A check on the conversation, or on one turn of it."""

    reads_world = False

    turn: int | None = Field(None, ge=1)
    """Only this turn of a conversation, from 1."""

    @property
    def in_turn(self) -> str:
        return f" in turn {self.turn}" if self.turn else ""

    def title(self) -> str:
        return super().title() + self.in_turn
