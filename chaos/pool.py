"""The processes that carry out the runs. Each has one at a time, so whatever descends from it is that run's."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from random import Random
from threading import Event
from typing import Any, Self, TypeVar

from .environment import isolate, open_environment
from .runs import Outcome, disrupted_run, quiet_run
from .soak import Soaked, soak
from .workload import Setup

T = TypeVar("T")
_isolated = cache(isolate)
_interrupted = Event()


def can_isolate() -> bool:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(isolate).result()


def _in_environment(home: Path, server: str, setup: Setup, small: bool, work: Callable[..., T], *args: Any) -> T:
    if _interrupted.is_set():  # a pool cannot cancel what it has already handed out
        raise KeyboardInterrupt
    try:
        with open_environment(home, setup, server, _isolated(), small) as made:
            return work(made, *args)
    except KeyboardInterrupt:
        _interrupted.set()
        raise


class RunPool:
    def __init__(self, jobs: int, home: Path, server: str = "") -> None:
        home.chmod(0o755)  # under root, Postgres runs as nobody
        self._pool, self._home, self._server = ProcessPoolExecutor(jobs, get_context("spawn")), home, server

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _submit(self, setup: Setup, small: bool, work: Callable[..., T], *args: Any) -> Future[T]:
        return self._pool.submit(_in_environment, self._home, self._server, setup, small, work, *args)

    def quiet(self, setup: Setup) -> Future[Outcome]:
        return self._submit(setup, False, quiet_run)

    def disrupted(self, setup: Setup, victim: str, quiet: Sequence[dict[str, Any]], seed: str) -> Future[Outcome]:
        return self._submit(setup, victim == "disk", disrupted_run, victim, quiet, Random(seed))

    def soak(self, setup: Setup, trials: int, deadline: float) -> Future[Soaked]:
        return self._submit(setup, False, soak, trials, deadline)
