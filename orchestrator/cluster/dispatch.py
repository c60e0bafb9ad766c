"""Deals a run's trials out to its workers, and takes each result once.

Dask is used to find workers and to carry messages, but not to schedule. A verdict can be trusted only from a worker
that runs the same orch and has passed the canaries. Left to itself, Dask would move a lost worker's trials to any
other worker, admitted or not. So every task is pinned to an admitted worker, and running a lost trial again is done
here, where it can also be counted once and given up in the end.

A worker holds no more trials than it has threads. Nothing queues behind a slow worker, and one that joins late gets
work at once. All of this runs on the caller's thread: futures only put themselves on a queue when they end.
"""

import json
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.contract.document import shown
from orchestrator.formats.secrets import Secrets
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.models.recordings import RecordingFile
from orchestrator.records.results import Trial
from orchestrator.sandbox.disk import write_atomically
from orchestrator.trials.jobs import Job
from orchestrator.trials.trajectory import Tell, Trajectory

from .archive import RunArchive
from .connection import Scheduler
from .messages import Ready, TrialRequest, TrialResult, WorkerLost, WorkerUnfit
from .workers import POLL_SECONDS, Worker, WorkerPool

_MAX_ATTEMPTS = 3


@dataclass
class _PendingTrial:
    job: Job
    lost_on: list[str] = field(default_factory=list)
    """The addresses of the workers that were lost while they ran it."""

    @property
    def scenario(self) -> str:
        return self.job.key[0]

    @property
    def runs_alone(self) -> bool:
        """The last attempt has a worker to itself, so that a trial is not given up for what another trial does."""
        return len(self.lost_on) == _MAX_ATTEMPTS - 1

    def blank_trial(self) -> Trial:
        scenario, agent, number = self.job.key
        return Trial(scenario=scenario, agent=agent, number=number, overlay=self.job.overlay.label)


def _has_room(worker: Worker, pending: _PendingTrial) -> bool:
    if not worker.ready or any(other.runs_alone for other in worker.running.values()):
        return False
    if pending.runs_alone:
        return not worker.running
    return len(worker.running) < worker.threads


