"""Stores a run's trials as they end, and tells the reporters of each."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TypeVar

from orchestrator.lease.testbed import Testbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import Trial
from orchestrator.runs.store import RunStore
from orchestrator.runs.summary import conclude

T = TypeVar("T")
Trials = Generator[Trial, None, None]
"""Closing it breaks off the trials that are under way."""


def as_they_end(testbed: Testbed, work: Callable[[T], Trial], items: Iterable[T]) -> Trials:
    with closing(testbed.as_completed(work, items)) as finished:
        for _, trial in finished:
            yield trial


def store_each(trials: Trials, store: RunStore, reporter: Reporter, fail_fast: bool = False) -> None:
    """However it ends, the store's report then has the summary of the trials that it got."""
    report = store.report
    try:
        reporter.progress("trials", len(report.trials), report.planned)
        with closing(trials):
            for trial in trials:
                store.add(trial, whole=reporter.reads_passes)
                reporter.trial(trial)
                reporter.progress("trials", len(report.trials), report.planned)
                left = report.planned - len(report.trials)
                if fail_fast and left and trial.verdict != "passed":
                    reporter.note(
                        PublicNote(f"Stopped at the first that did not pass. --resume runs the other {left:,}.")
                    )
                    break
    finally:
        conclude(report, report.plan.agents if report.plan and report.planned else [])
