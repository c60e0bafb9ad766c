"""The time of day that everything in a lease tells: the agent, its processes and its worlds.

The clock is a distance from the real time. So it runs on by itself, and all that follow it agree to the microsecond,
however long each took to be told. Its followers are the sandbox and each server outside it. Either all of them can
follow or the clock is not set at all, as an agent and its database must never disagree about the date.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Follower = Callable[[timedelta], None]


class WorldClock:
    def __init__(self, start: datetime | None = None) -> None:
        """With no `start`, it is the machine's own clock, for a lease whose time cannot be set."""
        self.start = start
        """The instant at which the lease starts."""
        self.can_move = start is not None
        self._offset = start - datetime.now(UTC) if start else timedelta()
        self._followers: list[Follower] = []

    def now(self) -> datetime:
        return datetime.now(UTC) + self._offset

    def move_to(self, instant: datetime) -> None:
        """Make it this instant for everything in the lease, and let time run on from there. See `can_move`."""
        if not self.can_move:
            return
        self._offset = instant - datetime.now(UTC)
        for follower in self._followers:
            follower(self._offset)

    def add_follower(self, follower: Follower) -> None:
        if self.can_move:
            follower(self._offset)
            self._followers.append(follower)
