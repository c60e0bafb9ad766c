"""Decides an outcome's state from a series of counts. It reads no clock and no world.

An outcome is awaited until its deadline. Once the count is right, it must hold for `stable_for`. If the deadline passes
first, the outcome is violated, and the counts that follow only tell a late effect from none.
"""

from dataclasses import dataclass
from typing import Literal

State = Literal["satisfied", "violated", "unknown"]


@dataclass
class Timeline:
    """All times are seconds since the agent's end."""

    wanted: int
    within: float
    stable_for: float
    until: float
    """How long a late effect is awaited."""
    state: State | None = None
    """None until it is settled."""
    found: int | None = None
    last: int = 0
    """The last count, which after a missed deadline is not the one that was `found`."""
    late: float | None = None
    """When it came about, if that was past the deadline."""
    _held_since: float | None = None
    _missed_deadline: bool = False
    _has_gap: bool = False
    """Whether a readback has failed since the last one that showed the world after the agent's end."""

    def see(self, at: float, count: int, moved: float | None) -> None:
        """Take a count. `moved` is when it was last seen to change, if it has since the set-up."""
        self.last = count
        if self._missed_deadline:
            self._await_late_effect(at, count)
            return
        self.found = count
        if at < 0:  # it shows a time at which the agent was still at work
            return
        if count == self.wanted:
            self._see_right_count(at, moved)
        else:
            self._see_wrong_count(at, count)
        self._has_gap = False

    def see_nothing(self, at: float, window: float) -> None:
        """Take a readback that failed or is stale. A deadline that was seen to be missed stays missed."""
        self._has_gap = True
        if self._missed_deadline:
            self.state = "violated"
        elif at >= window:
            self.state = "unknown"

    def _see_right_count(self, at: float, moved: float | None) -> None:
        if self._held_since is None:
            if self._has_gap and at > self.within and (moved or 0) > self.within:
                self.state = "unknown"  # it may have come on either side of the deadline
                return
            self._held_since = at
        # A count that nobody has brought about can still be spoilt by an effect that is on its way.
        stable_from = self.within if moved is None else self._held_since
        if at >= stable_from + self.stable_for:
            self.state = "satisfied"

    def _see_wrong_count(self, at: float, count: int) -> None:
        self._missed_deadline = at >= self.within
        was_taken_back = self._held_since is not None
        is_overdone = self._missed_deadline and count > self.wanted > 0
        if was_taken_back or is_overdone or at >= self.until:
            self.state = "violated"

    def _await_late_effect(self, at: float, count: int) -> None:
        assert self.found is not None
        if (count - self.wanted) * (self.found - self.wanted) <= 0:  # it has reached the count, or jumped over it
            self.late = at
        if self.late is not None or at >= self.until:
            self.state = "violated"
