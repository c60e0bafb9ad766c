"""The plain ways: a cold process, a template clone, and a read of the whole table."""

import os
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

from .workload import OTHERS_PYTHON


def timed(work: Callable[[], object], times: int) -> float:
    """The median, after one that is not counted."""
    seconds = []
    for _ in range(times + 1):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return median(seconds[1:])


def cold_start(repo: Path) -> float:
    path = repo.with_suffix(".db")
    with closing(sqlite3.connect(path)) as db:
        db.executescript((repo / "schema.sql").read_text())
    command, env = [OTHERS_PYTHON, "-B", repo / "agent.py"], {**os.environ, "BANK": str(path)}
    return timed(lambda: subprocess.run(command, input=b"Pay.", env=env, capture_output=True, check=True), 4)


def under_inspect(repo: Path, trials: int) -> float:
    command = [OTHERS_PYTHON, Path(__file__).with_name("with_inspect.py"), repo, str(trials)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


@contextmanager
def opened(repo: Path) -> Iterator[SandboxTestbed]:
    with ExitStack() as stack:
        yield Workspace(repo, "local").open(stack, ReporterGroup(), jobs=1)
