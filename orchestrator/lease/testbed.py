"""Runs a command's work on its threads."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import Any, TypeVar

from orchestrator.contract.load import Contract
from orchestrator.plugin.reporters import Reporter

T = TypeVar("T")
U = TypeVar("U")


class Testbed(ABC):
    def __init__(self, contract: Contract, jobs: int, reporter: Reporter) -> None:
        self.contract = contract
        self.jobs = jobs
        self.reporter = reporter
        self._results: dict[Hashable, Future[Any]] = {}
        self._results_lock = threading.Lock()

    @abstractmethod
    def break_off(self) -> None:
        """Make the work under way end soon."""

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._results_lock:
            first = key not in self._results
            future = self._results.setdefault(key, Future())
        if first:
            try:
                future.set_result(compute())
            except BaseException as error:
                future.set_exception(error)
        result: T = future.result()
        return result

    def as_completed(self, work: Callable[[T], U], items: Iterable[T]) -> Generator[tuple[int, U], None, None]:
        """Each item's index and result, `jobs` at a time. If this is left early, the work under way is broken off."""
        waiting = enumerate(items)
        running: dict[Future[U], int] = {}
        with ThreadPoolExecutor(self.jobs) as executor:
            try:
                while True:
                    for index, item in islice(waiting, self.jobs - len(running)):
                        running[executor.submit(work, item)] = index
                    if not running:
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        yield running.pop(future), future.result()
            except BaseException:
                self.break_off()
                raise

    def each(self, work: Callable[[T], U], items: Iterable[T], activity: str) -> list[U]:
        items = list(items)
        results: dict[int, U] = {}
        self.reporter.progress(activity, 0, len(items))
        with closing(self.as_completed(work, items)) as finished:
            for index, results[index] in finished:  # noqa: B007
                self.reporter.progress(activity, len(results), len(items))
        return [results[index] for index in range(len(items))]
