"""Watches outcomes after the agent has ended, until each has held long enough or has missed its deadline."""

import time
from collections.abc import Sequence
from typing import Literal

from orchestrator.lease.history import NEVER_RAN, Event
from orchestrator.lease.lease import Lease

from .readback import Readback
from .timeline import Timeline

_GRACE = 2.0  # the least time after a deadline for which a late effect is awaited, to tell it from none
_LONGEST_PAUSE = 0.1
_STALE = "the readback is stale (the fault stale_readback)"


class Watch:
    def __init__(self, lease: Lease, readback: Readback, patient: bool) -> None:
        self.readback = readback
        self.trouble = ""
        self._lease, outcome = lease, readback.outcome
        self._start = time.monotonic()
        self._stale = lease.recorder.injector.stale
        self._known: int | None = None
        # With no service running, nothing new can arrive; but a store may still take a row back, as by an expiry.
        within = outcome.within if lease.has_services or readback.lags else 0.0
        asked = any(call.fault not in NEVER_RAN for call in lease.recorder.calls)
        awaits = patient and lease.has_services and asked and not self._stale
        until = within + (max(within, _GRACE) if awaits else 0.0)
        self.timeline = Timeline(outcome.count, within, outcome.stable_for, until)

    @property
    def state(self) -> Literal["satisfied", "violated", "unknown"] | None:
        """A stale readback is watched all the same, or the other checks would miss an effect that is on its way."""
        return "unknown" if self._stale and self.timeline.state else self.timeline.state

    @property
    def events(self) -> list[Event]:
        assert self._lease.recorder.history
        events = self._lease.recorder.history.events[: self._known]
        return [event for event in events if self.readback.concerns(event.change)]

    @property
    def moves(self) -> list[tuple[Event, int]]:
        """The events that added such a row or took one away, each with 1 or -1."""
        fits = self.readback.fits
        steps = ((event, fits(event.change.after) - fits(event.change.before)) for event in self.events)
        return [(event, step) for event, step in steps if step]

    @property
    def to_deadline(self) -> float:
        return self._start + self.timeline.within - time.monotonic()

    def step(self, readable: bool) -> None:
        sight = self.readback.read(len(self.events) if readable else -time.monotonic_ns())
        if sight.count is None:
            self.timeline.see_nothing(time.monotonic() - self._start, self.readback.outcome.window)
        else:
            moved = max((event.seen - self._start for event, _ in self.moves), default=None)
            self.timeline.see(sight.as_of - self._start, sight.count, moved)
        self.trouble = _STALE if self._stale else sight.trouble or self.trouble

    def close(self) -> None:
        """What happens while other outcomes are still being watched is no part of this one."""
        assert self._lease.recorder.history
        self._known = len(self._lease.recorder.history.events)


def watch_all(lease: Lease, watches: Sequence[Watch]) -> None:
    pause = 0.005
    while watches:
        readable = lease.recorder.look() is not None
        for watch in watches:
            watch.step(readable)
        if settled := [watch for watch in watches if watch.state]:
            lease.recorder.look()  # a readback can show a change that came after the last look
        for watch in settled:
            watch.close()
        if watches := [watch for watch in watches if not watch.state]:
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            time.sleep(min([pause, *(left for watch in watches if (left := watch.to_deadline) > 0)]))
