"""Deals a run's trials out to its workers, and takes each result once.

Every task is pinned to a worker that has been admitted. Left to itself, Dask would move a lost worker's trials to one
that has run no canary, so running them again is done here. A worker holds no more trials than it has threads.
"""

import json
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.contract.document import shown
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.models.recordings import RecordingFile
from orchestrator.records.results import Trial
from orchestrator.sandbox.disk import write_atomically
from orchestrator.trials.jobs import Job
from orchestrator.trials.trajectory import Tell, Trajectory

from .archive import RunArchive
from .connection import Scheduler
from .crew import POLL, Crew, Hand
from .messages import Lost, Order, Outcome, Ready, Unfit

_ATTEMPTS = 3


@dataclass
class _Errand:
    job: Job
    lost: list[str] = field(default_factory=list)

    @property
    def alone(self) -> bool:
        """Its last attempt has a worker to itself, so that it is not given up for what another trial does."""
        return len(self.lost) == _ATTEMPTS - 1

    def blank(self) -> Trial:
        scenario, agent, number = self.job.key
        return Trial(scenario=scenario, agent=agent, number=number, overlay=self.job.overlay.label)


class Dispatch:
    def __init__(self, scheduler: Scheduler, testbed: SandboxTestbed, tell: Tell, limit: int | None) -> None:
        """`limit` is the most trials at once, over all the workers."""
        self._scheduler, self._testbed, self._tell, self._limit = scheduler, testbed, tell, limit
        self._next: deque[_Errand] = deque()
        self._ended: deque[Trial] = deque()
        self._holders: dict[Future[Any], Hand] = {}
        self._done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._unfit: dict[str, dict[str, str]] = {}
        """For a scenario, the workers that cannot play its solution, and why."""

    def trials(
        self, jobs: Iterable[Job], parcel: RunArchive, on_ready: Callable[[Ready], None]
    ) -> Generator[Trial, None, None]:
        """In the order in which they end. If this is left early, those under way are broken off."""
        waiting = map(_Errand, jobs)
        with closing(Crew(self._scheduler, parcel, self._testbed.reporter, on_ready)) as crew:
            while True:
                while errand := self._next.popleft() if self._next else next(waiting, None):
                    if not self._place(errand, crew):
                        self._next.appendleft(errand)
                        break
                if not self._ended:
                    if not (self._next or self._holders):
                        return
                    with suppress(queue.Empty):
                        self._take(self._done.get(timeout=POLL), crew)
                while self._ended:
                    yield self._ended.popleft()
                for hand in crew.muster(self._done.put) if self._next or self._holders else ():
                    self._lose(hand, "it left the cluster", crew)

    def _place(self, errand: _Errand, crew: Crew) -> bool:
        unfit = self._unfit.get(errand.job.key[0], {})
        able = [hand for hand in crew.hands.values() if hand.address not in unfit]
        if crew.is_current and crew.hands and not able:
            why = "".join(f"\n{address}: {unfit[address]}" for address in crew.hands)
            self._give_up(errand, f"no worker can run this scenario{why}")
            return True
        free = [hand for hand in able if hand.ready and len(hand.running) < (1 if errand.alone else hand.threads)]
        free = [hand for hand in free if not any(other.alone for other in hand.running.values())]
        if not free or (self._limit and len(self._holders) >= self._limit):
            return False
        hand = min(free, key=lambda hand: len(hand.running) / hand.threads)
        future = self._scheduler.begin(hand.line.ask("run", self._order(errand)))
        hand.running[future], self._holders[future] = errand, hand
        future.add_done_callback(self._done.put)
        return True

    def _tape(self, errand: _Errand) -> Path:
        contract = self._testbed.contract
        return RecordingFile.of(contract.repo / contract.file.model.recordings, errand.blank(), ()).path

    def _order(self, errand: _Errand) -> Order:
        job, tape, recording = errand.job, self._tape(errand), None
        if job.mode == "replay":
            with suppress(OSError):  # the worker then reports it as missing, with the command that records it
                recording = tape.read_bytes()
        scenario, agent, number = job.key
        file = job.proved.scenario.path
        return Order(scenario, file, agent, number, job.overlay, job.mode, job.options, tape, recording)

    def _take(self, future: Future[Any], crew: Crew) -> None:
        if not (hand := self._holders.get(future)):  # an admission, or a trial that has been dealt out again
            return
        errand: _Errand = hand.running[future]
        try:
            self._accept(errand, future.result())
        except Lost as why:
            self._lose(hand, str(why), crew)
            return
        except Unfit as why:
            unfit = self._unfit.setdefault(name := errand.job.key[0], {})
            if hand.address not in unfit:
                self._testbed.reporter.note(f"The worker {hand.address} gets no trials of {name}: {why}")
            unfit[hand.address] = str(why)
            self._next.appendleft(errand)
        del self._holders[future], hand.running[future]

    def _accept(self, errand: _Errand, outcome: Outcome) -> None:
        trial = Trial.model_validate(json.loads(outcome.trial))
        if outcome.recording is not None:
            try:
                write_atomically(self._tape(errand), outcome.recording)
            except OSError as error:
                self._give_up(errand, f"the recording {shown(self._tape(errand))} cannot be written ({error.strerror})")
                return
        for event in json.loads(outcome.events):
            self._tell(event)
        self._ended.append(trial)

    def _lose(self, hand: Hand, why: str, crew: Crew) -> None:
        crew.lose(hand, why)
        for future, errand in hand.running.items():
            del self._holders[future]
            errand.lost.append(hand.address)
            if len(errand.lost) < _ATTEMPTS:
                self._next.appendleft(errand)
            else:
                where = ", ".join(errand.lost)
                self._give_up(errand, f"its worker was lost {_ATTEMPTS} times ({where}). It may need too much memory.")

    def _give_up(self, errand: _Errand, reason: str) -> None:
        trial = errand.blank()
        trial.verdict, trial.reason, trial.started = "error", reason, datetime.now(UTC)
        Trajectory(trial, (), self._tell).add("grade", verdict="error", reason=reason, checks=[])
        self._ended.append(trial)
