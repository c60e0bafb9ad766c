"""Watches outcomes after the agent has ended, until each has held long enough or has missed its deadline."""

import time
from collections.abc import Sequence
from typing import Literal

from orchestrator.lease.history import Event
from orchestrator.lease.lease import Lease

from .readback import Readback, Sight

_GRACE = 2.0  # the least time after a deadline for which a late effect is awaited, to tell it from none
_LONGEST_PAUSE = 0.1


class Watch:
    def __init__(self, lease: Lease, readback: Readback, patient: bool) -> None:
        self.readback = readback
        self.state: Literal["satisfied", "violated", "unknown"] | None = None
        self.found: int | None = None
        self.late: float | None = None
        """How long after the agent's end it came to hold, if that was past the deadline."""
        self.trouble = ""
        self._lease, self._outcome = lease, readback.outcome
        self._start = time.monotonic()
        self._since: float | None = None
        self._last = 0.0
        # With no service running, nothing new can arrive; but a store may still take a row back, as by an expiry.
        self._within = self._outcome.within if lease.has_services or readback.lags else 0.0
        awaits = patient and lease.has_services and bool(lease.recorder.calls)
        self._until = self._within + (max(self._within, _GRACE) if awaits else 0.0)

    @property
    def events(self) -> list[Event]:
        assert self._lease.recorder.history
        return [event for event in self._lease.recorder.history.events if self.readback.concerns(event.change)]

    @property
    def moves(self) -> list[tuple[Event, int]]:
        """The events that added such a row or took one away, each with 1 or -1."""
        fits = self.readback.fits
        steps = ((event, fits(event.change.after) - fits(event.change.before)) for event in self.events)
        return [(event, step) for event, step in steps if step]

    def step(self, readable: bool) -> None:
        sight = self.readback.read(len(self.events) if readable else -time.monotonic_ns())
        if self._lease.recorder.injector.stale:
            self.state, self.trouble = "unknown", "the readback is stale (the fault stale_readback)"
        elif sight.count is None:
            self.trouble = sight.trouble
            if time.monotonic() - self._start >= self._outcome.window:
                self.state = "unknown"
        else:
            self.trouble = ""
            self._see(sight)

    def _see(self, sight: Sight) -> None:
        wanted, at = self._outcome.count, sight.as_of - self._start
        missed = self.found is not None and self._since is None and self._last > self._within
        self._last = at
        if missed:  # only the diagnosis is still open
            self.late = at if sight.count == wanted else None
            self.state = "violated" if self.late or at >= self._until else None
            return
        self.found = sight.count
        if at < 0:  # it shows a time at which the agent was still at work
            return
        if sight.count == wanted:
            self._since = at if self._since is None else self._since
            # What nobody has brought about can still be spoilt by an effect that is on its way.
            end = (self._since if self.moves else self._within) + self._outcome.stable_for
            self.state = "satisfied" if at >= end else None
        elif self._since is not None or at >= (self._within if (sight.count or 0) > wanted > 0 else self._until):
            self.state = "violated"


def watch_all(lease: Lease, watches: Sequence[Watch]) -> None:
    pause = 0.005
    while True:
        readable = lease.recorder.look() is not None
        for watch in watches:
            if watch.state is None:
                watch.step(readable)
        if all(watch.state for watch in watches):
            return
        time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
