"""A run's workers: admitting each as it joins, and knowing which are left."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from orchestrator.errors import OrchError
from orchestrator.plugin.reporters import Reporter
from orchestrator.wording import count

from .archive import RunArchive
from .connection import Line, Scheduler
from .identity import differences, identity
from .messages import Lost, Ready, Unfit

POLL = 0.25
_STARTS = 3


@dataclass(eq=False)
class Hand:
    address: str
    threads: int
    line: Line
    admission: Future[Ready]
    ready: bool = False
    running: dict[Future[Any], Any] = field(default_factory=dict)


class Crew:
    def __init__(
        self, scheduler: Scheduler, parcel: RunArchive, reporter: Reporter, on_ready: Callable[[Ready], None]
    ) -> None:
        self._scheduler, self._parcel, self._reporter, self._on_ready = scheduler, parcel, reporter, on_ready
        self._identity = identity()
        self.hands: dict[str, Hand] = {}
        self.is_current = False
        """False from a loss until the scheduler has been asked again, as the lost one may come straight back."""
        self._refused: dict[str, str] = {}
        self._false_starts: Counter[str] = Counter()
        self._met: set[str] = set()
        self._any_was_ready, self._most = False, 1
        self._polled, self._manned = 0.0, time.monotonic()

    async def _admit(self, line: Line) -> Ready:
        await line.start()
        if different := differences(self._identity, await line.ask("identify")):
            raise Unfit(f"its orch differs from this one, in {', '.join(different)}. Install the same on both.")
        for offset, piece in self._parcel.pieces():
            await line.ask("receive", offset, piece)
        ready: Ready = await line.ask("open", self._parcel.terms)
        return ready

    def muster(self, wake: Callable[[Future[Any]], None]) -> list[Hand]:
        """Takes on the workers that have joined, and gives those that have gone."""
        for hand in [one for one in self.hands.values() if not one.ready and one.admission.done()]:
            self._settle(hand)
        if time.monotonic() - self._polled < POLL:
            return []
        present, self._polled = self._scheduler.workers(), time.monotonic()
        self.is_current = True
        for address in sorted(present.keys() - self.hands.keys() - self._refused.keys()):
            line = Line(self._scheduler, address)
            self._met.add(address)
            self.hands[address] = Hand(address, present[address], line, self._scheduler.begin(self._admit(line)))
            self.hands[address].admission.add_done_callback(wake)
        self._require_someone()
        return [hand for hand in self.hands.values() if hand.address not in present]

    def _settle(self, hand: Hand) -> None:
        try:
            ready = hand.admission.result()
        except Lost as why:
            self.lose(hand, str(why))
        except Unfit as why:
            self._refuse(hand, str(why))
        else:
            hand.ready = self._any_was_ready = True
            self._on_ready(ready)
            held = f"{ready.sandbox} ({ready.isolation.replace('none', 'no isolation')})"
            self._reporter.note(f"The worker {hand.address} is ready: {held}, {count(hand.threads, 'thread')}.")

    def _refuse(self, hand: Hand, why: str) -> None:
        self._release(hand)
        self._refused[hand.address] = why
        self._reporter.note(f"The worker {hand.address} gets no trials: {why}")

    def lose(self, hand: Hand, why: str) -> None:
        """If Dask still has it, it is admitted afresh."""
        self.is_current = False
        self._false_starts[hand.address] += not hand.ready
        if self._false_starts[hand.address] >= _STARTS:
            self._refuse(hand, f"it was lost {_STARTS} times before it was ready ({why}). See its log.")
            return
        self._release(hand)
        held = f" It had {count(len(hand.running), 'trial')}." * bool(hand.running)
        self._reporter.note(f"The worker {hand.address} was lost: {why}.{held}")

    def _release(self, hand: Hand) -> None:
        del self.hands[hand.address]
        for future in (hand.admission, *hand.running):
            future.cancel()
        hand.line.drop()

    def _require_someone(self) -> None:
        # Workers that die as they are admitted, and come back at new addresses, would go on for ever.
        self._most = max(self._most, len(self.hands))
        crashing = not self._any_was_ready and self._false_starts.total() >= _STARTS * self._most
        if self.hands and not crashing:
            self._manned = time.monotonic()
            return
        patience, address = self._scheduler.patience, self._scheduler.address
        waited = time.monotonic() - self._manned > patience
        if crashing or (self._refused and (waited or not self._any_was_ready)):
            reasons = "".join(f"\n  {name}: {why}" for name, why in self._refused.items())
            reasons = reasons or " They are lost before they are ready. See their logs."
            raise OrchError(f"no worker of {address} can run these trials.{reasons}")
        if waited:
            raise OrchError(
                f"the Dask scheduler at {address} has had no workers for {patience:g} s. Start one with "
                f"`dask worker {address}`, then go on with --resume."
            )

    def close(self) -> None:
        for hand in list(self.hands.values()):
            self._release(hand)
        self._scheduler.clear(self._met)
