"""What one command works with: the contract, leases, and the threads that take them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing
from itertools import islice
from typing import Any, ClassVar, TypeVar

from orchestrator.contract.clock import Demand
from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.plugin.catalog import Catalog
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.instant import Instant

from .lease import Lease
from .luck import Luck
from .programs import AgentSetup
from .toolbox import Toolbox

T = TypeVar("T")
U = TypeVar("U")
SAMPLE_ROWS = 500
"""How many rows of each table the catalog has."""


class Testbed(ABC):
    """Hands out the leases on which scenarios are proved and trials run.

    A `SandboxTestbed` has a sandbox and worlds. The one for deployed agents has neither, so its leases are empty.
    """

    has_sandbox: ClassVar[bool]
    clock_obstacle = "the agent is external"
    """Why the clock cannot be set. Empty if it can."""

    def __init__(self, contract: Contract, jobs: int, reporter: Reporter) -> None:
        self.contract = contract
        self.instant = Instant(contract.clock.instant.now)
        """The time of the run. It has `built` only if the clock can be set."""
        self.jobs = jobs
        self.reporter = reporter
        self._results: dict[Hashable, Future[Any]] = {}
        self._results_lock = threading.Lock()

    @abstractmethod
    def lease(
        self,
        scope: Scope | None = None,
        limits: Limits | None = None,
        agent_setup: AgentSetup | None = None,
        luck: Luck | None = None,
        passed_variables: Mapping[str, str] = {},
    ) -> AbstractContextManager[Lease]:
        """Return fresh worlds, from the baseline. The scope and the limits are by default the contract's."""

    @property
    @abstractmethod
    def toolbox(self) -> Toolbox:
        """What is known of the tools."""

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """Sample rows of the baseline."""

    @abstractmethod
    def cached(self, name: str, inputs: object, compute: Callable[[], T], worth_keeping: Callable[[T], bool]) -> T:
        """Return a JSON value that later runs may reuse, while `inputs` and the testbed itself stay the same."""

    @abstractmethod
    def inputs(self, is_shard: bool) -> dict[str, str]:
        """Return fingerprints of what trials here depend on, besides the contract and the scenarios."""

    def require_clock(self, demand: Demand | None) -> None:
        """Raise if a time is demanded, and the clock cannot be set."""
        if demand and self.clock_obstacle:
            raise demand.refusal(self.clock_obstacle)

    def agents_files(self) -> Collection[str]:
        """Return the paths, from the repo, of what the agent gets a copy of."""
        return ()

    def advice_on_ignored(self, failure: str, broadly: bool = False) -> str:
        """Say which files a failure is about that the agent's copy lacks because git ignores them, if any.

        `broadly` also counts those that the tools' code or the worlds name, for a failure that stops a whole command.
        """
        return ""

    @abstractmethod
    def warn_of_side_effects(self) -> None:
        """Tell the user, before the first trial, of anything that trials do outside the testbed."""

    @abstractmethod
    def break_off(self) -> None:
        """Make the work that is under way end soon."""

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a value on the first thread that asks for this key. The others wait for it, and share it."""
        with self._results_lock:
            is_first = key not in self._results
            future = self._results.setdefault(key, Future())
        if is_first:
            try:
                future.set_result(compute())
            except BaseException as error:
                future.set_exception(error)
        result: T = future.result()
        return result

    def as_completed(self, work: Callable[[T], U], items: Iterable[T]) -> Generator[tuple[int, U], None, None]:
        """Yield each item's index and result, `jobs` at a time. Leaving early breaks off the work under way."""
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
        """Return the items' results in order, and show the progress of `activity` meanwhile."""
        items = list(items)
        results: dict[int, U] = {}
        self.reporter.progress(activity, 0, len(items))
        with closing(self.as_completed(work, items)) as finished:
            for index, result in finished:
                results[index] = result
                self.reporter.progress(activity, len(results), len(items))
        return [results[index] for index in range(len(items))]
