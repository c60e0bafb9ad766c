"""Clocks that a test controls, so that no result depends on how busy the machine is."""

import threading
import time
import uuid
from contextlib import suppress
from types import SimpleNamespace

from support import wait_until

from orchestrator.grading import watching
from orchestrator.grading.checks.outcome import readback
from orchestrator.grading.checks.outcome import watching as outcome_watching
from orchestrator.lease import clocks, history, processes, recorder
from orchestrator.lease.slot import SlotPool

# A module for the repo under test. `after` has a service do something once the watch's clock has moved on that far.
SCHEDULE = """
import os, sched, threading, time, uuid
from pathlib import Path

ASKED, REACHED = Path(os.environ["TMPDIR"], "clock-asked"), Path(os.environ["TMPDIR"], "clock-reached")
now = 0.0
planned = sched.scheduler(lambda: now, lambda seconds: None)


def after(seconds, action):
    planned.enter(seconds, 0, action)
    if not REACHED.exists():
        REACHED.touch()
        threading.Thread(target=follow_the_clock, daemon=True).start()


def follow_the_clock():
    global now
    while True:
        asked = ASKED.read_text() if ASKED.exists() else ""
        if asked.endswith(";") and asked != REACHED.read_text():
            now = max(now, float(asked.split()[0]))
            planned.run(blocking=False)
            REACHED.write_text(asked)
        time.sleep(0.002)


def advance_to(seconds):
    asked = f"{seconds} {uuid.uuid4().hex};"
    ASKED.write_text(asked)
    while REACHED.exists() and REACHED.read_text() != asked:
        time.sleep(0.002)
"""


def _supply(monkeypatch, modules, **functions):
    """Replace some functions of `time` in these modules."""
    clock = SimpleNamespace(**{**vars(time), **functions})
    for module in modules:
        monkeypatch.setattr(module, "time", clock)


def skipping_clock(monkeypatch):
    """Return a function that makes seconds pass at once, for the limits on an agent and its tools."""
    skipped = []
    _supply(monkeypatch, [clocks, processes, recorder], monotonic=lambda: time.monotonic() + sum(skipped))
    return skipped.append


class _WatchClock(threading.local):
    """The time in the lease that this thread holds. It moves only when orch pauses between looks at an outcome."""

    def __init__(self):
        self.now = 0.0
        self.slots = []

    def sleep(self, seconds):
        self.now += max(seconds, 0.001)
        link = self.slots[-1].link
        folder = link.layout.env["TMPDIR"]

        def reached():
            with suppress(FileNotFoundError):
                return link.request("get", path=f"{folder}/clock-reached", offset=0, size=100)
            return None

        if reached() is not None:  # a service has planned something, and must do what is due before the next look
            asked = f"{self.now:012.6f} {uuid.uuid4().hex};".encode()
            link.put(f"{folder}/clock-asked", [asked])
            assert wait_until(lambda: reached() == asked)


def watch_outcomes_on_a_test_clock(monkeypatch):
    """Make deadlines and the effects that `SCHEDULE` plans follow one clock, on which all work takes no time."""
    clock = _WatchClock()
    take, give_back = SlotPool.take, SlotPool.give_back

    def take_and_note(pool):
        clock.slots.append(take(pool))
        clock.now = 0.0
        return clock.slots[-1]

    def give_back_and_forget(pool, slot, sound):
        clock.slots.remove(slot)
        give_back(pool, slot, sound)

    monkeypatch.setattr(SlotPool, "take", take_and_note)
    monkeypatch.setattr(SlotPool, "give_back", give_back_and_forget)
    modules = [watching, outcome_watching, readback, history]
    _supply(monkeypatch, modules, monotonic=lambda: clock.now, sleep=clock.sleep)