class Dispatch:
    """Runs one batch of trials on a cluster."""

    def __init__(self, scheduler: Scheduler, testbed: SandboxTestbed, tell: Tell, limit: int | None) -> None:
        """`limit` is the most trials at once, over all the workers."""
        self._scheduler = scheduler
        self._testbed = testbed
        self._tell = tell
        self._limit = limit
        self._waiting: deque[_PendingTrial] = deque()
        """The trials that found no room or have to run again. They go before those that have not been tried."""
        self._running: dict[Future[Any], Worker] = {}
        self._finished: deque[Trial] = deque()
        self._done_futures: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._unfit: dict[str, dict[str, str]] = {}
        """For each scenario, the workers that cannot play its solution, and why."""

    def trials(
        self, jobs: Iterable[Job], archive: RunArchive, on_ready: Callable[[Ready], None]
    ) -> Generator[Trial, None, None]:
        """Yield the trials in the order in which they end. If this is left early, those under way are broken off."""
        untried = (_PendingTrial(job) for job in jobs)
        with closing(WorkerPool(self._scheduler, archive, self._testbed.reporter, on_ready)) as pool:
            while True:
                self._fill_workers(untried, pool)
                if not self._finished:
                    if not self._has_work:
                        return
                    with suppress(queue.Empty):
                        self._collect(self._done_futures.get(timeout=POLL_SECONDS), pool)
                while self._finished:
                    yield self._finished.popleft()
                if self._has_work:
                    for worker in pool.refresh(self._done_futures.put):
                        self._lose(worker, "it left the cluster", pool)

    @property
    def _has_work(self) -> bool:
        return bool(self._waiting or self._running)

    def _fill_workers(self, untried: Iterator[_PendingTrial], pool: WorkerPool) -> None:
        """Start trials until one finds no room, or none is left."""
        while True:
            pending = self._waiting.popleft() if self._waiting else next(untried, None)
            if pending is None:
                return
            if not self._place(pending, pool):
                self._waiting.appendleft(pending)
                return

    def _place(self, pending: _PendingTrial, pool: WorkerPool) -> bool:
        """Start a trial on the least busy worker, or give it up if none can run it. Return False if it has to wait."""
        unfit = self._unfit.get(pending.scenario, {})
        able = [worker for worker in pool.workers.values() if worker.address not in unfit]
        if pool.is_current and pool.workers and not able:
            reasons = "".join(f"\n{address}: {unfit[address]}" for address in pool.workers)
            self._give_up(pending, f"no worker can run this scenario{reasons}")
            return True
        free = [worker for worker in able if _has_room(worker, pending)]
        if not free or (self._limit and len(self._running) >= self._limit):
            return False
        worker = min(free, key=lambda worker: len(worker.running) / worker.threads)
        future = self._scheduler.begin(worker.client.ask("run", self._request(pending)))
        worker.running[future] = pending
        self._running[future] = worker
        future.add_done_callback(self._done_futures.put)
        return True

    def _recording_path(self, pending: _PendingTrial) -> Path:
        contract = self._testbed.contract
        return RecordingFile.of(contract.repo / contract.file.model.recordings, pending.blank_trial(), ()).path

    def _request(self, pending: _PendingTrial) -> TrialRequest:
        job = pending.job
        recording_path = self._recording_path(pending)
        recording = None
        if job.mode in ("replay", "refresh"):
            with suppress(OSError):  # the worker then reports it as missing, with the command that records it
                recording = self._testbed.contract.inputs.read(recording_path)
        scenario, agent, number = job.key
        return TrialRequest(
            scenario=scenario,
            file=job.proved.scenario.path,
            agent=agent,
            number=number,
            overlay=job.overlay,
            mode=job.mode,
            options=job.options,
            recording_path=recording_path,
            recording=recording,
            recorded_seed=job.recorded_seed,
            pinned=job.pinned,
        )

    def _collect(self, future: Future[Any], pool: WorkerPool) -> None:
        """Deal with a future that has ended."""
        worker = self._running.get(future)
        if worker is None:  # an admission, or a trial that has been dealt out again
            return
        pending: _PendingTrial = worker.running[future]
        try:
            self._accept(pending, future.result())
        except WorkerLost as why:
            self._lose(worker, str(why), pool)
            return
        except WorkerUnfit as why:
            self._mark_unfit(worker, pending.scenario, str(why))
            self._waiting.appendleft(pending)
        del self._running[future]
        del worker.running[future]

    def _mark_unfit(self, worker: Worker, scenario: str, why: str) -> None:
        unfit = self._unfit.setdefault(scenario, {})
        if worker.address not in unfit:
            self._testbed.reporter.note(f"The worker {worker.address} gets no trials of {scenario}: {why}")
        unfit[worker.address] = why

    def _accept(self, pending: _PendingTrial, result: TrialResult) -> None:
        trial = Trial.model_validate(json.loads(result.trial))
        if result.recording is not None:
            path = self._recording_path(pending)
            try:
                write_atomically(path, result.recording)
            except OSError as error:
                self._give_up(pending, f"the recording {shown(path)} cannot be written ({error.strerror})")
                return
        for event in json.loads(result.events):
            self._tell(event)
        self._finished.append(trial)

    def _lose(self, worker: Worker, why: str, pool: WorkerPool) -> None:
        """Queue a lost worker's trials again, except for those that have had their last attempt."""
        pool.lose(worker, why)
        for future, pending in worker.running.items():
            del self._running[future]
            pending.lost_on.append(worker.address)
            if len(pending.lost_on) < _MAX_ATTEMPTS:
                self._waiting.appendleft(pending)
            else:
                addresses = ", ".join(pending.lost_on)
                reason = f"its worker was lost {_MAX_ATTEMPTS} times ({addresses}). It may need too much memory."
                self._give_up(pending, reason)

    def _give_up(self, pending: _PendingTrial, reason: str) -> None:
        trial = pending.blank_trial()
        trial.verdict = "error"
        trial.code = "not_run"
        trial.reason = reason
        trial.started = datetime.now(UTC)
        Trajectory(trial.key, Secrets(), self._tell).graded(trial)
        self._finished.append(trial)
