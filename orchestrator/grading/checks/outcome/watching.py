"""Watches an outcome after the agent has ended, until it has held long enough or has missed its deadline."""

import time
from collections.abc import Generator
from dataclasses import dataclass

from orchestrator.plugin import Aftermath, Event

from .readback import Readback
from .timeline import State, Timeline

_LEAST_GRACE = 2.0  # how long after a deadline a late effect is awaited, at least, to tell it from none
_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1


@dataclass(frozen=True)
class Move:
    """An event that added such a row or took one away."""

    event: Event
    step: int
    """1 or -1."""


@dataclass(frozen=True)
class Observation:
    readback: Readback
    timeline: Timeline
    aftermath: Aftermath
    """Its events are complete only once the watch has ended."""
    state: State
    trouble: str
    """Why the state is unknown, if it is."""

    @property
    def events(self) -> list[Event]:
        return [event for event in self.aftermath.events if self.readback.concerns(event.change)]

    @property
    def moves(self) -> list[Move]:
        return _moves(self.aftermath, self.readback)


def observe(aftermath: Aftermath, readback: Readback) -> Generator[float, None, Observation]:
    start = time.monotonic()
    timeline = _timeline(aftermath, readback)
    trouble = ""
    pause = _FIRST_PAUSE
    while True:
        reading = readback.read()
        trouble = reading.trouble or trouble
        if reading.count is None:
            timeline.see_nothing(time.monotonic() - start, readback.outcome.window)
        else:
            last_moved = max((move.event.seen - start for move in _moves(aftermath, readback)), default=None)
            timeline.see(reading.as_of - start, reading.count, last_moved)
        if timeline.state:
            break
        pause = min(pause * 1.5, _LONGEST_PAUSE)
        to_deadline = start + timeline.within - time.monotonic()
        yield min(pause, to_deadline) if to_deadline > 0 else pause

    # A stale readback is watched all the same, or the other checks would miss an effect that is on its way.
    if aftermath.is_stale:
        return Observation(readback, timeline, aftermath, "unknown", "the readback is stale (the fault stale_readback)")
    return Observation(readback, timeline, aftermath, timeline.state, trouble)


def _timeline(aftermath: Aftermath, readback: Readback) -> Timeline:
    outcome = readback.outcome
    # With no service running, nothing new can arrive; but a store may still take a row back, as by an expiry.
    within = outcome.within if aftermath.has_services or readback.lags else 0.0
    reached_a_tool = any(call.code != "not_run" for call in aftermath.calls)
    until = within
    if aftermath.has_services and reached_a_tool and not (aftermath.in_proof or aftermath.is_stale):
        until += max(within, _LEAST_GRACE)
    return Timeline(outcome.count, within, outcome.stable_for, until)


def _moves(aftermath: Aftermath, readback: Readback) -> list[Move]:
    moves = [Move(event, readback.step_of(event.change)) for event in aftermath.events]
    return [move for move in moves if move.step]
