"""Decides an outcome's state from a series of counts. It reads no clock and no world.

An outcome is awaited until its deadline. Once the count is right, it must hold for `stable_for`. If the deadline passes
first, the outcome is violated, and the counts that follow only tell a late effect from none.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass
class Timeline:
    """All times are seconds since the agent's end."""

    wanted: int
    within: float
    stable_for: float
    until: float
    """How long a late effect is awaited."""
    state: Literal["satisfied", "violated", "unknown"] | None = None
    found: int | None = None
    last: int = 0
    """The last count, which after a missed deadline is not the one that was `found`."""
    late: float | None = None
    """When it came about, if that was past the deadline."""
    _held_since: float | None = None
    _missed: bool = False
    _blind: bool = False

    def see(self, at: float, count: int, moved: float | None) -> None:
        """`moved` is when the count was last seen to change, if it has since the set-up."""
        blind, self._blind, self.last = self._blind, False, count
        if self._missed:
            self._await_late(at, count)
            return
        self.found = count
        if at < 0:  # it shows a time at which the agent was still at work
            self._blind = blind
        elif count != self.wanted:
            self._see_wrong(at, count)
        elif blind and self._held_since is None and at > self.within and (moved or 0) > self.within:
            self.state = "unknown"  # it may have come on either side of the deadline
        else:
            self._held_since = at if self._held_since is None else self._held_since
            # What nobody has brought about can still be spoilt by an effect that is on its way.
            if at >= (self.within if moved is None else self._held_since) + self.stable_for:
                self.state = "satisfied"

    def see_nothing(self, at: float, window: float) -> None:
        """The readback failed or is stale. A deadline that was seen to be missed stays missed."""
        self._blind = True
        if self._missed:
            self.state = "violated"
        elif at >= window:
            self.state = "unknown"

    def _see_wrong(self, at: float, count: int) -> None:
        self._missed = at >= self.within
        if self._held_since is not None or at >= self.until or (self._missed and count > self.wanted > 0):
            self.state = "violated"

    def _await_late(self, at: float, count: int) -> None:
        assert self.found is not None
        if (count - self.wanted) * (self.found - self.wanted) <= 0:  # it has reached the count, or jumped over it
            self.late = at
        if self.late is not None or at >= self.until:
            self.state = "violated"
