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
from .connection import RunnerClient, Scheduler
from .identity import differences, identity
from .messages import Ready, WorkerLost, WorkerUnfit

POLL_SECONDS = 0.25
_MAX_FAILED_STARTS = 3


@dataclass(eq=False)
class Worker:
    """A Dask worker that is being admitted, or has been."""

    address: str
    threads: int
    client: RunnerClient
    admission: Future[Ready]
    ready: bool = False
    running: dict[Future[Any], Any] = field(default_factory=dict)
    """The trials that it is running, by the futures of their results."""


class WorkerPool:
    """Follows the scheduler's workers, and sends the run's archive to each before it gets any trial."""

    def __init__(
        self, scheduler: Scheduler, archive: RunArchive, reporter: Reporter, on_ready: Callable[[Ready], None]
    ) -> None:
        self.workers: dict[str, Worker] = {}
        self.is_current = False
        """False from a loss until the scheduler has been asked again, as the lost worker may come straight back."""
        self._scheduler = scheduler
        self._archive = archive
        self._reporter = reporter
        self._on_ready = on_ready
        self._identity = identity()
        self._refused: dict[str, str] = {}
        self._failed_starts: Counter[str] = Counter()
        self._ever_contacted: set[str] = set()
        self._any_was_ready = False
        self._largest_size = 1
        self._last_polled = 0.0
        self._last_had_workers = time.monotonic()

    def refresh(self, wake: Callable[[Future[Any]], None]) -> list[Worker]:
        """Admit the workers that have joined, and return those that have left. `wake` is called as admissions end."""
        for worker in list(self.workers.values()):
            if not worker.ready and worker.admission.done():
                self._finish_admission(worker)
        if time.monotonic() - self._last_polled < POLL_SECONDS:
            return []
        present = self._scheduler.workers()
        self._last_polled = time.monotonic()
        self.is_current = True
        for address in sorted(present.keys() - self.workers.keys() - self._refused.keys()):
            client = RunnerClient(self._scheduler, address)
            admission = self._scheduler.begin(self._admit(client))
            self._ever_contacted.add(address)
            self.workers[address] = Worker(address, present[address], client, admission)
            admission.add_done_callback(wake)
        self._require_a_worker()
        return [worker for worker in self.workers.values() if worker.address not in present]

    async def _admit(self, client: RunnerClient) -> Ready:
        await client.start()
        different = differences(self._identity, await client.ask("identify"))
        if different:
            raise WorkerUnfit(f"its orch differs from this one, in {', '.join(different)}. Install the same on both.")
        for offset, piece in self._archive.pieces():
            await client.ask("receive", offset, piece)
        ready: Ready = await client.ask("open", self._archive.manifest)
        return ready

    def _finish_admission(self, worker: Worker) -> None:
        try:
            ready = worker.admission.result()
        except WorkerLost as why:
            self.lose(worker, str(why))
        except WorkerUnfit as why:
            self._refuse(worker, str(why))
        else:
            worker.ready = True
            self._any_was_ready = True
            self._on_ready(ready)
            isolation = "no isolation" if ready.isolation == "none" else ready.isolation
            threads = count(worker.threads, "thread")
            self._reporter.note(f"The worker {worker.address} is ready: {ready.sandbox} ({isolation}), {threads}.")

    def _refuse(self, worker: Worker, why: str) -> None:
        self._release(worker)
        self._refused[worker.address] = why
        self._reporter.note(f"The worker {worker.address} gets no trials: {why}")

    def lose(self, worker: Worker, why: str) -> None:
        """Forget a worker that was lost. If Dask still has it, it is admitted afresh."""
        self.is_current = False
        if not worker.ready:
            self._failed_starts[worker.address] += 1
        if self._failed_starts[worker.address] >= _MAX_FAILED_STARTS:
            self._refuse(worker, f"it was lost {_MAX_FAILED_STARTS} times before it was ready ({why}). See its log.")
            return
        self._release(worker)
        message = f"The worker {worker.address} was lost: {why}."
        if worker.running:
            message += f" It had {count(len(worker.running), 'trial')}."
        self._reporter.note(message)

    def _release(self, worker: Worker) -> None:
        del self.workers[worker.address]
        for future in (worker.admission, *worker.running):
            future.cancel()
        worker.client.close()

    def _require_a_worker(self) -> None:
        """End the run with an error if no worker can take its trials, and waiting would not help."""
        self._largest_size = max(self._largest_size, len(self.workers))
        # Workers that die as they are admitted, and come back at new addresses, would go on for ever.
        if not self._any_was_ready and self._failed_starts.total() >= _MAX_FAILED_STARTS * self._largest_size:
            raise self._no_worker_is_fit()
        if self.workers:
            self._last_had_workers = time.monotonic()
            return
        timeout = self._scheduler.timeout
        timed_out = time.monotonic() - self._last_had_workers > timeout
        if self._refused and (timed_out or not self._any_was_ready):
            raise self._no_worker_is_fit()
        if timed_out:
            address = self._scheduler.address
            raise OrchError(
                f"the Dask scheduler at {address} has had no workers for {timeout:g} s. Start one with "
                f"`dask worker {address}`, then go on with --resume."
            )

    def _no_worker_is_fit(self) -> OrchError:
        reasons = "".join(f"\n  {address}: {why}" for address, why in self._refused.items())
        if not reasons:
            reasons = " They are lost before they are ready. See their logs."
        return OrchError(f"no worker of {self._scheduler.address} can run these trials.{reasons}")

    def close(self) -> None:
        for worker in list(self.workers.values()):
            self._release(worker)
        self._scheduler.stop_runners(self._ever_contacted)
