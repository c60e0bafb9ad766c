"""The time of day that everything in a lease tells: the agent, its processes and its worlds."""

from datetime import UTC, datetime


class WorldClock:
    """The machine's own clock, for a lease whose time cannot be set."""

    can_move = False

    def now(self) -> datetime:
        return datetime.now(UTC)

    def move_to(self, instant: datetime) -> None:
        """Make it this instant for everything in the lease, and let time run on from there. See `can_move`."""
